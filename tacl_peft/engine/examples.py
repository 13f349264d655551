"""Rows as the engine takes them: token ids, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Examples:
    ids: np.ndarray  # [tokens]: the rows, end to end
    segments: np.ndarray  # [tokens]: which text of a pair
    lengths: np.ndarray  # [rows]
    labels: np.ndarray  # [rows]: class numbers or scores; [rows, classes] for several labels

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
        return type(self)(self.ids, 0 * self.segments, lengths, self.labels.repeat(2, axis=0))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put rows end to end. Beside rows with several labels, one label takes a first column."""
        labels = [part.labels for part in parts]
        if any(own.ndim > 1 for own in labels):
            labels = in_columns(labels)
        columns = zip(*((part.ids, part.segments, part.lengths) for part in parts), strict=True)
        return cls(*map(np.concatenate, [*columns, labels]))


def in_columns(labels: Sequence[np.ndarray], width: int = 1) -> list[np.ndarray]:
    """Give each array as [rows, columns], padded to the widest, and to `width` at least."""
    tables = [own[:, None] if own.ndim == 1 else own for own in labels]
    width = max(width, *(own.shape[1] for own in tables))
    return [np.pad(own, [(0, 0), (0, width - own.shape[1])]) for own in tables]


def positions_in_rows(lengths: np.ndarray) -> np.ndarray:
    """Number each token within its row: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
