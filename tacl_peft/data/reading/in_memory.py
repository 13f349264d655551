"""Texts as a Python program holds them: a string, a list, an array, a Series or a table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tacl_peft.data.reading.table import Table, checked, from_dataset, from_frame
from tacl_peft.errors import InputError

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
