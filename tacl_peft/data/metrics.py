"""The metrics. A constant predictor gets a number, never NaN.

They are written out, and tested against scikit-learn, since one verdict calls them over ten
thousand times and that library checks its input on each call.
"""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from tacl_peft.errors import InputError, suggest

Metric = Callable[[np.ndarray, np.ndarray], float]  # of labels and predictions


def _counts(labels: np.ndarray, predictions: np.ndarray) -> list[np.ndarray]:
    """Count, for each class, the rows that are right, that have it, and that were given it."""
    if labels.ndim > 1:
        predictions = widened(predictions, labels)
        return [own.sum(0, dtype=float) for own in (labels & predictions, labels, predictions)]
    classes = max(labels.max(), predictions.max(), 1) + 1
    parts = labels[labels == predictions], labels, predictions
    return [np.bincount(part, minlength=classes).astype(float) for part in parts]


def widened(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """With several labels a row, add empty columns for those that training never saw."""
    if labels.ndim == 1 or not (unseen := labels.shape[1] - predictions.shape[1]):
        return predictions
    return np.pad(predictions, [(0, 0), (0, unseen)])


def differ(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Say for each row whether it is wrong. With several labels, one wrong is enough."""
    wrong = labels != widened(predictions, labels)
    return wrong.any(1) if wrong.ndim > 1 else wrong


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else 0.0


def accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    return float(np.mean(~differ(labels, predictions)))


def f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Give the F1 of the second class."""
    right, true, predicted = _counts(labels, predictions)
    return _ratio(2 * right[1], true[1] + predicted[1])


def macro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Average F1 over the classes that `labels` have, so that two models share one divisor."""
    right, true, predicted = _counts(labels, predictions)
    seen = true > 0
    return float(np.mean(2 * right[seen] / (true + predicted)[seen])) if seen.any() else 0.0


def micro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    right, true, predicted = _counts(labels, predictions)
    return _ratio(2 * right.sum(), true.sum() + predicted.sum())


def matthews(labels: np.ndarray, predictions: np.ndarray) -> float:
    right, true, predicted = _counts(labels, predictions)
    rows = len(labels)
    spread = (rows**2 - true @ true) * (rows**2 - predicted @ predicted)
    return _ratio(right.sum() * rows - true @ predicted, spread**0.5)


def pearson(labels: np.ndarray, predictions: np.ndarray) -> float:
    if is_constant(labels) or is_constant(predictions):
        return 0.0
    return float(np.corrcoef(labels, predictions)[0, 1])


METRICS: Mapping[str, Metric] = MappingProxyType(
    {metric.__name__: metric for metric in (accuracy, f1, macro_f1, micro_f1, matthews, pearson)}
)


def choose_metric(task: str, chosen: str | None, fitting: Sequence[str]) -> str:
    """Check the metric that was asked for, or else take the first that fits the task."""
    if chosen and chosen not in fitting:
        cause = f"does not fit {task}" if chosen in METRICS else "is unknown"
        raise InputError(f"The metric {chosen!r} {cause}. {suggest(chosen, fitting)}")
    return chosen or fitting[0]


def is_constant(values: np.ndarray) -> bool:
    return bool(np.all(values.min(0) == values.max(0)))
