"""Which test rows belong together, so that a bootstrap has to draw them as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tacl_peft.data.splits import split_groups
from tacl_peft.data.task import Rows


@dataclass(frozen=True, eq=False)
class Clusters:
    """A fold's rows share the luck of its fit and its choices, and near-copies all of it."""

    folds: list[np.ndarray]  # each one's rows
    repeats: list[np.ndarray]  # for each row of each fold, the number of its group there

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]], fold_sizes: Sequence[int]) -> Self:
        """Group rows that lie fold after fold. With no `fold_sizes` they are one fold."""
        folds = np.split(np.arange(len(texts)), np.cumsum(fold_sizes, dtype=int)[:-1])
        groups = (split_groups(Rows.unlabelled([tuple(texts[n]) for n in rows])) for rows in folds)
        return cls(folds, [np.unique(leaders, return_inverse=True)[1] for leaders in groups])

    @property
    def are_single_rows(self) -> bool:
        return len(self.folds) == 1 and self.repeats[0].max() + 1 == len(self.folds[0])

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """Draw folds, and then texts within each."""
        # All of so few folds would understate their spread; one less does not (Rao and Wu 1988).
        parts = []
        for fold in random.integers(len(self.folds), size=max(1, len(self.folds) - 1)):
            texts = self.repeats[fold].max() + 1
            times = np.bincount(random.integers(texts, size=texts), minlength=texts)
            parts.append(np.repeat(self.folds[fold], times[self.repeats[fold]]))
        return np.concatenate(parts)
