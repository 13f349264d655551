"""Whether a model that trained on added rows is better than the one before it."""

from dataclasses import dataclass, replace

import numpy as np

from tacl_peft.curriculum import Curriculum
from tacl_peft.data.metrics import METRICS
from tacl_peft.data.spellings import class_key
from tacl_peft.data.splits import split_groups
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
class OldAnswers:
    """What an older model says of rows that it never trained on."""

    added: int  # the pool's rows that its run never met
    on_test_rows: bool  # else on added rows
    rows: np.ndarray  # their numbers among the test rows, or in the pool
    predictions: np.ndarray  # numbered as the new run's labels are
    is_new: np.ndarray  # for each: whether it has a class that the older model lacks

    def too_few(self) -> Growth:
        counts = self.added, int(self.is_new.sum())
        return Growth(*counts, "too few", compared=len(self.rows), on_test_rows=self.on_test_rows)


def in_new_classes(rows: Rows, old: Task, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put an older model's answers into the rows' classes. Also mark the rows of new classes."""
    said = old.kind.decide(logits)
    if not old.kind.classes:
        return said, np.zeros(len(rows), bool)
    keys, old_keys = (list(map(class_key, names)) for names in (rows.classes, old.kind.classes))
    is_same = np.equal.outer(np.array(old_keys, object), np.array(keys, object))  # [old, new]
    is_new = ~is_same.any(0)
    if rows.kind.several:
        marks = said @ is_same if old.kind.several else is_same[said]
        return marks.astype(np.int8), rows.labels[:, is_new].sum(1) > 0
    places = np.where(is_same.any(1), is_same.argmax(1), len(keys))  # a lost class is never right
    return places[said], is_new[rows.labels]


def held_out_answers(
    rows: np.ndarray,
    tree: Tree,
    tuner: Tuner,
    shipped: Curriculum,
    rate: float,
    folded: Calibration,
) -> np.ndarray:
    """Train the shipped final again without each quarter of these rows, and have it answer them."""
    parts, splits, pool = _quarters(tuner.pool, rows), [], tuner.pool
    for held in (rows[part] for part in parts):
        train = np.setdiff1d(np.arange(len(pool)), held)
        splits.append((Split(train, held, train), tree.seeing(train).weights([shipped])))
    (logits,) = tuner.held_logits(splits, [tuner.final_tuning(rate)])
    return pool.kind.decide(calibrated(logits, folded))[np.argsort(np.concatenate(parts))]


def compare_with_old(old: OldAnswers, predictions: np.ndarray, rows: Rows, metric: str) -> Growth:
    """Score both models on the same `rows`, with a paired interval."""
    answers, score = (predictions, old.predictions), METRICS[metric]
    clusters = Clusters.of(rows.texts, [])
    new_score, old_score = (score(rows.labels, said) for said in answers)
    resampled = [resampled_scores(score, rows.labels, said[None], clusters) for said in answers]
    found = judge([new_score, old_score], resampled)
    assert found.outcome != "direct"
    return replace(
        old.too_few(),
        outcome=found.outcome,
        old=old_score,
        new=new_score,
        low=found.low,
        high=found.high,
    )


def _quarters(pool: Rows, rows: np.ndarray) -> list[np.ndarray]:
    """Deal the rows out class by class, with near-copies together."""
    groups = split_groups(pool)[rows].tolist()
    by_class = np.argsort(pool.kind.strata(pool.labels)[rows], kind="stable")
    turns = {group: turn for turn, group in enumerate(dict.fromkeys(groups[n] for n in by_class))}
    folds = np.array([turns[group] % _FOLDS for group in groups])
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
