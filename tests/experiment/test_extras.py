import pandas as pd
import pytest

from tests import tiny
from tests.screens import summary

pytestmark = pytest.mark.in_full


def test_the_verdict_names_a_rival_that_wins(run, tmp_path):
    """The label shows in a word that the model cannot read."""
    rows = pd.read_csv(tiny.write_task(tmp_path / "rows.csv", 80, labels=("any",)))
    rows["label"] = ["no", "yes"] * 40
    rows["text"] += " " + rows["label"].map({"no": "xylophone", "yes": "quiz"})
    result = run(target=rows, curriculum=[], folds=2)
    assert result.test.baselines["tfidf"] == 1 and result.test.baselines["frozen"] < 0.7
    assert "A linear model on TF-IDF beat ours, 100.0 to " in summary(result, tmp_path)
    low, high = result.test.intervals["direct"]
    assert low < result.test.direct < high and f" {100 * low:.1f} to " in summary(result, tmp_path)


@pytest.mark.parametrize("labels", [("x", "y"), ()])
def test_the_rivals_learn_classes_and_scores_and_never_see_a_test_row(run, tmp_path, labels):
    rows = pd.read_csv(tiny.write_task(tmp_path / "rows.csv", 200, labels, pair=not labels))
    options = {"target": rows[:140], "curriculum": [], "settings": {"pooling": "mean"}}
    assert min(run(test=rows[140:], **options).test.baselines.values()) > 0.65
    shuffled = rows[140:].assign(label=rows.label[140:].sample(frac=1, random_state=0).to_numpy())
    assert max(run("shuffled", test=shuffled, **options).test.baselines.values()) < 0.65
