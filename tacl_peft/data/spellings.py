"""Raw label columns, and the rules for which spellings of a label are the same class."""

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
    place: Callable[[int], str]  # formats a row's location in the file, for messages

    def one_by_one(self) -> tuple[list[int], "LabelColumn"]:
        """Flatten newline-separated labels. Return each label's row index, and the flat column."""
        by_row = [cell.splitlines() for cell in self.cells]
        rows = [row for row, labels in enumerate(by_row) for _ in labels]
        cells = [label for labels in by_row for label in labels]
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
    """Normalise a label, so that `Bug` equals `bug` and `1` equals `1.0`."""
    cell = unicodedata.normalize("NFKC", cell)
    whole, point, fraction = cell.partition(".")
    if point and not fraction.strip("0") and number_in(whole) is not None:
        return whole
    return " ".join(cell.casefold().split()).removesuffix(".")
