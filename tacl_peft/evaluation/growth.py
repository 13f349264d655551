"""Whether a model that trained on added rows is better than the one before it."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from tacl_peft.curriculum import Curriculum
from tacl_peft.data.leaks import row_hash
from tacl_peft.data.metrics import METRICS
from tacl_peft.data.spellings import class_key
from tacl_peft.data.task import Rows, Task
from tacl_peft.evaluation.resampling import Clusters
from tacl_peft.evaluation.verdict import judge, resampled_scores
from tacl_peft.runs.result import Calibration, Growth
from tacl_peft.training.calibration import calibrated
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Split, Tuner

FEWEST_ROWS = 30  # below about this, a bootstrap's interval is too narrow
_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Added:
    """The rows of a pool that an older model never met, and what it says of them."""

    rows: np.ndarray  # their numbers in the pool
    said: np.ndarray  # numbered as the pool's labels are
    is_new: np.ndarray  # for each: whether it has a class that the older model lacks


def added_to(pool: Rows, known: Set[str]) -> np.ndarray:
    return np.flatnonzero([row_hash(texts) not in known for texts in pool.texts])


def as_added(pool: Rows, rows: np.ndarray, old: Task, logits: np.ndarray) -> Added:
    """Put an older model's answers into the pool's classes."""
    said, labels = old.kind.decide(logits), pool.labels[rows]
    if not old.kind.classes:
        return Added(rows, said, np.zeros(len(rows), bool))
    keys, old_keys = (list(map(class_key, own.classes)) for own in (pool.kind, old.kind))
    is_same = np.equal.outer(np.array(old_keys, object), np.array(keys, object))  # [old, new]
    is_new = ~is_same.any(0)
    if old.kind.several:
        return Added(rows, (said @ is_same).astype(np.int8), labels[:, is_new].any(1))
    places = np.where(is_same.any(1), is_same.argmax(1), len(keys))  # a lost class is never right
    return Added(rows, places[said], is_new[labels])


def compare_with_old(
    added: Added, tree: Tree, tuner: Tuner, shipped: Curriculum, rate: float, folded: Calibration
) -> Growth:
    """Train the shipped final again without each quarter of the added rows, and test it there."""
    count, new_classes, pool = len(added.rows), int(added.is_new.sum()), tuner.pool
    if count < FEWEST_ROWS:
        return Growth(count, new_classes, "too few")
    parts, splits = _quarters(pool, added.rows), []
    for held in (added.rows[part] for part in parts):
        train = np.setdiff1d(np.arange(len(pool)), held)
        splits.append((Split(train, held, train), tree.seeing(train).weights([shipped])))
    (logits,) = tuner.held_logits(splits, [tuner.final_tuning(rate)])
    order = np.concatenate(parts)
    tested, metric = pool.take(added.rows[order]), METRICS[tuner.task.metric]
    answers = pool.kind.decide(calibrated(logits, folded)), added.said[order]
    new, old = (metric(tested.labels, own) for own in answers)
    clusters = Clusters.of(tested.texts, [])
    resampled = [resampled_scores(metric, tested.labels, own[None], clusters) for own in answers]
    found = judge([new, old], resampled)
    assert found.outcome != "direct"
    return Growth(count, new_classes, found.outcome, old, new, found.low, found.high)


def _quarters(pool: Rows, rows: np.ndarray) -> list[np.ndarray]:
    """Deal the rows out class by class, with the repeats of a text together."""
    hashes = [row_hash(pool.texts[row]) for row in rows]
    by_class = np.argsort(pool.kind.strata(pool.labels)[rows], kind="stable")
    turns = {own: turn for turn, own in enumerate(dict.fromkeys(hashes[n] for n in by_class))}
    folds = np.array([turns[own] % _FOLDS for own in hashes])
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
