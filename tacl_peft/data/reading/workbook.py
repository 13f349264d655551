"""Excel workbooks. A cell becomes the text that a CSV file would hold."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

from tacl_peft.console import log
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.grid import Record, read_grid
from tacl_peft.data.reading.table import Table
from tacl_peft.errors import InputError, NeedsHintError, first_line, suggest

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
