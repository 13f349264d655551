"""`draft.safetensors`: the best model so far, of a run that has no verdict yet.

Its notes say all that it takes to load it, since it is there before the run's other files.
"""

from dataclasses import dataclass
from typing import Any

from tacl_peft.runs.identity import Start
from tacl_peft.runs.records import StoredTask
from tacl_peft.runs.result import TrainedStage


@dataclass(frozen=True)
class Unfinished:
    """What an export of a draft has in place of a result."""

    mode: str
    pooling: str
    stages: list[TrainedStage]
    fine_tuned: bool  # else only its head is fitted


@dataclass(frozen=True)
class Draft:
    task: StoredTask
    start: Start
    settings: dict[str, Any]
    model: Unfinished
    pool: list[str] | None = None  # a hash of each training row
