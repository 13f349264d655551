"""Whether a model's probabilities come true as often as they say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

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
        return cls(*(np.bincount(bins, own, _BINS).round(4).tolist() for own in parts))

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        return cls(*np.sum([[own.claims, own.expected, own.true] for own in parts], 0).tolist())

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between what is said and what is true."""
        return float(np.abs(np.subtract(self.expected, self.true)).sum() / (sum(self.claims) or 1))
