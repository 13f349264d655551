"""`train --from`, and the learning curve."""

import json

import numpy as np
import pandas as pd
import pytest

import tacl_peft
from tacl_peft.engine import hardware
from tacl_peft.views.terminal import summary
from tests import tiny

MEAN = {"pooling": "mean", "final.seeds": 1}


def grow(path, rows, labels=("billing", "bug", "question", "praise")):
    added = pd.read_csv(tiny.write_task(path.with_name("added.csv"), rows, labels, seed=5))
    pd.concat([pd.read_csv(path), added]).to_csv(path, index=False)
    return added


@pytest.fixture
def tickets(tmp_path):
    return tiny.write_task(tmp_path / "tickets.csv", 60, ("billing", "bug", "question"))


@pytest.mark.slow
def test_a_grown_file_trains_on_the_old_winner_and_is_compared(run, tickets, tmp_path):
    def deepest(candidates):
        return list(map(len, candidates.curricula))

    old = run(target=tickets, probe=deepest, folds=2, settings=MEAN | {"lora.rank": 2})
    added = grow(tickets, 48)
    new = tacl_peft.train(from_=tmp_path / "run", target=tickets, output=tmp_path / "new")
    assert (new.stages, new.trials, new.cost.stages_trained) == (old.stages, 0, 0) and old.stages
    growth = new.growth
    assert (growth.rows, growth.in_new_classes, growth.new > growth.old) == (48, 12, True)
    assert growth.old == pytest.approx(tacl_peft.evaluate(tmp_path / "run", added).score)
    assert "praise" in tacl_peft.load(tmp_path / "new").classes
    assert "on 48 added rows, each held out in turn" in summary(new)
    assert tacl_peft.train(from_=tmp_path / "run", output=tmp_path / "new") == new


@pytest.mark.slow
def test_added_rows_are_held_out_from_the_new_model(run, tickets, tmp_path):
    """Their labels are random, so only a model that had seen them could get most right."""
    run(
        target=tickets,
        curriculum=[],
        folds=2,
        settings=MEAN | {"final.steps": 60, "final.rate": 0.02},
    )
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(tiny.WORDS[20:], 6)) for _ in range(40)]
    added = pd.DataFrame({"text": texts, "label": random.choice(["billing", "bug"], 40)})
    grown = pd.concat([pd.read_csv(tickets), added])
    new = tacl_peft.train(from_=tmp_path / "run", target=grown, output=tmp_path / "new")
    # Macro-F1 would lose a third for one stray answer of the class that the added rows lack.
    seen = np.trace(tacl_peft.evaluate(tmp_path / "new", added).confusion) / len(added)
    assert new.growth.new < 0.65 < 0.75 < seen


@pytest.mark.parametrize(("began", "native"), [("fp32", "bf16"), ("bf16", "fp32")])
def test_the_old_precision_is_kept_unless_it_would_be_emulated(
    run, tmp_path, monkeypatch, began, native
):
    run(curriculum=[], settings={"precision": began})
    monkeypatch.setattr(hardware, "native_precision", lambda device: native)
    new = tacl_peft.train(from_=tmp_path / "run", output=tmp_path / "new")
    assert new.cost.precision == "fp32"


def test_few_added_rows_are_too_few_also_after_a_run_that_kept_no_hashes(run, tickets, tmp_path):
    run(target=tickets, curriculum=[], folds=2, settings=MEAN)
    path = tmp_path / "run/predictions.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pool": None}))
    grow(tickets, 8)
    with pytest.raises(tacl_peft.InputError, match="another -o"):
        tacl_peft.train(from_=tmp_path / "run", output=tmp_path / "run", force=True)
    new = tacl_peft.train(from_=tmp_path / "run", target=tickets, output=tmp_path / "new")
    assert "With 8 added rows, there are too few to tell" in summary(new)


def test_an_export_as_the_base_gets_a_warning_that_names_the_command(run, tmp_path, caplog):
    run(curriculum=[])
    run("again", curriculum=[], model=tacl_peft.export(tmp_path / "run", tmp_path / "model").path)
    assert "train --from RUN" in caplog.text


def test_the_learning_curve_rises_with_rows_unless_the_labels_are_noise(run, inputs, tmp_path):
    curve = run(curriculum=[], settings=MEAN).learning_curve
    assert [point.rows for point in curve] == [14, 27, 54]
    assert curve[0].score < curve[-1].score and curve[-1].score > 0.7
    assert "This is an estimate" in (tmp_path / "run/report.html").read_text()
    rows = pd.read_csv(inputs.target)
    noise = rows.assign(label=np.random.default_rng(0).permutation(rows.label))
    assert run("noise", target=noise, curriculum=[], settings=MEAN).learning_curve[-1].score < 0.5
