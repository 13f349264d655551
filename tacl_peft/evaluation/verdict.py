"""Whether the curriculum beat direct fine-tuning."""

import warnings
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
from scipy import stats

from tacl_peft.data.metrics import Metric
from tacl_peft.evaluation.resampling import Clusters
from tacl_peft.runs.result import Verdict

RESAMPLES = 2000
_DISAGREEMENT = 0.2  # the share of rows on which one model is right and the other wrong
_ERRORS_TO_DETECT = 1.96 + 0.84  # for a 95% interval to lie above zero four times in five

DIRECT = Verdict("direct", 0.0, 0.0, 0.0, "direct")


def detectable_gain(test_rows: int, folds: int) -> float:
    """Estimate the smallest true gain that will mostly be called `better`."""
    widening = 1 + folds / (folds - 1) if folds > 1 else 1  # of the variance, by drawing folds too
    return min(1.0, _ERRORS_TO_DETECT * (widening * _DISAGREEMENT / test_rows) ** 0.5)


def mean_score(metric: Metric, labels: np.ndarray, predictions: np.ndarray) -> float:
    """Average the score over the seeds. `predictions` is [seeds, rows]."""
    return float(np.mean([metric(labels, seed) for seed in predictions]))


def resampled_scores(
    metric: Metric, labels: np.ndarray, predictions: np.ndarray, clusters: Clusters | None = None
) -> np.ndarray:
    """Resample the score over rows and seeds. Arrays of one shape draw alike, so they pair."""
    random, seeds = np.random.default_rng(0), len(predictions)

    def score(rows: np.ndarray) -> float:
        chosen = np.ix_(random.integers(seeds, size=seeds), rows)
        return mean_score(metric, labels[rows], predictions[chosen])

    if clusters is None or clusters.are_single_rows:
        return _bootstrap([len(labels)], score, random)
    return np.array([score(clusters.draw(random)) for _ in range(RESAMPLES)])


def gain(curriculum: np.ndarray | float, direct: np.ndarray | float) -> np.ndarray:
    """Subtract the scores, and round, so that a tie is zero whatever the order of the sums."""
    return np.round(np.subtract(curriculum, direct), 12)


def interval(resampled: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def judge(scores: Sequence[float], resampled: Sequence[np.ndarray]) -> Verdict:
    """Say whether the curriculum beat direct. Each pair is the curriculum's, and then direct's."""
    delta, (low, high) = float(gain(*scores)), interval(gain(*resampled))
    return Verdict(
        outcome="better" if min(low, delta) > 0 else "worse" if max(high, delta) < 0 else "unclear",
        delta=delta,
        low=low,
        high=high,
        ship="curriculum" if delta > 0 else "direct",
    )


def mean_interval(tasks: Sequence[tuple[Metric, np.ndarray, np.ndarray]]) -> tuple[float, float]:
    """Give a 95% interval for the mean score of tasks, each a metric, labels and predictions."""

    def mean(*resamples: np.ndarray) -> float:
        scores = (m(y[rows], x[rows]) for (m, y, x), rows in zip(tasks, resamples, strict=True))
        return fmean(scores)

    sizes = [len(labels) for _, labels, _ in tasks]
    return interval(_bootstrap(sizes, mean, np.random.default_rng(0)))


def _bootstrap(
    sizes: Sequence[int], statistic: Callable[..., float], random: np.random.Generator
) -> np.ndarray:
    """Resample `statistic`, which takes the drawn row numbers for each of `sizes`."""
    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        found = stats.bootstrap(
            [np.arange(size) for size in sizes],
            statistic,
            n_resamples=RESAMPLES,
            batch=100,
            vectorized=False,
            method="percentile",
            rng=random,
        )
    return np.asarray(found.bootstrap_distribution)
