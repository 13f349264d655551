"""`Table`, the raw columns of a data set, and how to build one from Python objects."""

import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any, TypeVar

import numpy as np

from tacl_peft.errors import InputError, some_of

T = TypeVar("T")

CHUNK_ROWS = 2048
MAX_CELL_CHARACTERS = 1_000_000
_MAX_NESTED_COLUMNS = 200  # an object with more keys uses them as data, not as field names


@dataclass(frozen=True)
class Table:
    """Unparsed cells by column, with what an error message needs to point at a row."""

    source: str  # the name of the file or object, for messages
    columns: Mapping[str, Sequence[object]]
    lines: Sequence[int] | None = None  # the line on which each row starts, in a text file
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # names for columns of ids
    start: int = 0  # the number of rows before this chunk; used if `lines` is None
    unit: str = "line"  # that `lines` count
    encoding: str | None = None
    separator: str | None = None
    inner: Set[str] = frozenset()  # columns made from nested fields, such as `data.text`
    repeats: Mapping[str, str] = field(default_factory=dict)  # our name, and the file's for it

    def origin(self) -> str:
        """Describe the source for the log, with the detected encoding and separator."""
        separator = self.separator and f"separated by {self.separator!r}"
        details = ", ".join(filter(None, [self.encoding, separator]))
        return f"{self.source} ({details})" if details else self.source

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), self.lines or ()))

    def texts(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """Return a tuple of texts per row. A column that the table lacks reads as empty."""
        for name in names:
            if name in self.repeats.values():
                raise InputError(f"{self.source} has two columns named {name!r}. Rename one.")
            for row, cell in enumerate(self.columns.get(name, ())):
                if type(cell) is not str and isinstance(cell, dict | list | np.ndarray):
                    raise InputError(
                        f"{self.source}, {self.place([row])}: {name!r} holds {cell!r:.60}, which "
                        f"is no text. Name one of {', '.join(self.columns)} with --text."
                    )
        selected = (self.columns.get(name) or [None] * len(self) for name in names)
        return list(zip(*(map(text_of, cells) for cells in selected), strict=True))

    def sample(self, rows: int) -> "Table":
        """Return at most `rows` rows, evenly spaced over the table."""
        return self.take(range(0, len(self), -(-len(self) // rows)))

    def take(self, rows: Sequence[int]) -> "Table":
        """Return these rows. They keep their line numbers, or their positions."""
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        lines = self.numbers()[list(rows)].tolist()
        return replace(self, columns=columns, lines=lines, unit=self.unit if self.lines else "row")

    def with_columns(self, columns: Mapping[str, Sequence[object]]) -> "Table":
        return replace(self, columns={**self.columns, **columns})

    def without(self, names: Collection[str]) -> "Table":
        return replace(self, columns={k: v for k, v in self.columns.items() if k not in names})

    def records(self) -> list[dict[str, Any]]:
        """Return each row by column, less the columns that were made from nested fields."""
        return columns_to_records(self.without(self.inner).columns)

    def numbers(self) -> np.ndarray:
        """Return each row's line number, or its 1-based position if there are no lines."""
        return np.array(self.lines) if self.lines else self.start + 1 + np.arange(len(self))

    def place(self, rows: Sequence[int]) -> str:
        """Format the location of some rows for a message, such as "lines 7, 8"."""
        numbers = self.numbers()[list(rows)].tolist()
        word = self.unit if self.lines else "row"
        return f"{word}s {some_of(numbers)}" if len(rows) > 1 else f"{word} {numbers[0]}"


def in_chunks(
    items: Iterable[T], would_wait: Callable[[], bool] | None = None
) -> Iterator[list[T]]:
    """Batch items into lists. A batch ends early if reading the next item `would_wait`."""
    chunk = []
    for item in items:
        chunk.append(item)
        if len(chunk) == CHUNK_ROWS or (would_wait and would_wait()):
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def read_lines(
    lines: Iterable[str], source: str, would_wait: Callable[[], bool] | None = None
) -> Iterator[Table]:
    """Read each line as one text. Blank lines are kept, so outputs line up with inputs."""
    for chunk in in_chunks(enumerate(lines, 1), would_wait):
        texts = [line.removesuffix("\n") for _, line in chunk]
        yield Table(source, {"text": texts}, [number for number, _ in chunk])


def joined(chunks: Iterable[Table]) -> Table:
    """Concatenate one or more chunks. A column that a chunk lacks is filled with None."""
    columns: dict[str, list[object]] = {}
    lines, inner, row_count = array("q"), set[str](), 0
    for chunk in chunks:
        for name in dict.fromkeys([*columns, *chunk.columns]):
            if name not in columns:
                columns[name] = [None] * row_count
            columns[name] += chunk.columns.get(name) or [None] * len(chunk)
        lines.extend(chunk.lines or ())
        inner |= chunk.inner
        row_count += len(chunk)
    return replace(chunk, columns=columns, lines=lines or None, start=0, inner=inner)


def flattened(table: Table) -> Table:
    """Add a `parent.field` column for each field of a nested object. Reject oversized cells."""
    inner: dict[str, Sequence[object]] = {}
    queue = list(table.columns.items())
    for name, cells in queue:
        fields: dict[object, object] = {}
        for row, cell in enumerate(cells):
            if type(cell) is str and len(cell) > MAX_CELL_CHARACTERS:
                raise too_long(table.source, table.place([row]))
            if type(cell) is dict:
                fields |= cell
        for key in list(fields)[: _MAX_NESTED_COLUMNS - len(inner)]:
            values = [cell.get(key) if type(cell) is dict else None for cell in cells]
            if (path := f"{name}.{key}") not in table.columns:
                inner[path] = values
                queue.append((path, values))
    return replace(table, columns={**table.columns, **inner}, inner=frozenset(inner))


def too_long(source: str, place: str) -> InputError:
    return InputError(
        f"{source}, {place}: a cell has over {MAX_CELL_CHARACTERS:,} characters, which is the "
        "limit. Shorten it, or look for a quote that is never closed."
    )


def unique_names(names: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """Number the repeats of a column's name, as `Watchers (2)`. Also return `Table.repeats`."""
    unique, repeats, counts = list(names), {}, Counter[str]()
    for place, name in enumerate(unique):
        counts[name] += 1
        if name and counts[name] > 1:
            numbered = (f"{name} ({number})" for number in count(counts[name]))
            unique[place] = next(other for other in numbered if other not in unique)
            repeats[unique[place]] = name
    return unique, repeats


def records_to_columns(records: Sequence[Mapping[Any, object]]) -> dict[str, list[object]]:
    """Transpose rows into columns. A key that a row lacks gives None."""
    names = dict.fromkeys(chain.from_iterable(records))
    return {str(name): [record.get(name) for record in records] for name in names}


def columns_to_records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def from_dataset(source: str, dataset: Any) -> Table:
    """Make a table of a `datasets.Dataset`."""
    # A list feature keeps its class names on its element type.
    types = {name: getattr(dtype, "feature", dtype) for name, dtype in dataset.features.items()}
    classes = {name: dtype.names for name, dtype in types.items() if hasattr(dtype, "names")}
    return flattened(Table(source, dataset.to_dict(), classes=classes))


def _from_frame(source: str, frame: Any) -> Table:
    """Make a table of a pandas DataFrame."""
    names, repeats = unique_names(map(str, frame.columns))
    cells = frame.astype(object).where(frame.notna(), None)
    columns = dict(zip(names, (series.tolist() for _, series in cells.items()), strict=True))
    return flattened(Table(source, columns, repeats=repeats))


def text_of(cell: object) -> str:
    """Convert a cell to normalised text, the same for every file format. Missing gives ""."""
    if isinstance(cell, bytes):
        try:
            cell = cell.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"The bytes {cell!r:.60} are not UTF-8. Decode them first.") from error
    text = "" if is_missing(cell) else str(cell).replace("\0", "").strip()
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    # JSON can hold a lone surrogate (half of an emoji), which tokenizers reject.
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def is_missing(cell: object) -> bool:
    """Detect None, NaN and pandas' NA. The last two do not compare equal to themselves."""
    if isinstance(cell, str | np.ndarray):
        return False
    return cell is None or not isinstance(same := cell == cell, bool | np.bool_) or not same


def is_table(data: Any) -> bool:
    """Say whether this is a Dataset or a DataFrame."""
    # Look at the type, because a Series exposes its index labels as attributes.
    return hasattr(type(data), "features") or hasattr(type(data), "columns")


def table_of(data: Any, columns: Sequence[str], source: str = "the texts") -> Table:
    """Build a table from Python data. `columns` names the cells of strings and tuples."""
    if is_table(data):
        return (from_dataset if hasattr(type(data), "features") else _from_frame)(source, data)
    rows = _as_rows(data)
    if len(columns) > 1 and isinstance(data, tuple) and not any(map(_is_row, data)):
        rows = [data]  # one pair
    if rows and all(isinstance(row, Mapping) for row in rows):
        return flattened(Table(source, records_to_columns(rows)))
    cells = [tuple(row) if _is_row(row) else (row,) for row in rows]
    for number, row in enumerate(cells, 1):
        if len(row) != len(columns) or isinstance(row[0], Mapping):
            raise InputError(
                f"Row {number} of {source} is {rows[number - 1]!r:.80}, where the model reads "
                f"{len(columns)} texts a row: {', '.join(columns)}. Give a list of "
                f"{'tuples' if len(columns) > 1 else 'strings'}, or a DataFrame."
            )
    by_name = {name: [row[index] for row in cells] for index, name in enumerate(columns)}
    return flattened(Table(source, by_name))


def _as_rows(data: Any) -> list[Any]:
    """Return a list of rows. A string is one row. So is a mapping, unless it holds columns."""
    if isinstance(data, Mapping) and data and all(map(_is_row, data.values())):
        return columns_to_records(data)
    if isinstance(data, str | bytes | Mapping):
        return [data]
    if isinstance(data, set | frozenset) or not isinstance(data, Iterable):
        raise InputError(
            f"Expected a string, a list, an array, a Series or a DataFrame of texts, found "
            f"{type(data).__name__}."
        )
    return list(data)


def width_of(data: Any) -> int:
    """Count the texts in the first row."""
    return next((len(row) if _is_row(row) else 1 for row in data), 1)


def _is_row(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)
