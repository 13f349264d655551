"""Rows of cells, as in a CSV file or an Excel sheet: perhaps a title, a header, and the data."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import dropwhile, islice, tee, zip_longest
from typing import IO, Any

from tacl_peft.console import log
from tacl_peft.data.reading.columns import COLUMN_NAMES, Hints
from tacl_peft.data.reading.table import Table, in_chunks
from tacl_peft.errors import InputError, NeedsHintError, first_line, suggest

Record = tuple[int, list[str]]  # a row's first line, and its cells

_SAMPLE_ROWS, _MOST_TITLES = 200, 5
_SURE_NAMES = frozenset({"text", "label"})
_SENTENCE_WORDS = 4


def read_grid(records: Iterable[Record], source: str, hints: Hints) -> Iterator[Table]:
    ahead, records = tee(records)
    sample = list(islice(filter(_is_filled, ahead), _SAMPLE_ROWS))
    del ahead  # or it would hold every row
    if not sample:
        return
    sample = sample[_titles(sample) :]
    (line, header), first = sample[0], [cell.strip() for cell in sample[0][1]]
    has_header = _is_header(first, sample, source, hints) if hints.header is None else hints.header
    names = _names(first if has_header else [""] * len(first), sample, source)
    rows: Iterable[Record] = dropwhile(lambda row: row[0] < line + has_header, records)
    if has_header:
        rows = _less_repeats(rows, header, source)
    for chunk in in_chunks(
        _up_to_the_last(rows) if hints.keeps_blanks else filter(_is_filled, rows)
    ):
        yield _table(chunk, names, source)


def _is_filled(record: Record) -> bool:
    return bool("".join(record[1]).strip()) and record[1] != ["```"]  # as a Markdown table ends


def _less_repeats(rows: Iterable[Record], header: list[str], source: str) -> Iterator[Record]:
    """Empty the rows that repeat the header, as in files that were joined end to end."""
    repeats = 0
    for line, cells in rows:
        repeats += cells == header
        yield line, [] if cells == header else cells
    if repeats:
        log.warning(f"Passed over {repeats} repeats of the header in {source}.")


def _up_to_the_last(rows: Iterable[Record]) -> Iterator[Record]:
    """Leave out only the empty rows at the end."""
    blanks: list[int] = []
    for row in rows:
        if _is_filled(row):
            yield from ((line, []) for line in blanks)
            blanks.clear()
            yield row
        else:
            blanks.append(row[0])


def is_sentence(cell: str) -> bool:
    return len(cell.split()) >= _SENTENCE_WORDS


def _titles(sample: Sequence[Record]) -> int:
    """Count the rows that stand above the header."""
    for number, (line, cells) in enumerate(sample[:_MOST_TITLES]):
        own = [cell.strip() for cell in cells]
        names = {cell.casefold() for cell in own} & COLUMN_NAMES
        if not number:
            is_alone = all(len(others) == 1 for _, others in sample)
            if len(names) > 1 or (names and is_alone) or (len(own) > 1 and names & _SURE_NAMES):
                return 0
        elif names and not (any(map(is_sentence, own)) or _recurring(own, sample[number:])):
            # One such word alone may be a label, or a short text.
            before, above = sample[number - 1]
            is_set_off = line > before + 1 or above[0].startswith(("#", "```", "sep="))
            if len(names) > 1 or is_set_off or (len(own) > 1 and names & _SURE_NAMES):
                return number
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    if 2 * counts.count(1) > len(counts):
        return 0
    first = next(number for number, count in enumerate(counts) if count > 1)
    # A block of notes, such as "Exported on | 1 May", is narrower and ends in a blank row.
    usual = Counter(counts).most_common(1)[0][0]
    full = next(number for number, count in enumerate(counts) if count >= usual)
    is_block = first < full <= _MOST_TITLES and sample[full][0] > sample[full - 1][0] + 1
    return full if is_block and not _recurring(sample[full][1], sample[full:]) else first


def _recurring(first: Sequence[str], sample: Sequence[Record]) -> list[str]:
    """Give the cells of the first row that come again below it, as labels do."""
    below = [cells for _, cells in sample[1:] if cells != sample[0][1]]
    return [
        name
        for place, name in enumerate(first)
        if name and any(cells[place].strip() == name for cells in below if place < len(cells))
    ]


def _is_header(first: list[str], sample: Sequence[Record], source: str, hints: Hints) -> bool:
    sentences = list(filter(is_sentence, first))
    named = {*map(str.casefold, (*hints.text, *hints.expected, hints.label or ""))}
    # Beside a sentence, `text` may be a label.
    named = named - {"text"} | {"label"} if sentences and len(first) > 1 else named | _SURE_NAMES
    if any(cell.casefold() in named for cell in first if cell and not cell.isdecimal()):
        return True
    like_data = _recurring(first, sample) + [c for c in first if re.fullmatch(r"-?\d+[.,]\d+", c)]
    if like_data and sentences:
        log.warning(f"{source} has no header, so its columns are named 1, 2, and so on.")
        return False
    if doubtful := like_data or _like_a_text(first):
        raise NeedsHintError(
            f"{source}, line {sample[0][0]}: {doubtful[0]!r} may be a column's name, or data. "
            "Say which with --header or --no-header."
        )
    return True


def _like_a_text(first: list[str]) -> list[str]:
    """Give the first row's only words, if they are several and none is a column's usual name."""
    cells = [cell for cell in first if cell and not cell.isdecimal()]
    if len(cells) != 1:
        return []
    words = cells[0].casefold().split()
    is_name = not is_sentence(cells[0]) and (len(words) == 1 or words[-1] in COLUMN_NAMES)
    return [] if is_name else cells


def _names(header: list[str], sample: Sequence[Record], source: str) -> list[str]:
    """Name the columns. One without a name goes by its number, unless it is empty."""
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{source} has two columns named {repeated[0]!r}. Rename one.")
    columns = zip_longest(*(cells for _, cells in sample), fillvalue="")
    return [
        name or (_unnamed(number, header) if "".join(cells).strip() else "")
        for number, (name, cells) in enumerate(zip(header, columns, strict=False), 1)
    ]


def _unnamed(number: int, header: list[str]) -> str:
    return f"{number}_" if str(number) in header else str(number)


def _table(rows: Sequence[Record], names: Sequence[str], source: str) -> Table:
    for line, cells in rows:
        if len(cells) > len(names) and "".join(cells[len(names) :]).strip():
            raise InputError(
                f"{source}, line {line}: found {len(cells)} cells under {len(names)} column names. "
                "Put a text that holds the separator in double quotes."
            )
    columns = list(zip_longest(*(cells for _, cells in rows), fillvalue=""))
    columns += [("",) * len(rows)] * (len(names) - len(columns))
    named = {name: list(cells) for name, cells in zip(names, columns, strict=False) if name}
    return Table(source, named, [line for line, _ in rows])


_SPARE_COLUMNS = 8


def read_workbook(file: IO[bytes], source: str, hints: Hints) -> Iterator[Table]:
    from openpyxl import load_workbook

    try:
        # It warns of styles and drop-down lists, which we do not read.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            book = load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            yield from read_grid(_records(_sheet(book, source, hints)), source, hints)
    except InputError:
        raise
    except Exception as error:  # the zip, the XML and each part of a workbook raise their own kinds
        raise InputError(
            f"Cannot read {source}: {first_line(error)}. Save it again as .xlsx, with no password."
        ) from error


def _sheet(book: Any, source: str, hints: Hints) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if (wanted := hints.sheet) is not None:
        if found := [s for name, s in sheets.items() if name.casefold() == wanted.casefold()]:
            return found[0]
        raise InputError(f"{source} has no sheet {wanted!r}. {suggest(wanted, sheets)}")
    visible = [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
    used = [sheet for sheet in visible if _has_rows(sheet, rows=1, cells=1)]
    # A sheet of notes has no two columns, which rows with labels need.
    tables = [sheet for sheet in used if _has_rows(sheet, 3, cells=2)]
    if len(used) > 1 and len(tables) == 1:
        log.info(f"Read the sheet {tables[0].title!r} of {source}.")
        return tables[0]
    if len(used) > 1:
        names = ", ".join(repr(sheet.title) for sheet in used)
        raise NeedsHintError(f"{source} has the sheets {names}. Name one with --sheet.")
    return (used or book.worksheets)[0]


def _has_rows(sheet: Any, rows: int, cells: int) -> bool:
    filled = (line for line, own in _records(sheet) if sum(map(bool, own)) >= cells)
    return len(list(islice(filled, rows))) == rows


def _records(sheet: Any) -> Iterator[Record]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs write a size that would cut the rows short
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else unescape(str(value)) for value in values]
        # A column may have no name, or be used only for a note far down.
        yield line, cells + [""] * _SPARE_COLUMNS
