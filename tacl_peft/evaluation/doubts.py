"""Which labels a model doubts, and which texts it would learn most from."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logit, softmax
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from tacl_peft.data.kinds import Kind
from tacl_peft.data.splits import split_groups
from tacl_peft.data.task import Rows
from tacl_peft.engine.job import Weights
from tacl_peft.errors import TaclError
from tacl_peft.training.calibration import calibrated, fit_calibration, row_losses
from tacl_peft.training.tuner import Tuner, splits_of

_FOLDS = 4
_SHARPNESS, _LEAST_SHARE, _ROWS_AT_ONCE = 10, 1e-3, 512  # of the neighbours' vote
_CANDIDATES = 4  # times the rows that are wanted


def unseen_logits(tuner: Tuner, start: Weights, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the rows that can be held out, and their logits when they were."""
    task, splits = tuner.task, splits_of(tuner.pool, _FOLDS, tuner.settings.seed)
    rows = np.concatenate([split.held for split in splits])
    (tuned,) = tuner.held_logits([(own, [start]) for own in splits], [tuner.final_tuning(rate)])
    if not np.isfinite(tuned).all():
        raise TaclError("Training diverged without some of the rows, so there is no review.")
    labels, (vectors,) = tuner.pool.labels[rows], tuner.features([start])
    # Fine-tuning also learns the wrong labels of other rows, where a vote of many outweighs them.
    voted = _neighbours_vote(tuner.pool, vectors)[rows]
    both = [own / fit_calibration(task, own, labels).temperature for own in (tuned, voted)]
    mean = np.mean(both, axis=0)
    return rows, calibrated(mean, fit_calibration(task, mean, labels))


def _neighbours_vote(pool: Rows, vectors: np.ndarray) -> np.ndarray:
    """Give each row logits from the labels outside its group, of which the nearest count most."""
    kind, labels, groups = pool.kind, pool.labels, split_groups(pool)
    vectors = normalize(vectors - vectors.mean(0))
    is_one_class = kind.classes and not kind.several
    columns = np.eye(kind.outputs)[labels] if is_one_class else kind.as_columns(labels)
    means = []
    for rows in gen_batches(len(vectors), _ROWS_AT_ONCE):
        cosines = vectors[rows] @ vectors.T
        cosines[groups[rows, None] == groups] = -np.inf
        means.append(softmax(_SHARPNESS * cosines, axis=1) @ columns)
    mean = np.concatenate(means)
    if not kind.classes:
        return mean
    return (np.log if is_one_class else logit)(mean.clip(_LEAST_SHARE, 1 - _LEAST_SHARE))


def most_doubted(kind: Kind, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Order the rows that the model would label otherwise, by how unlikely it finds their label."""
    order = np.argsort(-row_losses(kind, logits, labels), kind="stable")
    differs = (kind.decide(logits) != labels).reshape(len(labels), -1).any(1)
    return order[differs[order]]


def most_informative(kind: Kind, logits: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Choose uncertain rows that are unlike each other, after Zhdanov (2019).

    The least certain rows are clustered, and each cluster gives the row nearest to its centre.
    """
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
