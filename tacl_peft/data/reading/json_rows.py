"""Read JSON Lines, which are streamed, and JSON documents, which are loaded whole."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from tacl_peft.data.reading.table import Table, columns_to_records, in_chunks, records_to_columns
from tacl_peft.errors import InputError

_DECODER = json.JSONDecoder(strict=False)  # allow raw tabs inside strings
_EXAMPLE = '{"text": "...", "label": "..."}'


def read_json(lines: Iterable[str], source: str, suffix: str) -> Iterator[Table]:
    """Read JSON Lines or one JSON document. Either may have either suffix: people mix them up."""
    non_blank = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    head = list(islice(non_blank, 2))
    if head and _is_object(head[0][1]) and (len(head) > 1 or suffix != ".json"):
        for chunk in in_chunks(chain(head, non_blank)):
            records = [_parse_record(line, source, number) for number, line in chunk]
            yield Table(source, records_to_columns(records), [number for number, _ in chunk])
    elif head:
        numbers, texts = zip(*chain(head, non_blank), strict=True)
        records = _document_records(_parse("".join(texts), source, numbers), source)
        if records:
            yield Table(source, records_to_columns(records))


def _is_object(line: str) -> bool:
    try:
        return isinstance(_DECODER.decode(line), dict)
    except json.JSONDecodeError:
        return False


def _parse(text: str, source: str, line_numbers: tuple[int, ...]) -> Any:
    """Parse `text`. `line_numbers` maps its lines to those of the file, for error messages."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = line_numbers[min(error.lineno, len(line_numbers)) - 1]
        raise InputError(f"{source}, line {line}, is not JSON: {error.msg}.") from error


def _parse_record(line: str, source: str, number: int) -> dict[str, Any]:
    record = _parse(line, source, (number,))
    if not isinstance(record, dict):
        raise InputError(f"{source}, line {number}: expected an object, as {_EXAMPLE}.")
    return record


def _document_records(document: Any, source: str) -> list[dict[str, Any]]:
    if isinstance(document, dict):
        document = _unwrap(document)
    if isinstance(document, list) and all(isinstance(row, str) for row in document):
        return [{"text": text} for text in document]
    if not _is_records(document):
        raise InputError(f"Expected {source} to hold a list of rows, as [{_EXAMPLE}].")
    return document


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _unwrap(document: dict[str, Any]) -> Any:
    """Extract the rows from a top-level object: under one key, or in a pandas `orient`."""
    values = list(document.values())
    if len(record_lists := [value for value in values if value and _is_records(value)]) == 1:
        return record_lists[0]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        rows = document["data"]
        if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in rows]
    if record_lists:
        return None
    if all(isinstance(value, list) for value in values):
        return columns_to_records(document)
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if all(key.isdecimal() for key in values[0]):
        return [{name: cells.get(key) for name, cells in document.items()} for key in values[0]]
    return values
