"""Two stray quotes make valid CSV, in which one cell swallows all the rows between them."""

import re
from collections.abc import Sequence
from itertools import pairwise

Shapes = set[tuple[int, str]]  # a column, and a short value in it, with each digit as 0


def shapes_of(cells: Sequence[str], first_column: int = 0) -> Shapes:
    """Describe the cells that are like labels, ids and dates, by which a row can be recognised."""
    short = ((n, cell) for n, cell in enumerate(cells, first_column) if 0 < len(cell.strip()) < 40)
    return {(n, re.sub(r"\d", "0", cell.rstrip().casefold())) for n, cell in short}


def hides_rows(cells: Sequence[str], separator: str, known: Shapes) -> bool:
    """Say whether the line breaks in some cell look like the ends of rows."""
    for column, cell in enumerate(cells if len(cells) > 1 else ()):
        prose = re.sub(r"(?<=\d),(?=\d{3}\b)", "", cell).split("\n")  # 1,000 is one number
        lines = [line.split(separator) for line in prose if line.strip()]
        after, sure, bare = len(cells) - column - 1, 0, 0
        for above, below in pairwise(lines):
            if len(above) > after and len(below) > column:
                head, tail = below[:column], above[len(above) - after :]
                # Prose has a space after a comma, and a program writes none.
                is_bare = all(value[:1].strip() for value in (*below[1 : column + 1], *tail))
                around = shapes_of(tail, column + 1) | shapes_of(head if is_bare else ())
                sure, bare = sure + bool(around & known), bare + is_bare
        if 2 * sure >= len(lines) - 1 > 0 or bare == len(lines) - 1 > 2:
            return True
    return False
