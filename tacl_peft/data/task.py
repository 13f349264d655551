"""A task and its rows."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tacl_peft.data.kinds import Kind, Regression
from tacl_peft.data.metrics import METRICS

Texts = tuple[str, ...]  # one text, or a pair


@dataclass(frozen=True)
class Task:
    name: str
    kind: Kind
    metric: str
    text_columns: tuple[str, ...]
    label_column: str

    def score(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        return METRICS[self.metric](labels, predictions)

    def majority_score(self, known: np.ndarray, labels: np.ndarray) -> float:
        """Score on `labels` the one answer that does best on the `known` labels."""
        best = max(
            self.kind.constants(known), key=lambda c: self.score(known, np.full_like(known, c))
        )
        return self.score(labels, np.full(len(labels), best))


@dataclass(frozen=True, eq=False)
class Rows:
    texts: list[Texts]
    labels: np.ndarray  # as `kind` encodes them
    kind: Kind
    unseen: tuple[str, ...] = ()  # labels that training never saw, numbered after its classes

    @classmethod
    def unlabelled(cls, texts: list[Texts]) -> Self:
        return cls(texts, np.zeros(len(texts)), Regression())

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, numbers: Iterable[int]) -> Self:
        index = np.fromiter(numbers, int)
        return replace(self, texts=[self.texts[n] for n in index], labels=self.labels[index])

    def digest(self) -> str:
        digest = hashlib.sha256(self.labels.tobytes())
        for texts in self.texts:
            digest.update(json.dumps(texts).encode())
        return digest.hexdigest()[:32]
