"""A run's test rows, its models' predictions, and how often their probabilities came true."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import Self

import numpy as np

from tacl_peft.data.metrics import Replies

_BINS = 10


@dataclass(frozen=True)
class Reliability:
    """Sums for each tenth of the range of probabilities, so that those of folds can be added."""

    claims: list[float]
    expected: list[float]  # of them to come true
    true: list[float]

    @classmethod
    def of(cls, probabilities: np.ndarray, came_true: np.ndarray) -> Self:
        bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
        parts = np.ones(len(bins)), probabilities, came_true
        return cls(*(np.bincount(bins, part, _BINS).round(4).tolist() for part in parts))

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        return cls(*np.sum([astuple(part) for part in parts], 0).tolist())

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between what is said and what is true."""
        return float(np.abs(np.subtract(self.expected, self.true)).sum() / (sum(self.claims) or 1))


Labels = list[int] | list[float] | list[list[int]]  # of rows: classes, scores, or 0 and 1 by class


@dataclass(frozen=True)
class TestedRows:
    classes: list[str]  # the task's, then any that only the test rows have; none for regression
    texts: list[list[str]]
    labels: Labels
    predictions: dict[str, list[Labels]]  # by candidate, for each seed
    confidence: dict[str, list[float]]  # the first seed's probability for its answer
    # The first seed's, before and after the temperature.
    reliability: dict[str, list[Reliability]] = field(default_factory=dict)
    other: int | None = None  # the class of the rows that are out of scope
    other_is_class: bool = False  # else no model can give it, but by abstaining
    pool: list[str] | None = None  # a hash of each training row, if the run keeps them

    def scored(self) -> np.ndarray:
        """Give the numbers of the rows that a model could get right with no threshold."""
        if self.other is None or self.other_is_class:
            return np.arange(len(self.labels))
        return np.flatnonzero(np.array(self.labels) != self.other)

    def to_score(self) -> tuple[list[list[str]], np.ndarray, dict[str, np.ndarray]]:
        """Give those rows' texts, their labels, and each model's predictions for each seed."""
        rows = self.scored()
        predicted = {name: np.array(seeds)[:, rows] for name, seeds in self.predictions.items()}
        return [self.texts[row] for row in rows], np.array(self.labels)[rows], predicted

    def replies(self, candidate: str) -> Replies:
        """Give the first seed's answers, where a row has one class."""
        predicted, scores = self.predictions[candidate][0], self.confidence[candidate]
        return Replies(np.array(self.labels), np.array(predicted), np.array(scores), self.other)


@dataclass(frozen=True)
class TestedTasks:
    """A multi-task run's test labels and predictions, by task."""

    labels: dict[str, Labels]
    predictions: dict[str, Labels]
    pools: dict[str, list[str]] = field(default_factory=dict)  # as `TestedRows.pool`
