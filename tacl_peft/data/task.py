"""A task and its rows."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tacl_peft.data.kinds import Kind, Regression
from tacl_peft.data.leaks import first_equal, near_copy_groups, row_key
from tacl_peft.data.metrics import METRICS
from tacl_peft.data.spellings import class_key

Texts = tuple[str, ...]  # one text, or a pair


@dataclass(frozen=True)
class Task:
    name: str
    kind: Kind
    metric: str
    text_columns: tuple[str, ...]
    label_column: str
    joined: tuple[str, ...] = ()  # three or more text columns, in the order that they are read
    other: str | None = None  # the label of rows that are out of scope

    @property
    def is_pair(self) -> bool:
        return len(self.text_columns) == 2

    def texts_of(self, cells: Texts) -> Texts:
        """Give what the model reads of a row's text columns. Over two become lines of one text."""
        if not self.joined:
            return cells
        own = dict(zip(self.text_columns, cells, strict=True))
        return ("\n".join(f"{name}: {own[name]}" for name in self.joined if own[name]),)

    def other_among(self, names: Sequence[str]) -> int | None:
        """Give the place of the out-of-scope label among some classes, if they have it."""
        keys, own = list(map(class_key, names)), class_key(self.other or "")
        return keys.index(own) if self.other and own in keys else None

    def in_scope(self, rows: "Rows") -> np.ndarray:
        """Give the numbers of the rows that a model could get right without abstaining."""
        if (place := self.other_among(rows.unseen)) is None:
            return np.arange(len(rows))
        return np.flatnonzero(rows.labels != len(self.kind.classes) + place)

    def score(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        return METRICS[self.metric](labels, predictions)

    def majority_score(self, known: np.ndarray, labels: np.ndarray) -> float:
        """Score on `labels` the one answer that does best on the `known` labels."""

        def score(constant: float | np.ndarray, truth: np.ndarray) -> float:
            return self.score(truth, np.broadcast_to(constant, (len(truth), *np.shape(constant))))

        return score(max(self.kind.constants(known), key=lambda own: score(own, known)), labels)


@dataclass(frozen=True, eq=False)
class Rows:
    texts: list[Texts]
    labels: np.ndarray  # as `kind` encodes them
    kind: Kind
    unseen: tuple[str, ...] = ()  # labels that training never saw, numbered after its classes
    lines: np.ndarray | None = None  # in their file, or else their positions; both from 1

    @classmethod
    def unlabelled(cls, texts: list[Texts]) -> Self:
        return cls(texts, np.zeros(len(texts)), Regression())

    @property
    def classes(self) -> tuple[str, ...]:
        return (*self.kind.classes, *self.unseen)

    @cached_property
    def duplicates(self) -> np.ndarray:
        """For each row, the number of the first row that has the same texts."""
        return first_equal(list(map(row_key, self.texts)))

    @cached_property
    def near_copies(self) -> np.ndarray:
        """For each row, the number of the first row in its group of near-copies."""
        return near_copy_groups(self.texts)

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, numbers: Iterable[int]) -> Self:
        index = np.fromiter(numbers, int)
        texts, lines = [self.texts[n] for n in index], self.lines
        lines = None if lines is None else lines[index]
        return replace(self, texts=texts, labels=self.labels[index], lines=lines)

    def digest(self) -> str:
        digest = hashlib.sha256(self.labels.tobytes())
        for texts in self.texts:
            digest.update(json.dumps(texts).encode())
        return digest.hexdigest()[:32]
