"""Whether a column of labels holds classes or scores, and which classes."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.kinds import Classification, Kind, Regression
from tacl_peft.data.reading.columns import SCORE_NAMES
from tacl_peft.data.spellings import LabelColumn, class_key, number_in
from tacl_peft.errors import NeedsHintError, some_of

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
