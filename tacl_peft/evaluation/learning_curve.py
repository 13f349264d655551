"""Whether more labels would help: the score of a fitted head, from fewer of the pool's rows."""

from dataclasses import replace
from itertools import product

import numpy as np

from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows
from tacl_peft.engine.job import Weights
from tacl_peft.runs.result import CurvePoint
from tacl_peft.training.calibration import decided
from tacl_peft.training.tuner import Split, Tuner, splits_of

_SHARES = 1 / 8, 1 / 4, 1 / 2, 1  # of the rows outside a fold
_FOLDS, _DRAWS = 4, 2
_FEWEST_ROWS, _MOST_ROWS = 8, 2048


def learning_curve(whole: Tuner, start: Weights) -> list[CurvePoint]:
    """Measure the curve on a node's frozen features. Of a tiny pool it is empty."""
    pool = whole.pool.take(range(min(len(whole.pool), _MOST_ROWS)))
    tuner = Tuner(whole.settings, whole.engine, whole.task, pool)
    draws = [splits_of(pool, _FOLDS, seed) for seed in range(_DRAWS)]
    most = min((len(split.train) for own in draws for split in own), default=0)
    # Below a row for each class, a curve would only show the classes arriving.
    fewest = max(_FEWEST_ROWS, len(pool.kind.classes))
    sizes = [round(share * most) for share in _SHARES if share * most >= fewest]
    if len(sizes) < 2:
        return []
    cut = [_first(pool, split, size) for size, own in product(sizes, draws) for split in own]
    found = iter(tuner.frozen_logits(start, cut))

    def score(splits: list[Split]) -> float:
        logits = np.concatenate([next(found) for _ in splits])
        labels = pool.labels[np.concatenate([split.held for split in splits])]
        return tuner.task.score(labels, decided(tuner.task, logits, labels))

    scores = np.array([list(map(score, draws)) for _ in sizes])
    if not np.isfinite(scores).all():
        return []
    return [
        CurvePoint(size, float(own.mean()), float(own.min()), float(own.max()))
        for size, own in zip(sizes, scores, strict=True)
    ]


def _first(pool: Rows, split: Split, rows: int) -> Split:
    """Keep a stratified draw of the split's training rows."""
    numbered = replace(pool.take(split.train), lines=split.train)
    return replace(split, train=np.asarray(draw(numbered, rows, seed=0).lines))
