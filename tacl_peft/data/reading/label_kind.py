"""Whether a label column holds classes, scores or several labels a row."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.kinds import Classification, Kind, Regression
from tacl_peft.data.reading import columns
from tacl_peft.data.reading.columns import SCORE_NAMES, Hints
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.data.spellings import LabelColumn, class_key, number_in
from tacl_peft.errors import InputError, NeedsHintError, some_of

MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 20  # past this, whole numbers that seldom repeat may be scores
_WITH_COMMA = re.compile(r"[-+]?\d+,\d+")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def with_points(cells: Sequence[str], are_scores: bool) -> Sequence[str]:
    """Turn decimal commas into points, where the column leaves no doubt that they are such."""
    distinct = set(cells)
    commas = set(filter(_WITH_COMMA.fullmatch, distinct))
    if all(map(_MAYBE_THOUSANDS.fullmatch, commas)):
        return cells
    # Beside the labels 1 and 2, "1,2" may be both of them.
    parts = [cell.split(",") for cell in commas]
    may_be_lists = all(distinct.issuperset(own) for own in parts)
    if may_be_lists and not are_scores and {last for _, last in parts} - {"0", "5"}:
        return cells
    return [cell.replace(",", ".") if cell in commas else cell for cell in cells]


def infer_kind(column: LabelColumn) -> Kind:
    cells, distinct = column.cells, set(column.cells)
    numbers = [number for cell in distinct if (number := number_in(cell)) is not None]
    fractional = not all(number.is_integer() for number in numbers)
    if len(numbers) == len(distinct) and fractional and not _may_be_codes(column, numbers):
        return Regression()
    _refuse_several(column)
    many_rare = len(numbers) > max(_MOST_NUMBERED_CLASSES, len(cells) / 3)
    commas = any(map(_WITH_COMMA.fullmatch, distinct))
    if many_rare or commas or (fractional and 2 * len(numbers) > len(distinct)):
        found = f"numbers such as {some_of(sorted(distinct), 4)}"
        if odd := [row for row, cell in enumerate(cells) if number_in(cell) is None]:
            found = f"numbers, and also {cells[odd[0]]!r} ({column.place(odd[0])})"
        raise NeedsHintError(
            f"The column {column.name!r} of {column.source} holds {found}. Are they classes or "
            "scores? Say so with --kind classification or --kind regression."
            + (" If commas part several labels, give --kind multilabel." if commas else "")
        )
    return Classification(classes_in(column))


def _may_be_codes(column: LabelColumn, numbers: Sequence[float]) -> bool:
    """Say whether numbers with fractions may name versions or sections, as 1.2 and 1.10 do."""
    fractions = {cell.partition(".")[2] for cell in column.cells if "." in cell}
    is_padded = any(part.endswith("0") and part.strip("0") for part in fractions)
    gaps = np.diff(np.unique(numbers))
    is_even = len(gaps) > 4 and gaps.max() < 3 * gaps.min()
    is_scale = is_even or max(numbers) <= 1 or min(numbers) < 0 or not np.mod(numbers, 0.25).any()
    are_few = len(numbers) <= min(_MOST_NUMBERED_CLASSES, len(column.cells) / 3)
    is_odd = (is_padded and len(set(map(len, fractions))) > 1) or (are_few and not is_scale)
    return is_odd and column.name.casefold() not in SCORE_NAMES


def _refuse_several(column: LabelColumn) -> None:
    """Refuse a cell that lists labels: one whose parts turn up in other cells too."""
    keys = {cell: class_key(cell) for cell in dict.fromkeys(column.cells)}
    if len(keys) > 10 * MOST_CLASSES:
        return
    alone = set(keys.values())
    listed = {key: _parts(key.strip("[]{}()"), r"[,;|]") for key in alone}
    uses = Counter(part for parts in listed.values() for part in parts)
    for cell, key in keys.items():
        joined = _parts(cell.casefold(), r"[/+&\n]| and ")
        shares_part = len(listed[key]) > 1 and any(uses[part] > 1 for part in listed[key])
        if shares_part or (len(joined) > 1 and joined <= alone):
            raise column.fault(
                column.cells.index(cell),
                f"{cell!r} may hold several labels. If so, give --kind multilabel, with , ; or | "
                "between them. If it is the name of one class, give --kind classification.",
            )


def _parts(text: str, separator: str) -> set[str]:
    return {part.strip(" '\"") for part in re.split(separator, text)} - {""}


def classes_in(column: LabelColumn) -> tuple[str, ...]:
    """List the classes in order, each under its commonest spelling."""
    counts = Counter(column.cells)
    spellings = sorted(counts, key=lambda cell: (-counts[cell], not cell.islower()))
    names: dict[str, str] = {}
    firsts: dict[str, str] = {}
    joins = []
    for cell in spellings:
        key = class_key(cell)
        if firsts.setdefault(key, cell) != cell:
            joins.append(f"{cell!r} with {firsts[key]!r}")
        names[key] = firsts[key] if number_in(key) is None else key
        if len(names) > MOST_CLASSES:
            raise NeedsHintError(
                f"The column {column.name!r} of {column.source} has over {MOST_CLASSES:,} classes, "
                "which is the limit. Join some, or name another column with --label."
            )
    if joins:
        log.warning(f"In {column.source}, joined the label {', '.join(joins)}.")
    return tuple(names[key] for key in sorted(names, key=lambda key: (number_in(key) or 0, key)))


_SURE_SEPARATORS = re.compile(r"[;|\n]")
_QUOTED = re.compile(r"""\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""")
_FEWEST_SPACED = 5  # values that look like tags, before that is said


def holds_lists(cells: Sequence[object]) -> bool:
    """Say whether a column is one of lists, as typed or as printed, and some list has several."""
    filled = (cell for cell in cells if text_of(cell))
    if any(_as_list(cell) is None for cell in filled):
        return False
    lists = {frozenset(_as_list(cell) or ()) for cell in cells}
    # Printed ones that share no label may be classes, such as the ranges [0, 9] and [10, 19].
    are_printed = any(isinstance(cell, str) and cell.strip() for cell in cells)
    share_labels = sum(map(len, lists)) > len(frozenset().union(*lists))
    return any(len(own) > 1 for own in lists) and (share_labels or not are_printed)


def label_lines(cells: Sequence[object], names: Mapping[str, str]) -> list[str]:
    """Give each row's labels, one on each line. `names` stand for cells, such as numbers."""
    texts = {text_of(cell) for cell in cells if _as_list(cell) is None}
    pieces = {text: _tidy(_SURE_SEPARATORS.split(text)) for text in texts}
    # Beside a surer separator, a comma may be part of a name. It is not if a part stands alone.
    has_surer = any(len(own) > 1 for own in pieces.values())
    alone = {class_key(piece) for own in pieces.values() for piece in own}
    whole = set(map(class_key, names.values()))

    def parted(piece: str) -> list[str]:
        parts = _tidy(piece.split(","))
        is_name = class_key(piece) in whole or (
            has_surer and alone.isdisjoint(map(class_key, parts))
        )
        return [piece] if is_name else parts

    lines = []
    for cell in cells:
        if (labels := _as_list(cell)) is None:
            labels = [label for piece in pieces[text_of(cell)] for label in parted(piece)]
        lines.append("\n".join(filter(None, (names.get(own, own) for own in labels))))
    return lines


def _as_list(cell: object) -> list[str] | None:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return _tidy(list(cell))
    if isinstance(cell, dict) and None not in map(columns.mark_in, cell.values()):
        return _tidy([label for label, mark in cell.items() if columns.mark_in(mark)])
    if not (isinstance(cell, str) and (text := cell.strip())[:1] + text[-1:] in ("[]", "{}")):
        return None
    if text[0] == "{" and ":" in text:
        return None  # a printed mapping, whose keys may be labels that the row lacks
    inside = text[1:-1]
    if not _QUOTED.match(inside):  # [bug, billing], or numbers as numpy prints them
        return _tidy(re.split(r"[,;|]" if re.search(r"[^\d\s]", inside) else r"\s", inside))
    with suppress(ValueError, SyntaxError):
        return _tidy([ast.literal_eval(own) for own in _QUOTED.findall(inside)])
    return None


def _tidy(labels: Sequence[object]) -> list[str]:
    return [text for label in labels if (text := " ".join(text_of(label).split()))]


def with_gathered_columns(table: Table, hints: Hints) -> tuple[Table, Hints]:
    """Where each label has a column of 0 and 1, put one column of lists in their place."""
    if not (names := _label_columns(table, hints)):
        return table, hints
    marks = {name: list(map(columns.mark_in, table.columns[name])) for name in names}
    for name, own in marks.items():
        if None in own:
            row = own.index(None)
            raise InputError(
                f"{table.source}, {table.place([row])}, column {name!r}: expected 0 or 1, "
                f"found {text_of(table.columns[name][row])!r}. "
                "Correct it, or list the labels' columns in --label."
            )
    label, others = ",".join(names), {k: v for k, v in table.columns.items() if k not in names}
    # By number, since a column's name may be one too.
    lists = [list(compress(range(len(names)), row)) for row in zip(*marks.values(), strict=True)]
    table = replace(table, columns=others | {label: lists}, classes={label: names})
    return table, replace(hints, label=label, kind="multilabel")


def _label_columns(table: Table, hints: Hints) -> Sequence[str]:
    if hints.kind not in (None, "multilabel") or columns.find(table, [hints.label or ""]):
        return ()
    if hints.label:
        names = _tidy(hints.label.split(","))
        return [columns.require(table, own) for own in dict.fromkeys(names)] if names[1:] else ()
    marked = columns.marked_columns(table, hints.text) if hints.kind else []
    return marked if len(marked) > 1 and not columns.named_as_labels(table, marked) else ()


def refuse_spaced_tags(column: LabelColumn) -> None:
    """Refuse values such as `bug login`, if there are many and they are made of other values."""
    values = {cell.casefold() for cell in set(column.cells)}
    spaced = sorted(value for value in values if " " in value)
    of_others = [value for value in spaced if values.issuperset(value.split())]
    if len(spaced) >= _FEWEST_SPACED and 2 * len(of_others) >= len(spaced):
        raise NeedsHintError(
            f"In {column.source}, {len(spaced)} values of {column.name!r}, such as "
            f"{of_others[0]!r}, look like tags with spaces between them. If so, part them with "
            "commas, and give --kind multilabel. If each is one class, give --kind classification."
        )
