"""Read CSV, TSV and one-text-per-line files."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import clevercsv
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from tacl_peft.console import log
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.formulas import unescape_formula
from tacl_peft.data.reading.grid import Record, is_sentence, read_grid
from tacl_peft.data.reading.table import MAX_CELL_CHARACTERS, Table, read_lines, too_long
from tacl_peft.errors import InputError, first_line

Shapes = set[tuple[int, str]]  # (column index, a short cell with every digit replaced by 0)
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 200_000
_ONE_COLUMN = SimpleDialect("\0", '"', "")  # never splits: NULs are removed before parsing


def read_separated(lines: Iterator[str], source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    """Read delimited text. A .txt file or stdin may turn out to hold one text per line."""
    sample = _read_sample(lines)
    lines, head = chain(sample, lines), "".join(sample)
    for library in csv, clevercsv:
        library.field_size_limit(max(library.field_size_limit(), 2 * MAX_CELL_CHARACTERS + 1))
    if too_big := [n for n, line in enumerate(sample, 1) if len(line) > MAX_CELL_CHARACTERS]:
        raise too_long(source, f"line {too_big[0]}")
    try:
        dialect = _detect_dialect(head, _candidate_separators(suffix, "".join(sample[:1])))
        shapes = Shapes().union(*map(_shapes_of, _parse_sample(head, dialect)))
    except clevercsv.Error as error:
        raise InputError(f"Cannot read {source}: {first_line(error)}") from error
    if suffix in (".txt", "") and sample and _is_plain_text(sample[0], dialect, hints):
        log.info(f"Each line of {source} is taken as a text.")
        return read_lines(lines, source)
    # Many programs write TSV without quoting. Assume so if no sampled cell starts with a quote.
    is_unquoted = dialect.delimiter == "\t" and not re.search(r'^"|\t"', head, re.MULTILINE)
    chunks = read_grid(_parse_records(lines, source, dialect, is_unquoted, shapes), source, hints)
    separator = None if dialect is _ONE_COLUMN else dialect.delimiter
    return (replace(chunk, separator=separator) for chunk in chunks)


def _candidate_separators(suffix: str, first_line: str) -> str:
    """List the possible separators. A .tsv file may use , ; or | only if its header does."""
    if suffix == ".tsv":
        return "\t" + "".join(mark for mark in ",;|" if mark in first_line)
    return "\t" if suffix == ".txt" else ",;\t|"


def _is_plain_text(first_line: str, dialect: SimpleDialect, hints: Hints) -> bool:
    """Say whether the first line is a plain text, in which any commas are punctuation."""
    if hints.header is not None:
        return dialect is _ONE_COLUMN and not hints.header
    cells = [cell.strip().strip('"') for cell in first_line.split(dialect.delimiter)]
    if hints.text or not {"text", *hints.expected}.isdisjoint(cells):
        return False
    return dialect is _ONE_COLUMN or (dialect.delimiter != "\t" and any(map(is_sentence, cells)))


def _read_sample(lines: Iterator[str]) -> list[str]:
    """Read the lines of the first rows. A multi-line quoted cell counts as one row."""
    sample, size, rows, quotes = [], 0, 0, 0
    for line in lines:
        sample.append(line)
        size, quotes = size + len(line), quotes + line.count('"')
        rows += quotes % 2 == 0
        max_size = _SAMPLE_CHARACTERS if rows > 2 else MAX_CELL_CHARACTERS
        if rows >= _SAMPLE_ROWS or size >= max_size:
            break
    return sample


def _parse_records(
    lines: Iterator[str], source: str, dialect: SimpleDialect, is_unquoted: bool, shapes: Shapes
) -> Iterator[Record]:
    """Parse row by row. If the file `is_unquoted`, a quote that would merge rows is literal."""
    separator = dialect.delimiter
    consumed: list[str] = []  # the lines of the current row
    pushed_back: deque[str] = deque()  # lines that a stray quote swallowed, to be parsed again
    parse = partial(
        csv.reader,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quotechar else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )

    def feed() -> Iterator[str]:
        while text := pushed_back.popleft() if pushed_back else next(lines, ""):
            consumed.append(text)
            yield text

    def are_rows(raw: list[str]) -> bool:
        return all(text.count(separator) + 1 == len(last_row) > 1 for text in raw if text.strip())

    line, last_row = 1, list[str]()
    while True:
        consumed.clear()
        try:
            cells = next(parse(feed()))
            is_stray, is_broken = len(consumed) > 1 and are_rows(consumed), False
        except StopIteration:
            return
        except csv.Error as error:
            is_stray = is_broken = separator == "\t" and are_rows(consumed[:1])
            if not is_stray:
                raise _unclosed_quote(source, line, sum(map(len, consumed))) from error
        if is_stray and (is_unquoted or is_broken):
            pushed_back.extendleft(reversed(consumed[1:]))
            del consumed[1:]
            cells = consumed[0].removesuffix("\n").split(separator)
        if _may_hide_rows(consumed, cells, separator) and _hides_rows(
            cells, separator, shapes | _shapes_of(last_row) | _shapes_of(cells)
        ):
            raise InputError(
                f"{source}, lines {line} to {line + len(consumed) - 1}: quotes join them into one "
                "row, though they look like several. Put a text that holds a quote in quotes, and "
                'write that quote as "". If they are one row, put each of its cells in quotes.'
            )
        may_be_escaped = separator != "\t" and "'" in "".join(consumed)
        yield line, list(map(unescape_formula, cells)) if may_be_escaped else cells
        line, last_row = line + len(consumed), cells or last_row


def _may_hide_rows(lines: list[str], cells: list[str], separator: str) -> bool:
    """Say whether a row spans several lines and has a separator inside a cell.

    A row that is quoted from end to end was written by a program, so its quotes are trusted.
    """
    if len(lines) <= 1 or (lines[0].startswith('"') and lines[-1].rstrip().endswith('"')):
        return False
    return separator in "".join(cells)


def _unclosed_quote(source: str, line: int, characters: int) -> InputError:
    if characters > MAX_CELL_CHARACTERS:
        return too_long(source, f"line {line}")
    return InputError(
        f"{source}, line {line}: a cell opens with a quote, and does not end with one. "
        'Put the whole cell in quotes, and write a quote inside it as "".'
    )


def _detect_dialect(sample: str, separators: str) -> SimpleDialect:
    """Pick the most consistent of the common dialects. Ties go to the first.

    The candidates are limited because clevercsv's free search splits a single column of prose at
    its spaces, and mistakes punctuation for an escape character.
    """
    dialects = [SimpleDialect(separator, '"', "") for separator in separators]
    dialects.append(SimpleDialect("\t", "", ""))  # unquoted TSV, as in GLUE
    # A separator must split most rows: one semicolon in a single-column file is punctuation.
    if not (dialects := [dialect for dialect in dialects if _splits_most_rows(sample, dialect)]):
        return _ONE_COLUMN
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, dialects)
    return max(dialects, key=lambda dialect: scores[dialect].Q)


def _splits_most_rows(sample: str, dialect: SimpleDialect) -> bool:
    rows = _parse_sample(sample, dialect)
    return 2 * sum(len(row) > 1 for row in rows) > len(rows)


def _parse_sample(sample: str, dialect: SimpleDialect) -> list[list[str]]:
    return [row for row in clevercsv.reader(io.StringIO(sample), dialect) if any(row)]


def _shapes_of(cells: Sequence[str], first_column: int = 0) -> Shapes:
    """Reduce short cells (labels, ids, dates) to patterns that help to recognise a row."""
    short = ((n, cell) for n, cell in enumerate(cells, first_column) if 0 < len(cell.strip()) < 40)
    return {(n, re.sub(r"\d", "0", cell.rstrip().casefold())) for n, cell in short}


def _hides_rows(cells: Sequence[str], separator: str, known: Shapes) -> bool:
    """Say whether line breaks in a cell look like row ends, judging by the values beside them."""
    for column, cell in enumerate(cells if len(cells) > 1 else ()):
        prose = re.sub(r"(?<=\d),(?=\d{3}\b)", "", cell).split("\n")  # 1,000 is one number
        lines = [line.split(separator) for line in prose if line.strip()]
        after, matching, unspaced = len(cells) - column - 1, 0, 0
        for above, below in pairwise(lines):
            if len(above) > after and len(below) > column:
                head, tail = below[:column], above[len(above) - after :]
                # Prose has a space after a comma; a CSV writer does not.
                is_unspaced = all(value[:1].strip() for value in (*below[1 : column + 1], *tail))
                around = _shapes_of(tail, column + 1) | _shapes_of(head if is_unspaced else ())
                matching, unspaced = matching + bool(around & known), unspaced + is_unspaced
        if 2 * matching >= len(lines) - 1 > 0 or unspaced == len(lines) - 1 > 2:
            return True
    return False
