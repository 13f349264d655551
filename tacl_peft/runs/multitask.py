"""What a multi-task run's `result.json` holds. Scores are fractions."""

import json
from dataclasses import asdict, dataclass

from tacl_peft.runs.result import Cost, TrainedStage


@dataclass(frozen=True)
class TaskDetails:
    metric: str
    majority: float
    train_rows: int
    validation_rows: int
    test_rows: int
    licence: str


@dataclass(frozen=True)
class EpochScores:
    """An epoch's scores on the validation rows."""

    score: float
    tasks: dict[str, float]


@dataclass(frozen=True)
class Conflict:
    tasks: list[str]  # two
    share: float  # of `steps`, on which their gradients had a negative dot product
    steps: int  # on which the two were compared


@dataclass(frozen=True)
class MultitaskResult:
    format: int
    variant: str
    sampler: str
    model: str
    pooling: str
    mode: str
    curriculum: list[str]
    stages: list[TrainedStage]
    score: float  # the mean of `tasks`
    low: float  # of its 95% interval, over the test rows
    high: float
    tasks: dict[str, float]  # on the test rows
    details: dict[str, TaskDetails]
    best_epoch: int  # the one that was kept and tested, from 1
    epochs: list[EpochScores]
    conflicts: list[Conflict]
    leaks_removed: int
    cost: Cost

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)
