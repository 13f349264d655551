"""What `result.json` and `comparison.json` hold. Scores are fractions."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Stopped = Literal["budget", "time_limit"]
SELF_TRAINED = "self-trained"
FEWEST_TO_COMPARE = 30  # rows; below about this, a bootstrap's interval is too narrow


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
    """The temperature that divides a model's logits, and the thresholds subtracted after it."""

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

    shipped: float
    curriculum: float  # one that did not run repeats the score of the next simpler candidate
    direct: float
    majority: float  # of the best constant answer
    rows: int
    seeds: int
    constant: list[str]  # those that gave one answer for every row, on some seed
    baselines: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)  # 95%, low and high
    # Before and after the temperature, on the first seed.
    calibration_error: dict[str, list[float]] = field(default_factory=dict)
    out_of_scope: OutOfScope | None = None
    near_copies: int | None = None  # test rows that have one in training
    seen: int = 0  # rows that `rows` does not count, since a grown node has trained on them


@dataclass(frozen=True)
class FinalsSize:
    """The size of finals that were cut to fit a time limit. They take the first rate."""

    seeds: int  # 0 if nothing was fine-tuned
    folds: int | None = None  # the outer folds that were tested
    share: float = 1.0  # of their steps, which only runs of format 1 cut


@dataclass(frozen=True)
class FoldResult:
    """What the search chose without this outer fold's rows, which then tested it."""

    rows: int
    model: str
    pooling: str
    curriculum: list[str]
    rates: dict[str, float]
    shrunk: FinalsSize | None = None


@dataclass(frozen=True)
class Verdict:
    """The curriculum's test score less direct's, with its 95% interval, and the pool's choice."""

    outcome: Literal["better", "worse", "unclear", "direct", "untested"]
    delta: float
    low: float
    high: float
    ship: str


@dataclass(frozen=True)
class CandidateScores:
    pool: float | None  # trained on half of the pool and scored on the other half, both ways
    test: float | None


@dataclass(frozen=True)
class SelfTraining:
    teacher: str  # the candidate that labelled the texts
    texts: int


@dataclass(frozen=True)
class CurvePoint:
    """The held-out score of a head that was fitted to this many rows."""

    rows: int
    score: float
    low: float  # of the draws of those rows
    high: float


@dataclass(frozen=True)
class Growth:
    """A `train --from` run against its parent run, on rows that neither model trained on."""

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
    rates: dict[str, float]  # the finals' learning rates
    folds: list[FoldResult]
    test: Scores | None  # None if there were no rows to test on
    verdict: Verdict
    candidates: dict[str, CandidateScores]  # those that ran, the simplest first
    leaks_removed: int
    cost: Cost
    effort: str = "thorough"
    shrunk: FinalsSize | None = None
    max_length: int | None = None
    cut: int | None = None  # rows of the pool that are longer
    calibration: dict[str, Calibration] = field(default_factory=dict)
    learning_curve: list[CurvePoint] = field(default_factory=list)
    growth: Growth | None = None
    trained_rows: int | None = None  # of the models that the run keeps
    trained_on_test_rows: bool = False  # those models did, and others like them were tested
    self_training: SelfTraining | None = None
    repeats: dict[str, int] = field(default_factory=dict)  # how often MCTS asked again for a path

    def origin(self, candidate: str | None) -> str | None:
        """Name the candidate that this one builds on: its teacher, or else itself."""
        if self.self_training and candidate == SELF_TRAINED:
            return self.self_training.teacher
        return candidate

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


@dataclass(frozen=True)
class Interval:
    """A mean, with its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Cell:
    """One run, in `cells/NAME`."""

    name: str
    target: str
    strategy: str
    settings: dict[str, Any]  # those that the grid varies
    seed: int
    finished: bool
    planned_seconds: float | None  # from a dry run


@dataclass(frozen=True)
class Charge:
    """What a run would cost on an empty store."""

    seconds: float
    train_tokens: float
    store_bytes: float


@dataclass(frozen=True)
class Figures:
    """The results of one strategy on one target, as means over the seeds."""

    models: list[str]  # the bases that the seeds chose
    metric: str
    score: Interval
    gain: Interval  # over direct fine-tuning, with the same settings
    above_published: Interval | None
    accuracy: float | None  # None for regression
    majority: float
    rows: int
    curricula: list[list[str]]  # each seed's
    charge: Charge


@dataclass(frozen=True)
class Line:
    strategy: str
    targets: dict[str, Figures | None]  # None until every seed has finished
    published: dict[str, float]
    mean: Interval | None


@dataclass(frozen=True)
class Standings:
    """Every strategy on every target, under one choice of the settings that vary."""

    settings: dict[str, Any]
    lines: list[Line]
    finished: list[str]  # the targets that every line has, over which the means are taken


@dataclass(frozen=True)
class Comparison:
    format: int
    cells: list[Cell]
    tables: list[Standings]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False, default=str)


def stages_behind(result: Any, candidate: str | None) -> list[TrainedStage]:
    """List the stages that a run's model has trained on. A multi-task run has no `candidate`."""
    origin = result.origin(candidate) if isinstance(result, Result) else candidate
    return list(result.stages) if origin in (None, "curriculum") else []
