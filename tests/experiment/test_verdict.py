from types import SimpleNamespace

import numpy as np
import pytest

from tacl_peft.data.metrics import accuracy
from tacl_peft.experiment import verdict as verdicts
from tacl_peft.experiment.verdict import Clusters

pytestmark = pytest.mark.in_full
LABELS = np.ones(400, int)


def judge(metric, labels, *both, clusters=None):
    delta = float(verdicts.gain(*(verdicts.mean_score(metric, labels, seeds) for seeds in both)))
    resampled = (verdicts.resampled_scores(metric, labels, seeds, clusters) for seeds in both)
    low, high = verdicts.interval(verdicts.gain(*resampled))
    return SimpleNamespace(
        outcome=verdicts.outcome(delta, low, high), delta=delta, low=low, high=high
    )


def right(*counts):
    """For each seed, predictions of which the first `count` are right."""
    return np.array([np.arange(400) < count for count in counts], int)


def test_the_interval_is_that_of_the_paired_difference():
    # They differ on a tenth of the rows, so the standard error is sqrt(0.1 * 0.9 / 400) = 0.015.
    verdict = judge(accuracy, LABELS, right(240), right(200))
    assert verdict.outcome == "better"
    assert (verdict.delta, verdict.low, verdict.high) == pytest.approx(
        (0.1, 0.071, 0.129), abs=0.004
    )


def test_a_loss_is_worse():
    verdict = judge(accuracy, LABELS, right(200, 200), right(240, 240))
    assert verdict.outcome == "worse"


def test_a_gain_that_rests_on_one_seed_is_unclear():
    verdict = judge(accuracy, LABELS, right(380, 195, 195), right(200, 200, 200))
    assert verdict.outcome == "unclear"


def test_a_tie_is_exactly_zero():
    verdict = judge(accuracy, LABELS, right(280, 40, 160), right(160, 280, 40))
    assert (verdict.outcome, verdict.delta) == ("unclear", 0)


@pytest.mark.slow
@pytest.mark.parametrize(("folds", "luck", "repeats"), [(4, 0.03, 1), (1, 0, 4)])
def test_the_interval_covers_the_truth_under_lucky_folds_and_repeated_rows(
    monkeypatch, folds, luck, repeats
):
    """Both are right on 75% of texts, give or take each fold's `luck`. The true gain is 0."""
    monkeypatch.setattr(verdicts, "RESAMPLES", 200)
    random, shape = np.random.default_rng(0), (folds, 400 // folds // repeats)
    texts = [(f"text {row // repeats}",) for row in range(400)]
    clusters, covered = Clusters.of(texts, [400 // folds] * folds), []
    for _ in range(150):
        shared = random.random(shape)  # most texts are as hard for both
        hardness = np.where(random.random((2, *shape)) < 0.4, random.random((2, *shape)), shared)
        is_right = hardness < 0.75 + luck * random.normal(size=(2, folds, 1))
        both = is_right.repeat(repeats, axis=2).reshape(2, 1, 400).astype(int)
        found = (judge(accuracy, LABELS, *both, clusters=own) for own in (clusters, None))
        covered.append([verdict.low <= 0 <= verdict.high for verdict in found])
    ours, by_rows_alone = np.mean(covered, axis=0)
    assert ours >= 0.93 > by_rows_alone
