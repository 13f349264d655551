"""A loaded model, and how its logits become predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.kinds import Label
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.data.reading.table import Table, table_of
from tacl_peft.data.task import Task, Texts
from tacl_peft.errors import InputError
from tacl_peft.outputs import Prediction


class Predictor(Protocol):
    @property
    def task(self) -> Task: ...

    def logits(self, texts: Sequence[Texts]) -> np.ndarray:
        """Give [rows, outputs]."""

    def count_cut(self, texts: Sequence[Texts]) -> int:
        """Count the rows that are longer than the model reads."""


@dataclass(frozen=True)
class AnswerOptions:
    """How many labels to give for each row, and the score under which to abstain."""

    top_k: int | None
    min_score: float | None

    def with_default(self, min_score: float | None) -> Self:
        """Take a model's own threshold, unless the user gave one."""
        return replace(self, min_score=min_score) if self.min_score is None else self

    def check(self, task: Task) -> None:
        if not task.kind.classes and self != AnswerOptions(None, None):
            raise InputError(
                f"{task.name} is a regression, which has no probabilities. "
                "Leave out --top-k and --min-score."
            )
        if self.top_k is not None and self.top_k < 1:
            raise InputError(f"--top-k needs a number above 0, found {self.top_k}.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise InputError(f"--min-score needs a number from 0 to 1, found {self.min_score}.")

    def give(self, task: Task, logits: np.ndarray, row: Mapping[str, object]) -> Prediction:
        """Turn one row's logits into its prediction."""
        if (probabilities := task.kind.probabilities(logits[None])) is None:
            return Prediction(task.kind.decide(logits[None]).item(), None, row)
        (shares,) = probabilities
        order = np.argsort(-shares, kind="stable")
        best = tuple((task.kind.classes[n], float(shares[n])) for n in order[: self.top_k or 1])
        top = best if self.top_k else ()
        if task.kind.several:
            (given,) = self.labels_given(task, logits[None])
            labels = tuple(task.kind.classes[number] for number in order if given[number])
            scores = dict(zip(task.kind.classes, shares.tolist(), strict=True))
            return Prediction(None, None, row, top, labels, scores)
        label, score = best[0]
        return Prediction(label if score >= (self.min_score or 0) else task.other, score, row, top)

    def labels_given(self, task: Task, logits: np.ndarray) -> np.ndarray:
        """Decide which of several labels each row gets. A `min_score` stands in place of 0.5."""
        shares = task.kind.probabilities(logits)
        if self.min_score is None or shares is None:
            return task.kind.decide(logits)
        return (shares >= self.min_score).astype(np.int8)


def predict_table(
    task: Task, table: Table, texts: Sequence[Texts], logits: np.ndarray, answers: AnswerOptions
) -> list[Prediction]:
    if empty := [number for number, row in enumerate(texts) if not any(row)]:
        log.warning(f"No prediction for {table.place(empty)} of {table.source}: there is no text.")
    return [
        answers.give(task, row_logits, row) if any(row_texts) else Prediction(None, None, row)
        for row, row_texts, row_logits in zip(table.records(), texts, logits, strict=True)
    ]


class Model:
    """A model in memory, from `load`.

    `texts` is a string, a list, an array, a Series, pairs or a DataFrame. A string is one row.
    """

    def __init__(self, predictor: Predictor, answers: AnswerOptions) -> None:
        self._predictor, self._answers, self._task = predictor, answers, predictor.task

    @property
    def classes(self) -> list[str]:
        """The columns of `predict_proba`. A regression has none."""
        return list(self._task.kind.classes)

    def predict(self, texts: Any) -> list[Label | None]:
        """Give each row's class, score or tuple of labels. None if it is empty, or abstains."""
        rows = self._rows(texts)
        answers = (self._answers.give(self._task, x, {}) for x in self._predictor.logits(rows))
        return [
            (answer.labels if self._task.kind.several else answer.label) if any(row) else None
            for row, answer in zip(rows, answers, strict=True)
        ]

    def predict_proba(self, texts: Any) -> np.ndarray:
        """Give the probabilities, [rows, classes]."""
        if not self.classes:
            raise InputError(
                f"{self._task.name} is a regression, with no probabilities. Use predict."
            )
        logits = self._predictor.logits(self._rows(texts))
        return np.asarray(self._task.kind.probabilities(logits.astype(float)))

    def _rows(self, texts: Any) -> list[Texts]:
        task, table = self._task, table_of(texts, self._task.text_columns)
        columns = texts_for(task, table, (), task.label_column)
        return list(map(task.texts_of, table.texts(columns)))
