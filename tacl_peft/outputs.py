"""The records that commands and probes return, other than a run's result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

FormatName = Literal["merged", "adapter", "encoder", "onnx", "onnx-int8"]
SIMILAR_ROWS = 3  # that `predict --explain` gives


@dataclass(frozen=True)
class Row:
    texts: tuple[str, ...]
    label: str | float | tuple[str, ...]  # a class, a score, or several labels


@dataclass(frozen=True)
class Inspection:
    """The facts about a task's training rows."""

    task: str
    rows: int
    kind: str
    metric: str
    text_columns: list[str]
    label_column: str
    labels: dict[str, int]  # empty for regression
    skipped: int  # rows without a text or a label
    duplicates: int  # rows that repeat an earlier row's texts
    conflicts: int  # those of them that have another label
    model: str
    max_length: int
    cut: int | None  # rows over `max_length`; None if the tokenizer did not load
    sampled: bool  # whether `cut` is estimated from a sample
    fits_language: bool | None
    encoding: str | None = None  # of a text file
    separator: str | None = None


@dataclass(frozen=True)
class Step:
    name: str
    trials: int
    stages: int  # to train: the store lacks them
    seconds: float


@dataclass(frozen=True)
class Plan:
    """The most that a search would do, from its start. Times are estimates."""

    target: str
    model: str
    pooling: str
    strategy: str
    sources: dict[str, int]  # their rows
    skipped: list[str]
    steps: list[Step]
    seconds: float
    final_seconds: float  # of `seconds`, at their full size
    time_limit: float | None
    detectable_gain: float
    effort: str = "thorough"
    grown: list[str] = field(default_factory=list)  # the nodes that it may start from


@dataclass(frozen=True)
class Threshold:
    """A score under which a model abstains, and what that did on some labelled rows."""

    min_score: float
    answered: float  # the share of the rows
    accuracy: float | None  # on those; None if there are none
    rows: int
    out_of_scope: int  # of the rows


@dataclass(frozen=True)
class Quantised:
    """What int8 changed. Each list has the figure before, and then the one after."""

    bytes: list[int]
    milliseconds: list[float]  # for one row
    rows: int = 0  # the run's test rows; a draft or a multi-task run keeps none
    changed: int | None = None  # those of them that get another label; None for regression
    metric: str | None = None
    scores: list[float] = field(default_factory=list)  # none on rows that it `trained_on`
    trained_on: bool = False  # as it is unless the test rows were given
    by_token: bool = False  # whether it rounds each token alone; format 1 rounded a batch as one


@dataclass(frozen=True)
class Export:
    path: Path
    format: str
    task: str
    pick: str | None  # the candidate; None for a multi-task run, which has one model
    difference: float  # the largest, between the reloaded model's logits and the run's
    threshold: Threshold | None = None  # chosen for `min_accuracy`
    quantised: Quantised | None = None
    usage: str = ""  # the card's code, which answers as `predict` does


@dataclass(frozen=True)
class ClassScore:
    label: str
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Similar:
    """A labelled row that the model finds like the one that it was asked about."""

    text: str | tuple[str, ...]  # a pair is a tuple
    label: str | float | tuple[str, ...]
    likeness: float  # a cosine, from -1 to 1


@dataclass(frozen=True)
class Prediction:
    # A number for regression. None with no text, or under `min_score` unless the run has `other`.
    label: str | float | None
    score: float | None  # the best label's probability; None for regression
    row: Mapping[str, object]  # the input, by column
    top: tuple[tuple[str, float], ...] = ()  # the `top_k` likeliest labels, with their scores
    # With several labels a row, these two stand in place of `label` and `score`.
    labels: tuple[str, ...] | None = None  # the likeliest first
    scores: Mapping[str, float] | None = None
    similar: tuple[Similar, ...] = ()  # with `explain`, the most alike first


@dataclass(frozen=True)
class Reviewed:
    """A row whose label may be wrong, or one that is worth a label."""

    line: int  # in the file, or else the row's position; both count from 1
    text: str | tuple[str, ...]  # a pair is a tuple
    label: str | float | tuple[str, ...] | None  # None if it has none yet
    suggested: str | float | tuple[str, ...]
    score: float | None  # the model's confidence in `suggested`; None for regression


def doubt_columns(is_pair: bool) -> list[str]:
    """Name the columns of `review`'s file of doubted rows, which `train --add` reads back."""
    return ["line", *["text", "text_pair"][: 1 + is_pair], "label", "suggested", "score"]


@dataclass(frozen=True)
class Changed:
    """A row to which two models give different answers."""

    line: int
    text: str | tuple[str, ...]
    label: str | float | tuple[str, ...]  # the true one
    old: str | float | tuple[str, ...]
    new: str | float | tuple[str, ...]


@dataclass(frozen=True)
class Against:
    """An older model on the same rows, and the newer one's gain over it."""

    model: str
    score: float
    delta: float
    low: float  # of the gain's paired 95% interval
    high: float
    outcome: Literal["better", "worse", "unclear"]
    changed: int
    classes: list[ClassScore]  # in the order of the newer model's
    rows: list[Changed]


@dataclass(frozen=True)
class Evaluation:
    task: str
    metric: str
    score: float
    majority: float  # of the best constant answer for these rows
    rows: int
    classes: list[ClassScore]  # empty for regression
    confusion: list[list[int]]  # [true class][predicted class], in the order of `classes`
    threshold: Threshold | None = None  # with a `min_score`, or a label for rows out of scope
    auroc: float | None = None  # of the score, in telling those rows from the others
    left_out: int = 0  # rows that the model trained on, which `rows` does not count
    against: Against | None = None


@dataclass(frozen=True)
class StoredNode:
    node: str
    path: Path
    bytes: int
    last_used: datetime
    curriculum: str  # as the run that first trained it named its tasks
    model: str


@dataclass(frozen=True)
class Grown:
    """A node that `grow` has written."""

    name: str  # as a stage
    model: str
    pooling: str
    curriculum: list[str]
    rows: int
    path: Path


@dataclass(frozen=True)
class Validation:
    """A model's results on pool rows that it did not train on. NaN if it diverged."""

    score: float
    loss: float
    calibrated: float  # the loss, at the softmax temperature that makes it least
    constant: bool  # it gave one answer for every row
    score_noise: float = 0.0  # standard errors
    loss_noise: float = 0.0
    calibrated_noise: float = 0.0
    score_draws: tuple[float, ...] = field(default=(), repr=False)  # as in `Estimate`
    loss_draws: tuple[float, ...] = field(default=(), repr=False)
    calibrated_draws: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Estimate:
    """A probe's reward. One that is `constant` cannot win, unless the run is as published."""

    reward: float
    constant: bool = False
    noise: float = 0.0  # the reward's standard error
    # The reward on resamples of the rows. All nodes get the same ones, so that two can be paired.
    draws: tuple[float, ...] = field(default=(), repr=False)
