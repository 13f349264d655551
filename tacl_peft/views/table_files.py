"""Rows written a chunk at a time, as CSV, JSON Lines, xlsx or Parquet, to read back unchanged."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path
from typing import IO, Any

from tacl_peft.console import log, printable
from tacl_peft.data.reading.formulas import looks_like_formula
from tacl_peft.errors import InputError, first_line
from tacl_peft.files import new_output
from tacl_peft.views.tables import cell_text, csv_cell

Records = Sequence[Mapping[str, object]]

_TRY_JSON = "Write JSON Lines, with --json or -o FILE.jsonl."
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_576, 32_767  # the most that Excel holds
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


class TableWriter:
    """Writes records to an open file. The first one decides the columns."""

    is_text = True  # else its file is opened for bytes
    has_lists = False  # whether a cell can hold one

    def __init__(self, file: IO[Any]) -> None:
        self._file, self._columns = file, list[str]()
        self.repeats: Mapping[str, str] = {}  # as in `Table`; a header row can repeat a name
        self.choices: Mapping[str, Sequence[str]] = {}  # by column, for a sheet's drop-down list

    def write(self, records: Records) -> None:
        if not records:
            return
        if not self._columns:
            self.begin(list(records[0]))
        if late := records[0].keys() - set(self._columns):
            raise InputError(
                f"The column {min(late)!r} first appears late in the input, where a table cannot "
                f"add it. {_TRY_JSON}"
            )
        self._write_rows([[record.get(name) for name in self._columns] for record in records])

    def begin(self, columns: list[str]) -> None:
        self._columns = columns
        self._write_rows([[self.repeats.get(name, name) for name in columns]])

    def _write_rows(self, rows: Sequence[Sequence[object]]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Write whatever has to follow the last row."""


class JsonLinesWriter(TableWriter):
    has_lists = True

    def begin(self, columns: list[str]) -> None:
        """Each line names its own."""

    def write(self, records: Records) -> None:
        self._file.writelines(json.dumps(record, default=str) + "\n" for record in records)
        self._file.flush()


class CsvWriter(TableWriter):
    _has_escaped = False

    def _write_rows(self, rows: Sequence[Sequence[object]]) -> None:
        plain = csv.writer(self._file, lineterminator="\n")
        # Quotes around every cell tell our reader that a row of several lines is meant as one.
        quoted = csv.writer(self._file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        on_terminal = self._file.isatty()
        for row in rows:
            cells = list(map(csv_cell, row))
            self._note_escapes(cells)
            writer = quoted if any("\n" in cell for cell in cells) else plain
            writer.writerow(map(printable, cells) if on_terminal else cells)
        self._file.flush()

    def _note_escapes(self, cells: Iterable[str]) -> None:
        if not self._has_escaped and any(map(looks_like_formula, cells)):
            self._has_escaped = True
            log.warning(
                "In CSV, a cell that a spreadsheet would run as a formula has an apostrophe before "
                "it, which tacl-peft takes off again. For other programs, write .xlsx or .parquet."
            )


class XlsxWriter(TableWriter):
    is_text = False

    def __init__(self, file: IO[Any]) -> None:
        from openpyxl import Workbook

        super().__init__(file)
        self._book, self._rows = Workbook(write_only=True), 0
        self._sheet = self._book.create_sheet()

    def _write_rows(self, rows: Sequence[Sequence[object]]) -> None:
        for row in rows:
            self._rows += 1
            self._sheet.append(list(map(self._cell, row, map(self.choices.get, self._columns))))

    def _cell(self, value: object, choices: Sequence[str] | None = None) -> object:
        from openpyxl.cell import WriteOnlyCell

        # Excel keeps 15 digits of a number, so a longer id has to be text.
        is_number = isinstance(value, int | float) and abs(value) < 1e15
        text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell_text(value))
        if len(text) > _CELL_CHARACTERS or self._rows > _SHEET_ROWS:
            raise InputError(
                f"Row {self._rows:,} does not fit a sheet, which holds {_SHEET_ROWS:,} rows and "
                f"{_CELL_CHARACTERS:,} characters a cell. Write .csv, .jsonl or .parquet."
            )
        if is_number or (value is None and not choices):
            return value
        cell = WriteOnlyCell(self._sheet, text or None)
        cell.data_type = "s"  # and never a formula or an error, whatever it begins with
        if choices:
            cell.number_format = "@"  # or Excel would turn a label such as 007 or 1/2 into a number
        return cell

    def finish(self) -> None:
        for column, choices in self.choices.items():
            if choices and self._rows > 1:
                self._add_drop_down(self._columns.index(column), choices)
        self._book.save(self._file)

    def _add_drop_down(self, column: int, choices: Sequence[str]) -> None:
        """Offer the choices, and allow any other entry. A rule holds only 255 characters."""
        from openpyxl.utils import get_column_letter
        from openpyxl.worksheet.datavalidation import DataValidation

        sheet, letter = self._book.create_sheet("labels"), get_column_letter(column + 1)
        sheet.sheet_state = "hidden"
        for choice in choices:
            sheet.append([self._cell(choice)])
        rule = DataValidation("list", formula1=f"labels!$A$1:$A${len(choices)}", allow_blank=True)
        rule.add(f"{letter}2:{letter}{self._rows}")
        self._sheet.data_validations.append(rule)


class ParquetWriter(TableWriter):
    """A column keeps its type if its first chunk has one. Any other becomes text."""

    is_text = False
    has_lists = True
    _writer: Any = None

    def begin(self, columns: list[str]) -> None:
        self._columns = columns

    def _write_rows(self, rows: Sequence[Sequence[object]]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        columns = [[row[n] for row in rows] for n in range(len(self._columns))]
        if self._writer is None:
            schema = pa.schema(zip(self._columns, map(_arrow_type, columns), strict=True))
            self._writer = parquet.ParquetWriter(self._file, schema)
        arrays = []
        for cells, field in zip(columns, self._writer.schema, strict=True):
            if field.type == pa.string():
                cells = [None if cell is None else cell_text(cell) for cell in cells]
            try:
                arrays.append(pa.array(cells).cast(field.type))
            except (pa.ArrowException, OverflowError) as error:
                raise InputError(
                    f"The column {field.name!r} changes its type: {first_line(error)}. {_TRY_JSON}"
                ) from error
        self._writer.write_table(pa.table(arrays, schema=self._writer.schema))

    def finish(self) -> None:
        if self._writer is None:
            self._write_rows([])
        self._writer.close()


def _arrow_type(cells: Sequence[object]) -> Any:
    import pyarrow as pa

    filled = [cell for cell in cells if cell is not None]
    types = set(map(type, filled))
    if types and types <= {list, tuple} and all(isinstance(i, str) for c in filled for i in c):  # type: ignore[attr-defined]
        return pa.list_(pa.string())
    is_typed = types == {int, float} or (
        len(types) == 1 and isinstance(filled[0], int | float | date)
    )
    return pa.infer_type(filled) if is_typed else pa.string()


WRITERS: Mapping[str, type[TableWriter]] = {
    ".csv": CsvWriter,
    ".jsonl": JsonLinesWriter,
    ".xlsx": XlsxWriter,
    ".parquet": ParquetWriter,
}


@contextmanager
def new_table_file(output: Path, inputs: Iterable[Path], force: bool) -> Iterator[TableWriter]:
    """Yield the writer that the name asks for. The file appears only once it is whole."""
    kind = WRITERS.get(output.suffix.lower())
    if kind is None or output.is_dir():
        raise InputError(f"Cannot write {output}: give a file that ends in {', '.join(WRITERS)}.")
    with ExitStack() as stack:
        path = stack.enter_context(new_output(output, inputs, force))
        file = path.open("w", encoding="utf-8", newline="") if kind.is_text else path.open("wb")
        writer = kind(stack.enter_context(file))
        stack.callback(writer.finish)  # also after a fault, or a library would on its deletion
        yield writer
