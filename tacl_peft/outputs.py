"""What the commands return, where that is no run's result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

FormatName = Literal["merged", "adapter", "encoder", "onnx", "onnx-int8"]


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
    trained_on: bool = False  # as the model that ships is, after outer folds


@dataclass(frozen=True)
class Export:
    path: Path
    format: str
    task: str
    pick: Literal["curriculum", "direct"] | None  # None for a multi-task run, which has one model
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
class Prediction:
    # A number for regression. None with no text, or under `min_score` unless the run has `other`.
    label: str | float | None
    score: float | None  # the best label's probability; None for regression
    row: Mapping[str, object]  # the input, by column
    top: tuple[tuple[str, float], ...] = ()  # the `top_k` likeliest labels, with their scores
    # With several labels a row, these two stand in place of `label` and `score`.
    labels: tuple[str, ...] | None = None  # the likeliest first
    scores: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Reviewed:
    """A row whose label may be wrong, or one that is worth a label."""

    line: int  # in the file, or else the row's position; both count from 1
    text: str | tuple[str, ...]  # a pair is a tuple
    label: str | float | tuple[str, ...] | None  # None if it has none yet
    suggested: str | float | tuple[str, ...]
    score: float | None  # the model's confidence in `suggested`; None for regression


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


@dataclass(frozen=True)
class StoredNode:
    node: str
    path: Path
    bytes: int
    last_used: datetime
    curriculum: str  # as the run that first trained it named its tasks
    model: str
