import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn import metrics as reference

from tacl_peft.data.kinds import Classification
from tacl_peft.data.metrics import METRICS
from tacl_peft.data.task import Task


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("name", "classes", "expected"),
    [
        ("accuracy", 4, reference.accuracy_score),
        ("f1", 2, reference.f1_score),
        (
            "macro_f1",
            9,
            lambda x, y: reference.f1_score(x, y, labels=np.unique(x), average="macro"),
        ),
        ("matthews", 2, reference.matthews_corrcoef),
        ("matthews", 5, reference.matthews_corrcoef),
        ("pearson", 50, lambda x, y: pearsonr(x, y).statistic),
    ],
)
def test_a_metric_is_the_standard_one(name, classes, expected, seed):
    labels, predictions = np.random.default_rng(seed).integers(classes, size=(2, 15))
    assert METRICS[name](labels, predictions) == pytest.approx(expected(labels, predictions))


@pytest.mark.parametrize("name", ["f1", "matthews", "pearson"])
def test_a_constant_predictor_gets_zero_and_not_nan(name):
    assert METRICS[name](np.array([0, 1, 1]), np.zeros(3, int)) == 0


def test_always_yes_scores_the_papers_f1_on_mrpc():
    labels = np.array([1] * 279 + [0] * 129)
    task = Task("mrpc", Classification(("no", "yes")), "f1", ("a", "b"), "label")
    assert round(task.majority_score(np.array([1, 1, 0]), labels), 3) == 0.812


@pytest.mark.parametrize(("metric", "score"), [("f1", 0.528), ("accuracy", 0.641)])
def test_the_floor_is_the_best_constant_for_the_metric_even_if_that_is_the_rarer_class(
    metric, score
):
    labels = np.array([1] * 359 + [0] * 641)
    task = Task("qqp", Classification(("no", "yes")), metric, ("a", "b"), "label")
    assert round(task.majority_score(np.array([0, 0, 1]), labels), 3) == score


def test_macro_f1_has_one_divisor_whatever_a_model_predicts():
    labels, macro_f1 = np.array([0, 0, 1, 1]), METRICS["macro_f1"]
    assert macro_f1(labels, np.array([0, 5, 1, 7])) == pytest.approx(2 / 3)
    assert macro_f1(labels, np.array([0, 5, 1, 5])) == pytest.approx(2 / 3)
    marks = np.array([[1, 0, 0], [0, 1, 0]])
    assert macro_f1(marks, marks | [0, 0, 1]) == 1
