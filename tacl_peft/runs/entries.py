"""What a journal records. A line holds one of these, under the name of its `event`."""

from dataclasses import dataclass, field
from typing import ClassVar

from tacl_peft.curriculum import Curriculum
from tacl_peft.runs.predictions import Labels
from tacl_peft.runs.reliability import Reliability
from tacl_peft.runs.result import Calibration, Shrunk


@dataclass(frozen=True)
class Entry:
    event: ClassVar[str]
    fold: int | None = field(default=None, kw_only=True)  # the outer one; None for the whole pool


@dataclass(frozen=True)
class Trial(Entry):
    event = "trial"
    stages: Curriculum
    node: str | None  # None at the root
    probe: str
    reward: float | None  # None if training diverged, or the probe has none for it
    noise: float
    constant: bool
    draws: tuple[float, ...] = ()  # the reward on resamples of the rows, if the probe gave any


@dataclass(frozen=True)
class TriedRate(Entry):
    """A learning rate for a node's finals, measured on the pool."""

    event = "rate"
    node: str | None
    rate: float
    score: float | None  # None, as `loss` is, if training diverged
    loss: float | None
    constant: bool


@dataclass(frozen=True)
class Calibrated(Entry):
    """The temperature and thresholds for a node's finals, chosen on the pool."""

    event = "calibration"
    node: str | None
    calibration: Calibration
    share: float | None  # as in `Final`


@dataclass(frozen=True)
class Final(Entry):
    event = "final"
    node: str | None
    seed: int
    predictions: Labels  # for each test row
    confidence: list[float]  # empty for regression
    share: float | None = None  # of its steps, if a time limit shrank it
    reliability: list[Reliability] = field(default_factory=list)  # before and after calibration


@dataclass(frozen=True)
class Sized(Entry):
    """The search has ended under this time limit, and left time for these finals."""

    event = "sized"
    limit: float
    shrunk: Shrunk | None


@dataclass(frozen=True)
class FirstModel(Entry):
    event = "first_model"
    seconds: float


@dataclass(frozen=True)
class Restarted(Entry):
    """The rows were split anew. Of the entries before this one, only the `Work` still counts."""

    event = "restart"


@dataclass(frozen=True)
class EndedEpoch(Entry):
    event = "epoch"
    epoch: int
    scores: dict[str, float]  # by task, on the validation rows


@dataclass(frozen=True)
class Price:
    """What a node took when it was first trained."""

    seconds: float
    tokens: int
    bytes: int


@dataclass(frozen=True)
class Work(Entry):
    """What one process has done since its last such entry."""

    event = "work"
    rank: int
    seconds: float
    train_seconds: float
    train_tokens: int
    trained: list[str]  # nodes
    loaded: list[str]
    rollouts: int
    prices: dict[str, Price]  # of those nodes, and of their ancestors
