"""Rows as the engine takes them: token ids, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Examples:
    ids: np.ndarray  # [tokens]: the rows, end to end
    segments: np.ndarray  # [tokens]: which text of a pair
    lengths: np.ndarray  # [rows]
    labels: np.ndarray  # [rows]: class numbers, or floats for regression

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, rows: np.ndarray) -> Self:
        lengths = self.lengths[rows]
        tokens = np.repeat(self.starts[rows], lengths) + positions_in_rows(lengths)
        return type(self)(self.ids[tokens], self.segments[tokens], lengths, self.labels[rows])

    def paired(self) -> Self:
        """Join every two rows into one, whose `segments` tell them apart."""
        sides = np.repeat(np.arange(len(self)) % 2, self.lengths)
        return type(self)(self.ids, sides, self.lengths.reshape(-1, 2).sum(1), self.labels[::2])

    def apart(self) -> Self:
        """Give the rows that `paired` was given."""
        seconds = np.add.reduceat(self.segments, self.starts)
        lengths = np.stack([self.lengths - seconds, seconds], axis=1).flatten()
        return type(self)(self.ids, 0 * self.segments, lengths, self.labels.repeat(2))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


def positions_in_rows(lengths: np.ndarray) -> np.ndarray:
    """Number each token within its row: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
