"""A model that a Python program loads once, and then calls."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tacl_peft.data.kinds import Label
from tacl_peft.data.reading.in_memory import table_of
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.data.task import Texts
from tacl_peft.errors import InputError

if TYPE_CHECKING:  # so that `import tacl_peft` loads no torch
    from tacl_peft.exporting.classifiers import Predictor
    from tacl_peft.inference.answers import Answers


class Model:
    """What `load` gives.

    `texts` is a string, a list, an array, a Series, pairs or a DataFrame. A string is one row.
    """

    def __init__(self, predictor: "Predictor", answers: "Answers") -> None:
        self._predictor, self._answers, self._task = predictor, answers, predictor.task

    @property
    def classes(self) -> list[str]:
        """The columns of `predict_proba`. A regression has none."""
        return list(self._task.kind.classes)

    def predict(self, texts: Any) -> list[Label | None]:
        """Give each row's class, score or tuple of labels. None if it is empty, or abstains."""
        rows = self._rows(texts)
        said = (self._answers.give(self._task, own, {}) for own in self._predictor.logits(rows))
        return [
            (own.labels if self._task.kind.several else own.label) if any(row) else None
            for row, own in zip(rows, said, strict=True)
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
