"""A temperature, and for several labels their thresholds, from predictions on held-out rows."""

from itertools import product

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from tacl_peft.data.kinds import Kind
from tacl_peft.data.task import Task
from tacl_peft.engine.job import Weights
from tacl_peft.runs.result import Calibration

_LOG_TEMPERATURES = -3, 3
# Nearest to a probability of a half first, since the first of equals wins.
_CUTS = sorted(np.linspace(-4, 2, 31), key=abs)
_SLOPES = 0, 0.25, 0.5, 1  # of a label's cut, against the logarithm of its rows


def row_losses(kind: Kind, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    targets = torch.tensor(labels).reshape(len(labels), -1)
    return kind.losses(torch.tensor(logits), targets, torch.zeros(len(labels), 1))[:, 0].numpy()


def fit_calibration(task: Task, logits: np.ndarray, labels: np.ndarray) -> Calibration:
    if not (task.kind.classes and len(logits) and np.isfinite(logits).all()):
        return Calibration()

    def loss(log_temperature: float) -> float:
        # The prior keeps a few rows that are all right from making every answer certain.
        found = row_losses(task.kind, logits / np.exp(log_temperature), labels).sum()
        return float(found + log_temperature**2 / 2)

    temperature = round(float(np.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x)), 3)
    if not task.kind.several:
        return Calibration(temperature)
    return Calibration(temperature, choose_cuts(task, logits / temperature, labels))


def choose_cuts(task: Task, logits: np.ndarray, labels: np.ndarray) -> list[float]:
    """Choose each label's threshold, from one line: a label has too few rows to choose its own."""
    commonness = np.log(labels.sum(0) + 1.0)
    lines = (
        cut + slope * (commonness - commonness.mean()) for slope, cut in product(_SLOPES, _CUTS)
    )
    best = max(lines, key=lambda cuts: task.score(labels, task.kind.decide(logits - cuts)))
    return list(best.round(3).tolist())


def calibrated(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    return logits / calibration.temperature - np.array(calibration.cuts or 0.0)


def decided(task: Task, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Answer held-out rows. Several labels get thresholds from them, as a final's do."""
    if task.kind.several:
        logits = calibrated(logits, fit_calibration(task, logits, labels))
    return task.kind.decide(logits)


def folded_in(weights: Weights, calibration: Calibration) -> Weights:
    """Give the model whose own logits are `calibrated`."""
    cuts, temperature = torch.tensor(calibration.cuts or 0.0), calibration.temperature
    return {
        **weights,
        "head.weight": weights["head.weight"] / temperature,
        "head.bias": weights["head.bias"] / temperature - cuts,
    }
