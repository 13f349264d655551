"""What held-out predictions give: scores, a temperature, and for several labels thresholds."""

import math
from itertools import product

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from tacl_peft.data.kinds import Kind
from tacl_peft.data.metrics import is_constant
from tacl_peft.data.task import Task
from tacl_peft.engine.job import Weights
from tacl_peft.outputs import Estimate, Validation
from tacl_peft.runs.result import Calibration

_PENALTIES = np.logspace(-1, 6, 15)
_RESAMPLES = 200
_LOG_TEMPERATURES = -3, 3
# Nearest to a probability of a half first, since the first of equals wins.
_CUTS = sorted(np.linspace(-4, 2, 31), key=abs)
_SLOPES = 0, 0.25, 0.5, 1  # of a label's cut, against the logarithm of its rows


def row_losses(kind: Kind, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    targets = torch.tensor(labels).reshape(len(labels), -1)
    return kind.losses(torch.tensor(logits), targets, torch.zeros(len(labels), 1))[:, 0].numpy()


def fit_calibration(task: Task, logits: np.ndarray, labels: np.ndarray) -> Calibration:
    """Fit the temperature, and any thresholds, to logits on rows that were held out."""
    if not (task.kind.classes and len(logits) and np.isfinite(logits).all()):
        return Calibration()

    def loss(log_temperature: float) -> float:
        # The prior keeps a few rows that are all right from making every answer certain.
        total = row_losses(task.kind, logits / np.exp(log_temperature), labels).sum()
        return float(total + log_temperature**2 / 2)

    temperature = round(float(np.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x)), 3)
    if not task.kind.several:
        return Calibration(temperature)
    return Calibration(temperature, choose_cuts(task, logits / temperature, labels))


def choose_cuts(task: Task, logits: np.ndarray, labels: np.ndarray) -> list[float]:
    """Choose thresholds that are linear in each label's log count, as one label has few rows."""
    commonness = np.log(labels.sum(0) + 1.0)
    lines = (
        cut + slope * (commonness - commonness.mean()) for slope, cut in product(_SLOPES, _CUTS)
    )
    best = max(lines, key=lambda cuts: task.score(labels, task.kind.decide(logits - cuts)))
    return list(best.round(3).tolist())


def calibrated(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    return logits / calibration.temperature - np.array(calibration.cuts or 0.0)


def decided(task: Task, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Predict held-out rows' labels. Several labels a row get thresholds from the same rows."""
    if task.kind.several:
        logits = calibrated(logits, fit_calibration(task, logits, labels))
    return task.kind.decide(logits)


def folded_in(weights: Weights, calibration: Calibration) -> Weights:
    """Fold a calibration into a model's head, so that its logits come out calibrated."""
    cuts, temperature = torch.tensor(calibration.cuts or 0.0), calibration.temperature
    return {
        **weights,
        "head.weight": weights["head.weight"] / temperature,
        "head.bias": weights["head.bias"] / temperature - cuts,
    }


def measure(task: Task, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Validation:
    """Score held-out logits, and resample the rows, each of which has a weight in the loss."""
    if not np.isfinite(logits).all():
        return Validation(math.nan, math.nan, math.nan, constant=False)

    def losses_at(scale: float) -> np.ndarray:
        return weights * row_losses(task.kind, scale * logits, labels)

    losses = tempered = losses_at(1)
    if task.kind.classes:
        # At the temperature that suits these rows best, mere overconfidence costs nothing.
        tempered = losses_at(minimize_scalar(lambda s: losses_at(s).mean(), bounds=(0, 10)).x)
    predictions, draws = decided(task, logits, labels), resamples(len(labels))
    scores = [task.score(labels[rows], predictions[rows]) for rows in draws]
    return Validation(
        score=task.score(labels, predictions),
        loss=float(losses.mean()),
        calibrated=float(tempered.mean()),
        constant=is_constant(predictions),
        score_noise=float(np.std(scores)),
        loss_noise=float(losses.std() / len(losses) ** 0.5),
        calibrated_noise=float(tempered.std() / len(tempered) ** 0.5),
        score_draws=tuple(scores),
        loss_draws=tuple(losses[draws].mean(1).tolist()),
        calibrated_draws=tuple(tempered[draws].mean(1).tolist()),
    )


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
