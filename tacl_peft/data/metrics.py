"""Metrics, and confidence thresholds below which a classifier abstains.

A constant predictor scores a number, never NaN. The metrics are written in numpy and tested
against scikit-learn, which validates its input on every call: one verdict makes over 10,000.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from tacl_peft.errors import InputError, suggest
from tacl_peft.outputs import Threshold

Metric = Callable[[np.ndarray, np.ndarray], float]  # (labels, predictions) -> score
_CONFIDENCE = 0.95  # that a chosen threshold reaches the requested accuracy


def _counts(labels: np.ndarray, predictions: np.ndarray) -> list[np.ndarray]:
    """Count the true positives, the true rows and the predicted rows of each class."""
    if labels.ndim > 1:
        predictions = widened(predictions, labels)
        return [part.sum(0, dtype=float) for part in (labels & predictions, labels, predictions)]
    classes = max(labels.max(), predictions.max(), 1) + 1
    parts = labels[labels == predictions], labels, predictions
    return [np.bincount(part, minlength=classes).astype(float) for part in parts]


def widened(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Pad multilabel predictions with zero columns for labels that training never saw."""
    if labels.ndim == 1 or not (unseen := labels.shape[1] - predictions.shape[1]):
        return predictions
    return np.pad(predictions, [(0, 0), (0, unseen)])


def differ(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Flag the wrong rows. A multilabel row is wrong if any of its labels is."""
    wrong = labels != widened(predictions, labels)
    return wrong.any(1) if wrong.ndim > 1 else wrong


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else 0.0


def accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    return float(np.mean(~differ(labels, predictions)))


def f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Binary F1, with class 1 as the positive class."""
    right, true, predicted = _counts(labels, predictions)
    return _ratio(2 * right[1], true[1] + predicted[1])


def macro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Average F1 over the classes in `labels` only, so that all models share one divisor."""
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
    """Validate the `chosen` metric, or default to the first of those `fitting` the task."""
    if chosen and chosen not in fitting:
        cause = f"does not fit {task}" if chosen in METRICS else "is unknown"
        raise InputError(f"The metric {chosen!r} {cause}. {suggest(chosen, fitting)}")
    return chosen or fitting[0]


def is_constant(values: np.ndarray) -> bool:
    return bool(np.all(values.min(0) == values.max(0)))


@dataclass(frozen=True, eq=False)
class Replies:
    """A classifier's predictions and confidences on labelled rows, for choosing a threshold."""

    labels: np.ndarray
    predictions: np.ndarray
    scores: np.ndarray  # each prediction's probability
    other: int | None = None  # the class of the rows that are out of scope

    @property
    def out_of_scope(self) -> np.ndarray:
        return self.labels == self.other

    def answered(self, min_score: float) -> np.ndarray:
        """Flag the rows that get an answer. Predicting the class `other` counts as abstaining."""
        return (self.scores >= min_score) & (self.predictions != self.other)

    def at(self, min_score: float) -> Threshold:
        """Measure coverage and accuracy when predictions under `min_score` are withheld."""
        answered = self.answered(min_score)
        right = (self.labels == self.predictions)[answered]
        accuracy = float(right.mean()) if len(right) else None
        rows, outside = len(self.labels), int(self.out_of_scope.sum())
        return Threshold(float(min_score), float(answered.mean()), accuracy, rows, outside)

    def auroc(self) -> float | None:
        """Return the AUROC of confidence as a detector of in-scope rows, if both kinds occur."""
        from sklearn.metrics import roc_auc_score

        if self.out_of_scope.all() or not self.out_of_scope.any():
            return None
        confidence = np.where(self.predictions == self.other, -self.scores, self.scores)
        return float(roc_auc_score(~self.out_of_scope, confidence))

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all thresholds, highest first, with the counts of answered and correct rows."""
        answered = self.answered(0)
        negated, ranks = np.unique(-self.scores[answered], return_inverse=True)
        right = np.bincount(ranks, (self.labels == self.predictions)[answered])
        return -negated, np.bincount(ranks).cumsum(), right.cumsum()

    def reaching(self, accuracy: float) -> Threshold:
        """Find the lowest threshold whose Clopper-Pearson lower bound reaches `accuracy`."""
        from scipy.stats import beta

        cuts, answered, right = self.curve()
        bounds = np.nan_to_num(beta.ppf(1 - _CONFIDENCE, right, answered - right + 1))
        if not (bounds >= accuracy).any():
            best = np.floor(100 * bounds.max(initial=0)) / 100
            raise InputError(
                f"No threshold reaches an accuracy of {accuracy:g} on the {len(self.labels):,} "
                f"test rows, with a margin for their number. The most is {best:g}. "
                "Ask for that or less, or train and test on more rows."
            )
        last = np.flatnonzero(bounds >= accuracy)[-1]
        return self.at(0 if last == len(cuts) - 1 else _round_between(cuts[last + 1], cuts[last]))


def _round_between(low: float, high: float) -> float:
    """Return a round number between two scores, so that float error moves no row across it."""
    return round((low + high) / 2, 1 - int(np.floor(np.log10(high - low))))
