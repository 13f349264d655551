"""`Task`, which describes a learning problem, and `Rows`, which holds its examples."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from tacl_peft.data.kinds import (
    Classification,
    Kind,
    Label,
    Levels,
    Multilabel,
    Regression,
    with_classes,
)
from tacl_peft.data.leaks import first_equal, near_copy_groups, row_key
from tacl_peft.data.metrics import METRICS
from tacl_peft.data.spellings import class_key
from tacl_peft.errors import InputError, suggest

Texts = tuple[str, ...]  # one text, or a pair


def as_shown(texts: Texts) -> str | Texts:
    """Give a row's one text by itself, and a pair as it is."""
    return texts if len(texts) > 1 else texts[0]


@dataclass(frozen=True)
class Task:
    name: str
    kind: Kind
    metric: str
    text_columns: tuple[str, ...]
    label_column: str
    joined: tuple[str, ...] = ()  # with three or more text columns, the order to join them in
    other: str | None = None  # the label of rows that are out of scope

    @property
    def is_pair(self) -> bool:
        return len(self.text_columns) == 2

    def texts_of(self, cells: Texts) -> Texts:
        """Return the model's input for a row. Three or more columns are joined into one text."""
        if not self.joined:
            return cells
        by_name = dict(zip(self.text_columns, cells, strict=True))
        return ("\n".join(f"{name}: {by_name[name]}" for name in self.joined if by_name[name]),)

    def other_among(self, names: Sequence[str]) -> int | None:
        """Return the index of the out-of-scope label in `names`, or None if it is absent."""
        keys, other_key = list(map(class_key, names)), class_key(self.other or "")
        return keys.index(other_key) if self.other and other_key in keys else None

    def in_scope(self, rows: "Rows") -> np.ndarray:
        """Return the indices of the rows that a model can get right without abstaining."""
        if (index := self.other_among(rows.unseen)) is None:
            return np.arange(len(rows))
        return np.flatnonzero(rows.labels != len(self.kind.classes) + index)

    def score(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        return METRICS[self.metric](labels, predictions)

    def majority_score(self, known: np.ndarray, labels: np.ndarray) -> float:
        """Score on `labels` the constant prediction that does best on the `known` labels."""

        def score(constant: float | np.ndarray, truth: np.ndarray) -> float:
            return self.score(truth, np.broadcast_to(constant, (len(truth), *np.shape(constant))))

        best = max(self.kind.constants(known), key=lambda constant: score(constant, known))
        return score(best, labels)


@dataclass(frozen=True)
class LabelledRow:
    """One row with its label by name, so that it holds under any numbering of the classes."""

    texts: Texts
    label: Label
    line: int  # in the file that it came from
    is_added: bool = False  # or corrected, by `train --add`


@dataclass(frozen=True, eq=False)
class Rows:
    texts: list[Texts]
    labels: np.ndarray  # encoded by `kind`
    kind: Kind
    unseen: tuple[str, ...] = ()  # labels that training never saw, numbered after its classes
    lines: np.ndarray | None = None  # 1-based line numbers in the file, or else row positions
    seen: frozenset[Texts] = frozenset()  # by a grown node; or the labels' names, as rows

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

    @cached_property
    def may_score(self) -> np.ndarray:
        """For each row, whether a score may count it. One that is `seen` only serves to train."""
        return np.array([texts not in self.seen for texts in self.texts], bool)

    @property
    def are_all_seen(self) -> bool:
        """Whether no row may score, as when the labels' names are all the rows that there are."""
        return not self.may_score.any()

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, numbers: Iterable[int]) -> Self:
        index = np.fromiter(numbers, int)
        texts, lines = [self.texts[n] for n in index], self.lines
        lines = None if lines is None else lines[index]
        return replace(self, texts=texts, labels=self.labels[index], lines=lines)

    def first(self, count: int) -> Self:
        """Take the first rows, or all if there are fewer. A pool's are a stratified draw."""
        return self.take(range(min(len(self), count)))

    def decoded(self) -> list[LabelledRow]:
        labels = with_classes(self.kind, self.classes).decode(self.labels)
        return list(map(LabelledRow, self.texts, labels, np.asarray(self.lines).tolist()))

    def digest(self) -> str:
        digest = hashlib.sha256(self.labels.tobytes())
        for texts in self.texts:
            digest.update(json.dumps(texts).encode())
        return digest.hexdigest()[:32]


def task_from_json(values: dict[str, Any]) -> Task:
    """Read a task as a run or an export stores it."""
    kind: Kind = Levels(tuple(values["levels"])) if values["levels"] else Regression()
    for of_classes in Classification, Multilabel:
        if values["kind"] == of_classes.name:
            kind = of_classes(tuple(values["classes"]))
    texts, joined = tuple(values["text_columns"]), tuple(values.get("joined", ()))
    named = values["name"], kind, values["metric"], texts, values["label_column"]
    return Task(*named, joined, values.get("other"))


def choose_task(path: Path, tasks: Sequence[Task], name: str | None) -> int:
    """Give a task's number, among those of the run or export at `path`."""
    names = [task.name for task in tasks]
    if name is None and len(names) > 1:
        raise InputError(f"{path} has several tasks: {', '.join(names)}. Choose one with --task.")
    if name is not None and name not in names:
        raise InputError(f"{path} has no task {name!r}. {suggest(name, names)}")
    return 0 if name is None else names.index(name)
