import numpy as np
import pytest
from scipy.special import expit, softmax

from tacl_peft.data.kinds import Classification, Multilabel
from tacl_peft.data.task import Task
from tacl_peft.runs.predictions import Reliability
from tacl_peft.training.scoring import calibrated, fit_calibration

CLASSES = Task("task", Classification(tuple("abcd")), "macro_f1", ("text",), "label")
TAGS = Task("task", Multilabel(tuple("abcd")), "micro_f1", ("text",), "labels")


@pytest.mark.parametrize("temperature", [0.4, 3])
def test_the_true_temperature_is_found_and_mends_the_error(temperature):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(4000, 4))
    labels = random.multinomial(1, softmax(logits, axis=1)).argmax(1)
    found = fit_calibration(CLASSES, temperature * logits, labels)
    assert found.temperature == pytest.approx(temperature, rel=0.06) and not found.cuts
    before, after = (
        Reliability.of(*CLASSES.kind.claims(own, labels)).error
        for own in (temperature * logits, calibrated(temperature * logits, found))
    )
    assert after < 0.03 < 0.1 < before


def test_a_few_rows_that_are_all_right_do_not_make_a_model_certain():
    logits = np.eye(4)
    found = fit_calibration(CLASSES, logits, np.arange(4))
    assert 0.5 < softmax(calibrated(logits, found)[0]).max() < 0.95


def test_the_threshold_for_micro_f1_is_half_of_the_best_score():
    """Lipton, Elkan and Narayanaswamy (2014), for probabilities that come true."""
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(8000, 4)) - 2
    labels = (random.random(logits.shape) < expit(logits)).astype(np.int8)
    found = fit_calibration(TAGS, 2 * logits, labels)
    best = TAGS.score(labels, TAGS.kind.decide(calibrated(2 * logits, found)))
    assert found.temperature == pytest.approx(2, rel=0.06)
    assert expit(found.cuts) == pytest.approx([best / 2] * 4, abs=0.05)


def test_the_error_of_a_worked_example_and_of_folds_together():
    first = Reliability.of(np.array([0.95, 0.95, 1.0]), np.array([True, False, True]))
    second = Reliability.of(np.array([0.55]), np.array([True]))
    assert Reliability.total([first, second]).error == pytest.approx((0.9 + 0.45) / 4)
