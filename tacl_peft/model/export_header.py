"""The few keys of `tacl_peft.json` that predicting needs, read without the wait for pydantic."""

import json
from dataclasses import dataclass
from pathlib import Path

from tacl_peft.data.task import Task, task_from_json
from tacl_peft.errors import InputError, first_line
from tacl_peft.files import check_format

MANIFEST = "tacl_peft.json"


@dataclass(frozen=True)
class ExportHeader:
    layout: str
    task: Task
    min_score: float | None  # under which the model abstains
    base_folder: str | None
    rounds_by_batch: bool  # as int8 of format 1 does, which so has to get a row at a time


def read_header(folder: Path) -> ExportHeader:
    path = folder / MANIFEST
    try:
        values = json.loads(path.read_bytes())
        check_format(values["format"], path)
        threshold, quantised = values.get("threshold"), values.get("quantised")
        return ExportHeader(
            str(values["layout"]),
            task_from_json(values["task"]),
            float(threshold["min_score"]) if threshold else None,
            values.get("base_folder"),
            bool(quantised) and "by_token" not in quantised,
        )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error
