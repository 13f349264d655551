import numpy as np
import pytest

from tacl_peft.data.metrics import accuracy
from tacl_peft.evaluation import verdict as verdicts
from tacl_peft.evaluation.resampling import Clusters

pytestmark = pytest.mark.all_resamples
LABELS = np.ones(400, int)


def judge(metric, labels, *arms, clusters=None):
    scores = [verdicts.mean_score(metric, labels, arm) for arm in arms]
    return verdicts.judge(
        scores, [verdicts.resampled_scores(metric, labels, a, clusters) for a in arms]
    )


def right(*counts):
    """For each seed, predictions of which the first `count` are right."""
    return np.array([np.arange(400) < count for count in counts], int)


def test_the_interval_is_that_of_the_paired_difference():
    # They differ on a tenth of the rows, so the standard error is sqrt(0.1 * 0.9 / 400) = 0.015.
    verdict = judge(accuracy, LABELS, right(240), right(200))
    assert (verdict.outcome, verdict.ship) == ("better", "curriculum")
    assert (verdict.delta, verdict.low, verdict.high) == pytest.approx(
        (0.1, 0.071, 0.129), abs=0.004
    )


def test_a_loss_is_worse():
    verdict = judge(accuracy, LABELS, right(200, 200), right(240, 240))
    assert (verdict.outcome, verdict.ship) == ("worse", "direct")


def test_a_gain_that_rests_on_one_seed_is_unclear():
    verdict = judge(accuracy, LABELS, right(380, 195, 195), right(200, 200, 200))
    assert (verdict.outcome, verdict.ship) == ("unclear", "curriculum")


def test_a_tie_ships_direct():
    verdict = judge(accuracy, LABELS, right(280, 40, 160), right(160, 280, 40))
    assert (verdict.outcome, verdict.delta, verdict.ship) == ("unclear", 0, "direct")


@pytest.mark.slow
@pytest.mark.parametrize(("folds", "luck", "repeats"), [(4, 0.03, 1), (1, 0, 4)])
def test_the_interval_covers_the_truth_under_lucky_folds_and_repeated_rows(
    monkeypatch, folds, luck, repeats
):
    """Both arms are right on 75% of texts, give or take each fold's `luck`. The true gain is 0."""
    monkeypatch.setattr(verdicts, "RESAMPLES", 200)
    random, shape = np.random.default_rng(0), (folds, 400 // folds // repeats)
    texts = [(f"text {row // repeats}",) for row in range(400)]
    clusters, covered = Clusters.of(texts, [400 // folds] * folds), []
    for _ in range(150):
        shared = random.random(shape)  # most texts are as hard for both
        hardness = np.where(random.random((2, *shape)) < 0.4, random.random((2, *shape)), shared)
        is_right = hardness < 0.75 + luck * random.normal(size=(2, folds, 1))
        arms = is_right.repeat(repeats, axis=2).reshape(2, 1, 400).astype(int)
        found = (judge(accuracy, LABELS, *arms, clusters=own) for own in (clusters, None))
        covered.append([own.low <= 0 <= own.high for own in found])
    ours, by_rows_alone = np.mean(covered, axis=0)
    assert ours >= 0.93 > by_rows_alone
