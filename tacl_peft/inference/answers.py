"""From a model's logits to what it says of each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError
from tacl_peft.exporting.classifiers import Classifier, Unmerged
from tacl_peft.outputs import Prediction


@dataclass(frozen=True)
class Answers:
    """How much to say for each row."""

    top_k: int | None
    min_score: float | None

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
            return Prediction(task.kind.decode(task.kind.decide(logits[None]))[0], None, row)
        (shares,) = found
        order = np.argsort(-shares, kind="stable")[: self.top_k or 1]
        top = tuple((task.kind.classes[number], float(shares[number])) for number in order)
        label, score = top[0]
        is_sure = score >= (self.min_score or 0)
        return Prediction(label if is_sure else None, score, row, top if self.top_k else ())


def predict_table(
    classifier: Classifier | Unmerged, table: Table, columns: Sequence[str], answers: Answers
) -> list[Prediction]:
    rows = [{name: own[n] for name, own in table.columns.items()} for n in range(len(table))]
    texts = [tuple(text_of(row.get(name)) for name in columns) for row in rows]
    if empty := [number for number, row in enumerate(texts) if not all(row)]:
        log.warning(f"No prediction for {table.place(empty)} of {table.source}: a text is missing.")
    return [
        answers.give(classifier.task, logits, row) if all(own) else Prediction(None, None, row)
        for row, own, logits in zip(rows, texts, classifier.logits(texts), strict=True)
    ]
