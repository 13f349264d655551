"""Which labels a model doubts, and which texts it would learn most from."""

import numpy as np

from tacl_peft.data.kinds import Kind
from tacl_peft.engine.job import Weights
from tacl_peft.errors import TaclError
from tacl_peft.training.calibration import calibrated, fit_calibration, row_losses
from tacl_peft.training.tuner import Tuner, splits_of

_FOLDS = 4
_CANDIDATES = 4  # times the rows that are wanted


def unseen_logits(tuner: Tuner, start: Weights, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the rows that can be held out, and their logits when they were."""
    task, splits = tuner.task, splits_of(tuner.pool, _FOLDS, tuner.settings.seed)
    rows = np.concatenate([split.held for split in splits])
    (tuned,) = tuner.held_logits([(own, [start]) for own in splits], [tuner.final_tuning(rate)])
    if not np.isfinite(tuned).all():
        raise TaclError("Training diverged without some of the rows, so there is no review.")
    frozen, labels = np.concatenate(tuner.frozen_logits(start, splits)), tuner.pool.labels[rows]
    # Fine-tuning also learns the wrong labels of similar rows, which a fitted head is slower to do.
    both = [own / fit_calibration(task, own, labels).temperature for own in (tuned, frozen)]
    mean = np.mean(both, axis=0)
    return rows, calibrated(mean, fit_calibration(task, mean, labels))


def most_doubted(kind: Kind, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Order the rows that the model would label otherwise, by how unlikely it finds their label."""
    order = np.argsort(-row_losses(kind, logits, labels), kind="stable")
    differs = (kind.decide(logits) != labels).reshape(len(labels), -1).any(1)
    return order[differs[order]]


def most_informative(kind: Kind, logits: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Choose uncertain rows that are unlike each other, after Zhdanov (2019).

    The least certain rows are clustered, and each cluster gives the row nearest to its centre.
    """
    from scipy.optimize import linear_sum_assignment
    from sklearn.cluster import KMeans

    margins = _margins(kind, logits)
    rows = np.argsort(margins, kind="stable")
    if len(rows) <= count:
        return rows
    if kind.classes:  # a regression says nothing of its certainty
        rows = rows[: _CANDIDATES * count]
    distances = KMeans(count, random_state=0).fit_transform(vectors[rows])
    return rows[np.sort(linear_sum_assignment(distances)[0])]


def confidence(kind: Kind, logits: np.ndarray) -> list[float | None]:
    """Give the probability of each row's answer. Of several labels, the least sure one's."""
    if (shares := kind.probabilities(logits)) is None:
        return [None] * len(logits)
    found = np.maximum(shares, 1 - shares).min(1) if kind.several else shares.max(1)
    return list(found.astype(float).round(4).tolist())


def _margins(kind: Kind, logits: np.ndarray) -> np.ndarray:
    """Measure how far each row is from getting another answer."""
    if (shares := kind.probabilities(logits)) is None:
        return np.zeros(len(logits))
    if kind.several:
        return np.abs(shares - 0.5).min(1)
    second, best = np.sort(shares)[:, -2:].T
    return best - second
