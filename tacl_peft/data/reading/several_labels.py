"""The ways to write several labels a row: a list, a cell with separators, or columns of 0 and 1."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from tacl_peft.data.reading import columns
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.data.spellings import LabelColumn, class_key
from tacl_peft.errors import InputError, NeedsHintError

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
