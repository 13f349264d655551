import numpy as np
import pytest

from tacl_peft.data.metrics import accuracy
from tacl_peft.evaluation.verdict import judge

LABELS = np.ones(400, int)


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
