"""From a model's logits to what it says of each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.reading.table import Table
from tacl_peft.data.task import Task, Texts
from tacl_peft.errors import InputError
from tacl_peft.exporting.classifiers import Predictor
from tacl_peft.outputs import Prediction


@dataclass(frozen=True)
class Answers:
    """How much to say for each row."""

    top_k: int | None
    min_score: float | None

    def with_default(self, min_score: float | None) -> Self:
        """Take a model's own threshold, unless the user gave one."""
        return replace(self, min_score=min_score) if self.min_score is None else self

    def check(self, task: Task) -> None:
        if not task.kind.classes and self != Answers(None, None):
            raise InputError(
                f"{task.name} is a regression, which has no probabilities. "
                "Leave out --top-k and --min-score."
            )
        if self.top_k is not None and self.top_k < 1:
            raise InputError(f"--top-k needs a number above 0, found {self.top_k}.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise InputError(f"--min-score needs a number from 0 to 1, found {self.min_score}.")

    def give(self, task: Task, logits: np.ndarray, row: Mapping[str, object]) -> Prediction:
        if (found := task.kind.probabilities(logits[None])) is None:
            return Prediction(task.kind.decide(logits[None]).item(), None, row)
        (shares,) = found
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
    classifier: Predictor, table: Table, texts: Sequence[Texts], answers: Answers
) -> list[Prediction]:
    given = {name: own for name, own in table.columns.items() if name not in table.inner}
    rows = [{name: own[n] for name, own in given.items()} for n in range(len(table))]
    if empty := [number for number, row in enumerate(texts) if not any(row)]:
        log.warning(f"No prediction for {table.place(empty)} of {table.source}: there is no text.")
    return [
        answers.give(classifier.task, logits, row) if any(own) else Prediction(None, None, row)
        for row, own, logits in zip(rows, texts, classifier.logits(texts), strict=True)
    ]
