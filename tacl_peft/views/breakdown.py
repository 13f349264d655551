"""A classifier's answers, class by class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tacl_peft.data.metrics import widened
from tacl_peft.outputs import ClassScore


@dataclass(frozen=True)
class MixUp:
    label: str
    predicted: str
    rows: int


def break_down(
    names: Sequence[str], labels: np.ndarray, predictions: np.ndarray
) -> tuple[list[ClassScore], list[list[int]]]:
    """Give each class's scores, and the confusion matrix. With no `names`, both are empty.

    With several labels a row there is no matrix.
    """
    if not names:
        return [], []
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    numbers, predictions = np.arange(len(names)), widened(predictions, labels)
    found = precision_recall_fscore_support(labels, predictions, labels=numbers, zero_division=0)
    scores = [
        ClassScore(name, float(precision), float(recall), float(f1), int(rows))
        for name, precision, recall, f1, rows in zip(names, *found, strict=True)
    ]
    if labels.ndim > 1:
        return scores, []
    return scores, confusion_matrix(labels, predictions, labels=numbers).tolist()


def mix_ups(classes: Sequence[ClassScore], confusion: Sequence[Sequence[int]]) -> list[MixUp]:
    """List the confusions, the commonest first. With many classes they beat the matrix."""
    found = [
        MixUp(classes[true].label, classes[predicted].label, rows)
        for true, line in enumerate(confusion)
        for predicted, rows in enumerate(line)
        if rows and true != predicted
    ]
    return sorted(found, key=lambda own: -own.rows)
