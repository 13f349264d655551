"""JSON Lines, which stream, and JSON documents, which are read whole."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from tacl_peft.data.reading.table import Table, in_chunks
from tacl_peft.errors import InputError

_DECODER = json.JSONDecoder(strict=False)  # a typed tab inside a text is fine
_EXAMPLE = '{"text": "...", "label": "..."}'


def read_json(lines: Iterable[str], source: str, suffix: str) -> Iterator[Table]:
    """Read JSON Lines or a document, under either suffix, since people mix them up."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    start = list(islice(filled, 2))
    if start and _is_object(start[0][1]) and (len(start) > 1 or suffix != ".json"):
        for chunk in in_chunks(chain(start, filled)):
            records = [_record(line, source, number) for number, line in chunk]
            yield Table(source, _columns(records), [number for number, _ in chunk])
    elif start:
        numbers, texts = zip(*chain(start, filled), strict=True)
        records = _records(_parsed("".join(texts), source, numbers), source)
        if records:
            yield Table(source, _columns(records))


def _is_object(line: str) -> bool:
    try:
        return isinstance(_DECODER.decode(line), dict)
    except json.JSONDecodeError:
        return False


def _parsed(text: str, source: str, numbers: tuple[int, ...]) -> Any:
    """Parse `text`. `numbers` are the file's own for its lines."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = numbers[min(error.lineno, len(numbers)) - 1]
        raise InputError(f"{source}, line {line}, is not JSON: {error.msg}.") from error


def _record(line: str, source: str, number: int) -> dict[str, Any]:
    record = _parsed(line, source, (number,))
    if not isinstance(record, dict):
        raise InputError(f"{source}, line {number}: expected an object, as {_EXAMPLE}.")
    return record


def _records(document: Any, source: str) -> list[dict[str, Any]]:
    if isinstance(document, dict):
        document = _unwrapped(document)
    if isinstance(document, list) and all(isinstance(row, str) for row in document):
        return [{"text": text} for text in document]
    if not _is_records(document):
        raise InputError(f"Expected {source} to hold a list of rows, as [{_EXAMPLE}].")
    return document


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _unwrapped(document: dict[str, Any]) -> Any:
    """Find the rows under one key, or in one of the shapes that pandas writes."""
    values = list(document.values())
    if len(inner := [value for value in values if value and _is_records(value)]) == 1:
        return inner[0]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        rows = document["data"]
        if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in rows]
    if inner:
        return None
    if all(isinstance(value, list) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if all(key.isdecimal() for key in values[0]):
        return [{name: own.get(key) for name, own in document.items()} for key in values[0]]
    return values


def _columns(records: list[dict[str, Any]]) -> dict[str, list[object]]:
    names = dict.fromkeys(chain.from_iterable(records))
    return {name: [record.get(name) for record in records] for name in names}
