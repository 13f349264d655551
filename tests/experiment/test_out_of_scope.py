"""Probabilities that are calibrated, and a model that abstains."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import tacl_peft
from tacl_peft import InputError
from tests import tiny
from tests.cards import run_card

pytestmark = pytest.mark.slow

LABELS = "billing", "bug", "question"
LEARNS = {"final.steps": 40, "final.seeds": 1, "pooling": "mean"}


@pytest.fixture
def live(tmp_path):
    return tiny.write_task(tmp_path / "live.csv", 240, (*LABELS, "Other"), seed=9)


def test_the_temperature_is_in_the_head_and_changes_no_label(run, tmp_path, live):
    plain = run("plain", curriculum=[], settings=LEARNS | {"final.calibrate": False})
    result = run(curriculum=[], settings=LEARNS)
    temperature = result.calibration["direct"].temperature
    assert abs(temperature - 1) > 0.05 and result.test.direct == plain.test.direct
    assert (
        plain.test.calibration_error["direct"] == [result.test.calibration_error["direct"][0]] * 2
    )

    def gaps(name):
        found = tacl_peft.predict(tmp_path / name, live, top_k=2)[:20]
        return np.log([answer.top[0][1] / answer.top[1][1] for answer in found])

    assert gaps("run") == pytest.approx(gaps("plain") / temperature, abs=1e-3)
    assert "Do the probabilities come true?" in (tmp_path / "run/report.html").read_text()

    before = gaps("run")
    (tmp_path / "run/finals/direct.safetensors").unlink()
    run(curriculum=[], settings=LEARNS)
    assert gaps("run") == pytest.approx(before)


def test_a_label_of_the_test_rows_alone(run, tmp_path, live, capsys, caplog):
    result = run(curriculum=[], test=live, other="other", settings=LEARNS)
    assert "never saw" not in caplog.text
    truth = pd.read_csv(live).label.str.lower()
    said = pd.DataFrame(map(vars, tacl_peft.predict(tmp_path / "run", live)))
    in_scope = truth != "other"
    expected = f1_score(truth[in_scope], said.label[in_scope], average="macro")
    assert (result.test.rows, result.test.direct) == (180, pytest.approx(expected))
    auroc = pytest.approx(roc_auc_score(in_scope, said.score), abs=1e-3)
    assert (result.test.out_of_scope.rows, result.test.out_of_scope.auroc) == (60, auroc)
    assert "optimistic" not in (tmp_path / "run/report.html").read_text()

    done = tacl_peft.export(tmp_path / "run", tmp_path / "model", min_accuracy=0.75)
    cut = done.threshold.min_score
    kept = said.label.where(said.score >= cut, "other")
    assert [answer.label for answer in tacl_peft.predict(done.path, live)] == kept.tolist()
    assert 0 < done.threshold.answered < 1 and (kept == truth)[kept != "other"].mean() > 0.75
    assert "other" not in {
        answer.label for answer in tacl_peft.predict(done.path, live, min_score=0)
    }

    found = tacl_peft.evaluate(done.path, live)
    assert found.score == pytest.approx(f1_score(truth, kept, average="macro"))
    assert (found.auroc, found.threshold.answered) == (auroc, (kept != "other").mean())
    for row in said.score.idxmin(), said.score.idxmax():
        capsys.readouterr()
        run_card(done.path, _=said.row[row]["text"])
        assert capsys.readouterr().out.strip() == kept[row]


def test_with_no_such_row_the_threshold_is_called_optimistic(run, tmp_path, live, caplog):
    run(curriculum=[], folds=2, settings=LEARNS)
    folder = tacl_peft.export(tmp_path / "run", tmp_path / "model", min_accuracy=0.5).path
    pages = (folder / "README.md").read_text(), (tmp_path / "run/report.html").read_text()
    assert all("optimistic" in text for text in (caplog.text, *pages))
    assert json.loads((folder / "tacl_peft.json").read_text())["threshold"]["rows"] == 96
    with pytest.raises(InputError, match="No threshold reaches"):
        tacl_peft.export(tmp_path / "run", tmp_path / "never", min_accuracy=0.999)
    assert not (tmp_path / "never").exists()

    never = tacl_peft.evaluate(folder, live, other="Other", min_score=1)
    assert never.threshold.answered < 0.05 and never.classes[-1].recall > 0.95
    with pytest.raises(InputError, match="'none', which no row has"):
        tacl_peft.evaluate(folder, live, other="none")


def test_a_label_of_the_training_rows_is_a_class_that_stands_for_no_answer(run, tmp_path, live):
    result = run(target=live, curriculum=[], other="other", settings=LEARNS)
    found = result.test.out_of_scope
    assert (result.test.rows, found.label, found.rows) == (60, "Other", 15) and found.auroc > 0.7
    assert {p.label for p in tacl_peft.predict(tmp_path / "run", live, min_score=1)} == {"Other"}


def test_a_label_that_no_row_has_is_refused_before_training(run, tmp_path, live):
    with pytest.raises(InputError, match=r"'others', which no row has.*Other"):
        run(test=live, other="others")
    assert not (tmp_path / "run").exists()
