"""CSV and its kin, and files with a text on each line."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import clevercsv
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from tacl_peft.console import log
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.grid import Record, is_sentence, read_grid
from tacl_peft.data.reading.table import MOST_CHARACTERS, Table, in_chunks, too_long
from tacl_peft.errors import InputError

Shapes = set[tuple[int, str]]  # a column, and a short value in it, with each digit as 0
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 200_000
_LONE_COLUMN = SimpleDialect("\0", '"', "")  # no line holds a NUL


def read_separated(lines: Iterator[str], source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    """Read cells between separators. A .txt file or stdin may also be plain lines."""
    sample = _sample(lines)
    lines, start = chain(sample, lines), "".join(sample)
    for library in csv, clevercsv:
        library.field_size_limit(max(library.field_size_limit(), 2 * MOST_CHARACTERS + 1))
    if too_big := [n for n, line in enumerate(sample, 1) if len(line) > MOST_CHARACTERS]:
        raise too_long(source, f"line {too_big[0]}")
    dialect = _dialect(start, _separators(suffix, "".join(sample[:1])))
    if suffix in (".txt", "") and sample and _is_plain(sample[0], dialect, hints):
        log.info(f"Each line of {source} is taken as a text.")
        return read_lines(lines, source)
    # Many programs put no quotes around cells between tabs, and the sample has shown none.
    is_bare = dialect.delimiter == "\t" and not re.search(r'^"|\t"', start, re.MULTILINE)
    shapes = Shapes().union(*map(shapes_of, _rows(start, dialect)))
    chunks = read_grid(_records(lines, source, dialect, is_bare, shapes), source, hints)
    separator = None if dialect is _LONE_COLUMN else dialect.delimiter
    return (replace(chunk, separator=separator) for chunk in chunks)


def read_lines(
    lines: Iterable[str], source: str, would_wait: Callable[[], bool] | None = None
) -> Iterator[Table]:
    """Take each line as a text. A blank one counts, so that the output lines up with the input."""
    for chunk in in_chunks(enumerate(lines, 1), would_wait):
        texts = [line.removesuffix("\n") for _, line in chunk]
        yield Table(source, {"text": texts}, [number for number, _ in chunk])


def _separators(suffix: str, first_line: str) -> str:
    """List what may part the cells. In a .tsv file, a comma does only if the header has one."""
    if suffix == ".tsv":
        return "\t" + "".join(mark for mark in ",;|" if mark in first_line)
    return "\t" if suffix == ".txt" else ",;\t|"


def _is_plain(first_line: str, dialect: SimpleDialect, hints: Hints) -> bool:
    """Say whether the first line is a text, whose commas are punctuation."""
    if hints.header is not None:
        return dialect is _LONE_COLUMN and not hints.header
    cells = [cell.strip().strip('"') for cell in first_line.split(dialect.delimiter)]
    if hints.text or not {"text", *hints.expected}.isdisjoint(cells):
        return False
    return dialect is _LONE_COLUMN or (dialect.delimiter != "\t" and any(map(is_sentence, cells)))


def _sample(lines: Iterator[str]) -> list[str]:
    """Take the first rows. The lines inside a quoted cell are not rows."""
    sample, size, rows, quotes = [], 0, 0, 0
    for line in lines:
        sample.append(line)
        size, quotes = size + len(line), quotes + line.count('"')
        rows += quotes % 2 == 0
        if rows >= _SAMPLE_ROWS or size >= (_SAMPLE_CHARACTERS if rows > 2 else MOST_CHARACTERS):
            break
    return sample


def _records(
    lines: Iterator[str], source: str, dialect: SimpleDialect, is_bare: bool, shapes: Shapes
) -> Iterator[Record]:
    """Parse row by row. Where a file `is_bare`, a quote that would swallow rows is just a quote."""
    separator, again, taken = dialect.delimiter, deque[str](), list[str]()
    parse = partial(
        csv.reader,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quotechar else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )

    def fed() -> Iterator[str]:
        while text := again.popleft() if again else next(lines, ""):
            taken.append(text)
            yield text

    def are_rows(texts: list[str]) -> bool:
        return all(text.count(separator) + 1 == len(last) > 1 for text in texts if text.strip())

    line, last = 1, list[str]()  # the last row's cells
    while True:
        taken.clear()
        try:
            cells = next(parse(fed()))
            is_stray, is_broken = len(taken) > 1 and are_rows(taken), False
        except StopIteration:
            return
        except csv.Error as error:
            is_stray = is_broken = separator == "\t" and are_rows(taken[:1])
            if not is_stray:
                raise _unclosed(source, line, sum(map(len, taken))) from error
        if is_stray and (is_bare or is_broken):
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0].removesuffix("\n").split(separator)
        if _may_hide_rows(taken, cells, separator) and hides_rows(
            cells, separator, shapes | shapes_of(last) | shapes_of(cells)
        ):
            raise InputError(
                f"{source}, lines {line} to {line + len(taken) - 1}: quotes join them into one "
                "row, though they look like several. Put a text that holds a quote in quotes, and "
                'write that quote as "". If they are one row, put each of its cells in quotes.'
            )
        may_be_escaped = separator != "\t" and "'" in "".join(taken)
        yield line, list(map(unescape_formula, cells)) if may_be_escaped else cells
        line, last = line + len(taken), cells or last


def _may_hide_rows(lines: list[str], cells: list[str], separator: str) -> bool:
    """Say whether a row spans several lines, and has a separator inside a cell.

    A row that is quoted from end to end was written by a program, which means its quotes.
    """
    if len(lines) <= 1 or (lines[0].startswith('"') and lines[-1].rstrip().endswith('"')):
        return False
    return separator in "".join(cells)


def _unclosed(source: str, line: int, characters: int) -> InputError:
    if characters > MOST_CHARACTERS:
        return too_long(source, f"line {line}")
    return InputError(
        f"{source}, line {line}: a cell opens with a quote, and does not end with one. "
        'Put the whole cell in quotes, and write a quote inside it as "".'
    )


def _dialect(sample: str, separators: str) -> SimpleDialect:
    """Choose the best of the dialects that programs write; of equals, the first.

    Left to choose freely, clevercsv splits a lone column of prose at its spaces, and takes
    punctuation for an escape character.
    """
    dialects = [SimpleDialect(separator, '"', "") for separator in separators]
    dialects.append(SimpleDialect("\t", "", ""))  # as GLUE's files are
    # A semicolon in one row of a lone column is no separator.
    if not (dialects := [dialect for dialect in dialects if _splits_most(sample, dialect)]):
        return _LONE_COLUMN
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, dialects)
    return max(dialects, key=lambda dialect: scores[dialect].Q)


def _splits_most(sample: str, dialect: SimpleDialect) -> bool:
    rows = _rows(sample, dialect)
    return 2 * sum(len(row) > 1 for row in rows) > len(rows)


def _rows(sample: str, dialect: SimpleDialect) -> list[list[str]]:
    return [row for row in clevercsv.reader(io.StringIO(sample), dialect) if any(row)]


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


# Apostrophes that a cell has already are passed over, so that exactly one can be taken off again.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"'*\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


def looks_like_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)


def escape_formula(cell: str) -> str:
    return f"'{cell}" if looks_like_formula(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and looks_like_formula(cell) else cell
