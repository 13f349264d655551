"""Frozen dataclasses to and from JSON files that carry a format version."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import PlainValidator, TypeAdapter

from tacl_peft.data.kinds import Classification, Kind, Levels, Multilabel, Regression
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError, first_line
from tacl_peft.files import FORMAT, check_format, write_text

T = TypeVar("T")


def write_record(path: Path, record: Any, indent: int | None = 2) -> None:
    write_text(path, record_text(record, indent) + "\n")


def record_text(record: Any, indent: int | None = None) -> str:
    return json.dumps({"format": FORMAT, **vars(record)}, indent=indent, default=_values)


def read_record(path: Path, record_type: type[T], text: str | None = None) -> T:
    """Read the file, or the `text` of a record that is only a part of it."""
    try:
        values = json.loads(text or path.read_bytes())
        check_format(values["format"], path)
        return TypeAdapter(record_type).validate_python(values)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error


def _values(record: Any) -> dict[str, Any]:
    if not isinstance(record, Task):
        return vars(record)
    return (
        vars(record) | {"kind": record.kind.name, "classes": (), "levels": ()} | vars(record.kind)
    )


def _task(values: dict[str, Any]) -> Task:
    kind: Kind = Levels(tuple(values["levels"])) if values["levels"] else Regression()
    for of_classes in Classification, Multilabel:
        if values["kind"] == of_classes.name:
            kind = of_classes(tuple(values["classes"]))
    texts, joined = tuple(values["text_columns"]), tuple(values.get("joined", ()))
    named = values["name"], kind, values["metric"], texts, values["label_column"]
    return Task(*named, joined, values.get("other"))


StoredTask = Annotated[Task, PlainValidator(_task)]  # its kind's fields lie beside its own
