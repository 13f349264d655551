"""Frozen dataclasses to and from JSON files that carry a format version."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import PlainValidator, TypeAdapter

from tacl_peft.data.task import Task, task_from_json
from tacl_peft.files import FORMAT, stored_json, write_text
from tacl_peft.runs.migration import upgrade_record
from tacl_peft.runs.predictions import TestedRows

T = TypeVar("T")

decoder: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)  # each is slow to build


def write_record(path: Path, record: Any, indent: int | None = 2) -> None:
    write_text(path, record_text(record, indent) + "\n")


def record_text(record: Any, indent: int | None = None) -> str:
    return json.dumps({"format": FORMAT, **_values(record)}, indent=indent, default=_values)


def read_record(path: Path, record_type: type[T], text: str | None = None) -> T:
    """Read a record in today's format. Give its `text` if it is only a part of the file."""
    with stored_json(path, text) as values:
        if record_type is TestedRows:
            values["predictions"] = {name: values[name] for name in values["confidence"]}
        return decoder(record_type).validate_python(upgrade_record(record_type.__name__, values))


def _values(record: Any) -> dict[str, Any]:
    """Lay a record out flat: predictions under their candidate's name, and a kind in its task."""
    if isinstance(record, TestedRows):
        return {k: v for k, v in vars(record).items() if k != "predictions"} | record.predictions
    if not isinstance(record, Task):
        return vars(record)
    return (
        vars(record) | {"kind": record.kind.name, "classes": (), "levels": ()} | vars(record.kind)
    )


StoredTask = Annotated[Task, PlainValidator(task_from_json)]
