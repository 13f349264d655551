import numpy as np
import pytest

from tacl_peft.data.metrics import Replies
from tacl_peft.errors import InputError
from tacl_peft.outputs import Threshold

# Class 2 is out of scope.
REPLIES = Replies(
    labels=np.array([0, 1, 2, 0, 2]),
    predictions=np.array([0, 1, 1, 1, 2]),
    scores=np.array([0.9, 0.8, 0.7, 0.6, 0.95]),
    other=2,
)


def test_an_answer_to_a_row_out_of_scope_is_wrong_and_naming_that_class_is_no_answer():
    assert REPLIES.at(0) == Threshold(0, 4 / 5, 2 / 4, 5, 2)
    assert REPLIES.at(0.8) == Threshold(0.8, 2 / 5, 1, 5, 2)
    assert REPLIES.at(1).accuracy is None
    assert REPLIES.auroc() == pytest.approx(5 / 6)


def drawn(random, rows):
    """A model that is right as often as it says."""
    scores = random.beta(3, 1, rows)
    return Replies(np.zeros(rows, int), (random.random(rows) > scores).astype(int), scores)


def test_a_chosen_threshold_holds_on_new_rows_and_still_answers_many():
    random = np.random.default_rng(0)
    live = drawn(random, 100_000)
    found = [live.at(drawn(random, 400).reaching(0.85).min_score) for _ in range(100)]
    assert np.mean([threshold.accuracy >= 0.85 for threshold in found]) >= 0.9
    assert (
        np.mean([threshold.answered for threshold in found]) > 0.35
    )  # the best threshold answers 0.67


def test_a_model_that_is_accurate_enough_answers_every_row():
    assert drawn(np.random.default_rng(0), 400).reaching(0.5).min_score == 0


def test_an_accuracy_out_of_reach_is_refused_with_one_that_is_not():
    with pytest.raises(InputError, match=r"No threshold reaches .* 0.9 .* The most is 0.22"):
        REPLIES.reaching(0.9)  # two of two right leave 0.05 ** (1 / 2)
    assert REPLIES.reaching(0.22).min_score == 0.75
