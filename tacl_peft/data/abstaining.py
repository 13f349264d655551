"""What a classifier gains by leaving its least sure rows unanswered."""

from dataclasses import dataclass

import numpy as np

from tacl_peft.errors import InputError
from tacl_peft.outputs import Threshold

_CERTAINTY = 0.95  # that the accuracy at a chosen threshold is no lower than was asked for


@dataclass(frozen=True, eq=False)
class Replies:
    """A model's answers for some labelled rows."""

    labels: np.ndarray
    predictions: np.ndarray
    scores: np.ndarray  # each prediction's probability
    other: int | None = None  # the class of the rows that are out of scope

    @property
    def out_of_scope(self) -> np.ndarray:
        return self.labels == self.other

    def answered(self, min_score: float) -> np.ndarray:
        """Say which rows get an answer. To name the class `other` is to abstain."""
        return (self.scores >= min_score) & (self.predictions != self.other)

    def at(self, min_score: float) -> Threshold:
        answered = self.answered(min_score)
        right = (self.labels == self.predictions)[answered]
        accuracy = float(right.mean()) if len(right) else None
        rows, outside = len(self.labels), int(self.out_of_scope.sum())
        return Threshold(float(min_score), float(answered.mean()), accuracy, rows, outside)

    def auroc(self) -> float | None:
        """Give the chance that a row in scope looks surer than one that is not."""
        from sklearn.metrics import roc_auc_score

        if self.out_of_scope.all() or not self.out_of_scope.any():
            return None
        sureness = np.where(self.predictions == self.other, -self.scores, self.scores)
        return float(roc_auc_score(~self.out_of_scope, sureness))

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each score as a threshold, highest first, with the rows answered and those right."""
        able = self.answered(0)
        cuts, places = np.unique(-self.scores[able], return_inverse=True)
        right = np.bincount(places, (self.labels == self.predictions)[able])
        return -cuts, np.bincount(places).cumsum(), right.cumsum()

    def reaching(self, accuracy: float) -> Threshold:
        """Choose the lowest threshold that is so accurate, by Clopper and Pearson's bound."""
        from scipy.stats import beta

        cuts, answered, right = self.curve()
        bounds = np.nan_to_num(beta.ppf(1 - _CERTAINTY, right, answered - right + 1))
        if not (bounds >= accuracy).any():
            best = np.floor(100 * bounds.max(initial=0)) / 100
            raise InputError(
                f"No threshold reaches an accuracy of {accuracy:g} on the {len(self.labels):,} "
                f"test rows, with a margin for their number. The most is {best:g}. "
                "Ask for that or less, or train and test on more rows."
            )
        last = np.flatnonzero(bounds >= accuracy)[-1]
        return self.at(0 if last == len(cuts) - 1 else _between(cuts[last + 1], cuts[last]))


def _between(low: float, high: float) -> float:
    """Give a short number between two scores, so that float error moves no row across it."""
    return round((low + high) / 2, 1 - int(np.floor(np.log10(high - low))))
