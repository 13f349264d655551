"""What the pool says a node is worth."""

import math
from dataclasses import dataclass, field

import numpy as np

_PENALTIES = np.logspace(-1, 6, 15)
_RESAMPLES = 200


@dataclass(frozen=True)
class Validation:
    """Short fine-tunings on part of the pool, measured on the rest. NaN if one diverged."""

    score: float
    loss: float
    calibrated: float  # the loss, at the softmax temperature that makes it least
    constant: bool  # it gave one answer for every row
    score_noise: float = 0.0  # standard errors
    loss_noise: float = 0.0
    calibrated_noise: float = 0.0
    score_draws: tuple[float, ...] = field(default=(), repr=False)  # as in `Estimate`
    loss_draws: tuple[float, ...] = field(default=(), repr=False)
    calibrated_draws: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Estimate:
    """A probe's reward. One that is `constant` cannot win, unless the run is as published."""

    reward: float
    constant: bool = False
    noise: float = 0.0  # the reward's standard error
    # The reward on resamples of the rows. All nodes get the same ones, so that two can be paired.
    draws: tuple[float, ...] = field(default=(), repr=False)


def resamples(rows: int) -> np.ndarray:
    """Draw row numbers with replacement, [resamples, rows], and alike on each call."""
    return np.random.default_rng(0).integers(rows, size=(_RESAMPLES, rows))


def leave_one_out(features: np.ndarray, y: np.ndarray) -> Estimate:
    """Give the share of the variance of `y` that ridge regression explains on rows left out."""
    from sklearn.linear_model import RidgeCV

    if not np.isfinite(features).all():
        return Estimate(math.nan)
    x = features.astype(float) - features.mean(0)
    fit = RidgeCV(_PENALTIES, store_cv_results=True).fit(x / (x.std() or 1), y)
    errors = fit.cv_results_.reshape(len(y), -1, len(_PENALTIES)).sum(1) / y.var(0).sum()
    best = errors[:, errors.mean(0).argmin()]
    draws = tuple((1 - best[resamples(len(best))].mean(1)).tolist())
    return Estimate(1 - float(best.mean()), noise=float(best.std() / len(best) ** 0.5), draws=draws)
