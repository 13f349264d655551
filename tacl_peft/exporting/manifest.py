"""`tacl_peft.json`: what an export is, so that it can be used without its run."""

from dataclasses import dataclass
from pathlib import Path

from tacl_peft.outputs import FormatName, Quantised, Threshold
from tacl_peft.runs.draft import Unfinished
from tacl_peft.runs.multitask import MultitaskResult
from tacl_peft.runs.records import StoredTask, read_record
from tacl_peft.runs.result import Arm, Result

MANIFEST = "tacl_peft.json"


@dataclass(frozen=True)
class Manifest:
    layout: FormatName  # the key `format` holds the file's version
    pick: Arm | None  # None for a multi-task run, which has one model
    task: StoredTask
    max_length: int
    result: Result | MultitaskResult | Unfinished
    threshold: Threshold | None = None  # under which the model abstains
    quantised: Quantised | None = None


def is_classifier(model: str) -> bool:
    """Say whether a model is an export of ours that has a head."""
    path = Path(model).expanduser() / MANIFEST
    return path.is_file() and read_record(path, Manifest).layout != "encoder"
