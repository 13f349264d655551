"""What `result.json` holds. Scores are fractions."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

Arm = Literal["curriculum", "direct"]
Rival = Literal["tfidf", "frozen"]
Stopped = Literal["budget", "time_limit"]


@dataclass(frozen=True)
class TrainedStage:
    tasks: list[str]
    steps: int
    rows: int
    first_row: int | None  # None if the stage is joint
    node: str
    licence: str  # of its tasks' data


@dataclass(frozen=True)
class Calibration:
    """What is folded into a final's head: its logits are divided, and then the cuts subtracted."""

    temperature: float = 1.0
    cuts: list[float] = field(default_factory=list)  # the logit that each of several labels needs


@dataclass(frozen=True)
class OutOfScope:
    """The test rows of the label `other`, and how well the shipped model's score finds them."""

    label: str
    rows: int
    is_class: bool  # else training never saw it, and the scores leave these rows out
    auroc: float | None  # None with no such test row


@dataclass(frozen=True)
class Scores:
    """The scores on the test rows, or on every fold's, as means over the final seeds."""

    curriculum: float
    direct: float
    majority: float  # of the best constant answer
    rows: int
    seeds: int
    constant: list[Arm]  # those that gave one answer for every row, on some seed
    # The first release recorded none of these.
    baselines: dict[Rival, float] = field(default_factory=dict)
    intervals: dict[Arm, list[float]] = field(default_factory=dict)  # 95%, low and high
    # Before and after the temperature, on the first seed.
    calibration_error: dict[Arm, list[float]] = field(default_factory=dict)
    out_of_scope: OutOfScope | None = None
    near_copies: int | None = None  # test rows that have one in training


@dataclass(frozen=True)
class Shrunk:
    """Finals that were cut to fit a time limit. They take the first rate, with no choice."""

    seeds: int
    share: float  # of their steps


@dataclass(frozen=True)
class Fold:
    """What the search chose without this outer fold's rows, which then tested it."""

    rows: int
    model: str
    pooling: str
    curriculum: list[str]
    rates: dict[Arm, float]
    shrunk: Shrunk | None = None


@dataclass(frozen=True)
class Verdict:
    """The curriculum's score less direct's, with its 95% interval."""

    outcome: Literal["better", "worse", "unclear", "direct"]
    delta: float
    low: float
    high: float
    ship: Arm


@dataclass(frozen=True)
class CurvePoint:
    """What a fitted head scores on rows of the pool that it did not see, with so many labels."""

    rows: int
    score: float
    low: float  # of the draws of those rows
    high: float


@dataclass(frozen=True)
class Growth:
    """A run that went on `--from` another, against it, on rows that neither model trained on."""

    rows: int  # that were added
    in_new_classes: int  # of the rows that were compared
    outcome: Literal["better", "worse", "unclear", "too few"]
    old: float | None = None
    new: float | None = None
    low: float | None = None  # of the 95% interval of the new score less the old
    high: float | None = None
    compared: int | None = None  # rows
    on_test_rows: bool = False  # else on added rows, each held out in turn


@dataclass(frozen=True)
class Cost:
    """What the whole run took, over all its commands."""

    seconds: float
    train_seconds: float
    train_tokens: int
    stages_trained: int
    stages_reused: int
    stages_by_rank: list[int]
    rollout_stages: int
    reused_seconds: float  # that the reused nodes and their ancestors once took to train
    reused_tokens: int
    store_bytes: int  # of every node that the run would have put into an empty store
    precision: str
    first_model_seconds: float | None = None  # when there was first a model to export


@dataclass(frozen=True)
class Result:
    format: int
    target: str
    metric: str
    model: str
    pooling: str
    mode: str
    strategy: str | None  # None if the curriculum was given
    trials: int
    stopped: Stopped | None  # what cut the search short
    curriculum: list[str]
    stages: list[TrainedStage]
    unreached: list[str]  # sources that no trial put into the search tree
    skipped: list[str]  # sources of the group `default` that did not load
    rates: dict[Arm, float]  # the finals' learning rates
    folds: list[Fold]
    test: Scores
    verdict: Verdict
    leaks_removed: int
    cost: Cost
    effort: str = "thorough"
    shrunk: Shrunk | None = None
    max_length: int | None = None
    cut: int | None = None  # rows of the pool that are longer
    calibration: dict[Arm, Calibration] = field(default_factory=dict)
    learning_curve: list[CurvePoint] = field(default_factory=list)
    growth: Growth | None = None

    @property
    def final_share(self) -> float | None:
        return self.shrunk.share if self.shrunk else None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)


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
