"""What the commands return, where that is no run's result."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

FormatName = Literal["merged", "adapter", "encoder"]


@dataclass(frozen=True)
class Row:
    texts: tuple[str, ...]
    label: str | float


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
class Export:
    path: Path
    format: str
    task: str
    pick: Literal["curriculum", "direct"] | None  # None for a multi-task run, which has one model
    difference: float  # the largest, between the reloaded model's logits and the run's


@dataclass(frozen=True)
class ClassScore:
    label: str
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Prediction:
    label: str | float | None  # a number for regression; None with no text, or under `min_score`
    score: float | None  # the best label's probability; None for regression
    row: Mapping[str, object]  # the input, by column
    top: tuple[tuple[str, float], ...] = ()  # the `top_k` likeliest labels, with their scores


@dataclass(frozen=True)
class Evaluation:
    task: str
    metric: str
    score: float
    majority: float  # of the best constant answer for these rows
    rows: int
    classes: list[ClassScore]  # empty for regression
    confusion: list[list[int]]  # [true class][predicted class], in the order of `classes`


@dataclass(frozen=True)
class StoredNode:
    node: str
    path: Path
    bytes: int
    last_used: datetime
    curriculum: str  # as the run that first trained it named its tasks
    model: str
