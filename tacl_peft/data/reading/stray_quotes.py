"""Two stray quotes make valid CSV, in which one cell swallows all the rows between them."""

import re
from collections.abc import Sequence
from itertools import pairwise

_MOST_VALUES, _LONGEST_VALUE = 100_000, 40  # of labels, ids and dates; a file has to stream


class RowShapes:
    """Learns what a file's rows look like, to tell swallowed rows from the lines of a mail."""

    def __init__(self, separator: str) -> None:
        self._separator, self._values = separator, set[tuple[int, str]]()

    def learn(self, cells: Sequence[str]) -> None:
        for column, cell in enumerate(cells if len(self._values) < _MOST_VALUES else ()):
            if 0 < len(cell.strip()) < _LONGEST_VALUE:
                self._values.add((column, _shape(cell)))

    def hides_rows(self, cells: Sequence[str]) -> bool:
        """Say whether the line breaks in some cell look like the ends of rows."""
        for column, cell in enumerate(cells if len(cells) > 1 else ()):
            lines = [line.split(self._separator) for line in cell.split("\n") if line.strip()]
            after, known, bare = len(cells) - column - 1, 0, 0
            for above, below in pairwise(lines):
                if len(above) > after and len(below) > column:
                    tail = above[len(above) - after :]
                    around = [*enumerate(below[:column]), *enumerate(tail, column + 1)]
                    known += any((n, _shape(value)) in self._values for n, value in around)
                    # Prose has a space after a comma, and a program writes none.
                    bare += all(value[:1].strip() for value in (*below[1 : column + 1], *tail))
            if 2 * known >= len(lines) - 1 > 0 or bare == len(lines) - 1 > 2:
                return True
        return False


def _shape(cell: str) -> str:
    return re.sub(r"\d", "0", cell.rstrip().casefold())
