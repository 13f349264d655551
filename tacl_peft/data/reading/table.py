"""Columns of cells, from a file or from Python objects, before they mean anything."""

import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from tacl_peft.errors import InputError, some_of

T = TypeVar("T")

CHUNK_ROWS = 2048
MOST_CHARACTERS = 1_000_000  # in a cell
_MOST_INNER = 200  # columns; past that, an object's keys are data and not names


@dataclass(frozen=True)
class Table:
    source: str  # for messages
    columns: Mapping[str, Sequence[object]]
    lines: Sequence[int] | None = None  # where each row starts, in a text file
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of numbered columns
    start: int = 0  # the rows before this chunk, where there are no lines
    encoding: str | None = None
    separator: str | None = None
    inner: Set[str] = frozenset()  # the columns, such as `data.text`, that lie in another's cells

    def origin(self) -> str:
        """Name the source, and say how its bytes were read."""
        how = [self.encoding, self.separator and f"separated by {self.separator!r}"]
        return f"{self.source} ({', '.join(filter(None, how))})" if any(how) else self.source

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), self.lines or ()))

    def texts(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """Give each row's cells in these columns. One that the table lacks is empty."""
        for name in names:
            for row, cell in enumerate(self.columns.get(name, ())):
                if type(cell) is not str and isinstance(cell, dict | list | np.ndarray):
                    raise InputError(
                        f"{self.source}, {self.place([row])}: {name!r} holds {cell!r:.60}, which "
                        f"is no text. Name one of {', '.join(self.columns)} with --text."
                    )
        own = (self.columns.get(name) or [None] * len(self) for name in names)
        return list(zip(*(map(text_of, cells) for cells in own), strict=True))

    def sample(self, rows: int) -> "Table":
        """Take about so many rows, from all over the table."""
        every = slice(None, None, -(-len(self) // rows))
        columns = {name: cells[every] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.numbers()[every].tolist())

    def numbers(self) -> np.ndarray:
        """Give each row's line, or else its position from 1."""
        return np.array(self.lines) if self.lines else self.start + 1 + np.arange(len(self))

    def place(self, rows: Sequence[int]) -> str:
        """Say where rows stand in their file, as "lines 7, 8"."""
        numbers = self.numbers()[list(rows)].tolist()
        word = "line" if self.lines else "row"
        return f"{word}s {some_of(numbers)}" if len(rows) > 1 else f"{word} {numbers[0]}"


def in_chunks(
    items: Iterable[T], would_wait: Callable[[], bool] | None = None
) -> Iterator[list[T]]:
    """Group items. A chunk ends early where it `would_wait` for the next."""
    chunk = []
    for item in items:
        chunk.append(item)
        if len(chunk) == CHUNK_ROWS or (would_wait and would_wait()):
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def joined(chunks: Iterable[Table]) -> Table:
    """Join one or more chunks. A column that a chunk lacks is empty in its rows."""
    columns: dict[str, list[object]] = {}
    lines, done = array("q"), 0
    for chunk in chunks:
        for name in dict.fromkeys([*columns, *chunk.columns]):
            if name not in columns:
                columns[name] = [None] * done
            columns[name] += chunk.columns.get(name) or [None] * len(chunk)
        lines.extend(chunk.lines or ())
        done += len(chunk)
    return replace(chunk, columns=columns, lines=lines or None, start=0)


def checked(table: Table) -> Table:
    """Refuse a cell that is too long, and give each field of a nested object its own column."""
    inner: dict[str, Sequence[object]] = {}
    waiting = list(table.columns.items())
    for name, cells in waiting:
        fields: dict[object, object] = {}
        for row, cell in enumerate(cells):
            if type(cell) is str and len(cell) > MOST_CHARACTERS:
                raise too_long(table.source, table.place([row]))
            if type(cell) is dict:
                fields |= cell
        for key in list(fields)[: _MOST_INNER - len(inner)]:
            own = [cell.get(key) if type(cell) is dict else None for cell in cells]
            if (path := f"{name}.{key}") not in table.columns:
                inner[path] = own
                waiting.append((path, own))
    return replace(table, columns={**table.columns, **inner}, inner=frozenset(inner))


def too_long(source: str, place: str) -> InputError:
    return InputError(
        f"{source}, {place}: a cell has over {MOST_CHARACTERS:,} characters, which is the limit. "
        "Shorten it, or look for a quote that is never closed."
    )


def from_dataset(source: str, dataset: Any) -> Table:
    """Make a table of a `datasets.Dataset`."""
    # A column of lists has its names one level down.
    features = [(name, getattr(own, "feature", own)) for name, own in dataset.features.items()]
    classes = {name: kind.names for name, kind in features if hasattr(kind, "names")}
    return checked(Table(source, dataset.to_dict(), classes=classes))


def from_frame(source: str, frame: Any) -> Table:
    """Make a table of a pandas DataFrame."""
    names = list(map(str, frame.columns))
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{source} has two columns named {repeated[0]!r}. Rename one.")
    cells = frame.astype(object).where(frame.notna(), None)
    return checked(Table(source, {str(name): own.tolist() for name, own in cells.items()}))


def text_of(cell: object) -> str:
    """Give a cell as text, the same whichever kind of file held it. A missing one is empty."""
    if isinstance(cell, bytes):
        cell = _decoded(cell)
    text = "" if is_missing(cell) else str(cell).replace("\0", "").strip()
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    # JSON can hold half of an emoji, which no tokenizer takes.
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def is_missing(cell: object) -> bool:
    """Recognise None, and NaN and pandas' NA, which do not equal themselves."""
    if isinstance(cell, str | np.ndarray):
        return False
    return cell is None or not isinstance(same := cell == cell, bool | np.bool_) or not same


def _decoded(cell: bytes) -> str:
    try:
        return cell.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"The bytes {cell!r:.60} are not UTF-8. Decode them first.") from error


_SOURCE = "the texts"


def is_table(data: Any) -> bool:
    """Say whether this is a Dataset or a DataFrame."""
    # By its type, since a Series gives its items as attributes.
    return hasattr(type(data), "features") or hasattr(type(data), "columns")


def table_of(data: Any, columns: Sequence[str], source: str = _SOURCE) -> Table:
    """Make a table. Rows that name no columns of their own have these."""
    if is_table(data):
        return (from_dataset if hasattr(type(data), "features") else from_frame)(source, data)
    rows = _rows_in(data)
    if len(columns) > 1 and isinstance(data, tuple) and not any(map(_is_row, data)):
        rows = [data]  # one pair
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return checked(Table(source, {str(n): [row.get(n) for row in rows] for n in names}))
    cells = [tuple(row) if _is_row(row) else (row,) for row in rows]
    for number, row in enumerate(cells, 1):
        if len(row) != len(columns) or isinstance(row[0], Mapping):
            raise InputError(
                f"Row {number} of {source} is {rows[number - 1]!r:.80}, where the model reads "
                f"{len(columns)} texts a row: {', '.join(columns)}. Give a list of "
                f"{'tuples' if len(columns) > 1 else 'strings'}, or a DataFrame."
            )
    by_name = {name: [row[place] for row in cells] for place, name in enumerate(columns)}
    return checked(Table(source, by_name))


def _rows_in(data: Any) -> list[Any]:
    """List the rows. A string is one, and so is a mapping, unless its values are columns."""
    if isinstance(data, Mapping) and data and all(map(_is_row, data.values())):
        return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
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
