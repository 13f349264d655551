"""The few keys of `tacl_peft.json` that predicting needs, read without the wait for pydantic."""

from dataclasses import dataclass
from pathlib import Path

from tacl_peft.data.task import Task, task_from_json
from tacl_peft.files import stored_json

MANIFEST = "tacl_peft.json"


@dataclass(frozen=True)
class ExportHeader:
    layout: str
    task: Task
    min_score: float | None  # under which the model abstains
    base_folder: str | None
    rounds_by_batch: bool  # as int8 of format 1 does, which so has to get a row at a time


def read_header(folder: Path) -> ExportHeader:
    with stored_json(folder / MANIFEST) as values:
        threshold, quantised = values.get("threshold"), values.get("quantised", {})
        return ExportHeader(
            str(values["layout"]),
            task_from_json(values["task"]),
            float(threshold["min_score"]) if threshold else None,
            values.get("base_folder"),
            bool(quantised) and not quantised.get("by_token"),
        )
