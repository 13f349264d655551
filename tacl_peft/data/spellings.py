"""A column of labels as they were typed, and which spellings mean the same."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tacl_peft.errors import NeedsHintError


@dataclass(frozen=True)
class LabelColumn:
    name: str
    source: str
    cells: Sequence[str]
    place: Callable[[int], str]  # of a cell, in its file

    def one_by_one(self) -> tuple[list[int], "LabelColumn"]:
        """Part cells that have a label on each line. Give each label's row, and their column."""
        listed = [cell.splitlines() for cell in self.cells]
        rows = [row for row, own in enumerate(listed) for _ in own]
        cells = [label for own in listed for label in own]
        return rows, replace(self, cells=cells, place=lambda number: self.place(rows[number]))

    def fault(self, row: int, message: str) -> NeedsHintError:
        return NeedsHintError(f"{self.source}, {self.place(row)}, column {self.name!r}: {message}")


def number_in(cell: str) -> float | None:
    try:
        number = float(unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in cell else None


def class_key(cell: str) -> str:
    """Give a key that is equal for `Bug` and `bug`, and for `1` and `1.0`."""
    cell = unicodedata.normalize("NFKC", cell)
    whole, point, fraction = cell.partition(".")
    if point and not fraction.strip("0") and number_in(whole) is not None:
        return whole
    return " ".join(cell.casefold().split()).removesuffix(".")
