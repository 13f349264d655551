"""`train --from`, and the learning curve."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tacl_peft
from tacl_peft.engine import hardware
from tests import tiny
from tests.screens import summary

MEAN = {"pooling": "mean", "final.seeds": 1}
CASES = Path(__file__).parents[1] / "cases"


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
    assert "on 48 added rows, each held out in turn" in summary(new, tmp_path)
    assert tacl_peft.train(from_=tmp_path / "run", output=tmp_path / "new") == new


@pytest.mark.slow
def test_added_rows_are_held_out_from_the_new_model(run, ships, tickets, tmp_path):
    """Their labels are random, so only a model that had seen them could get most right."""
    ships("direct")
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
    seen = np.mean(tacl_peft.load(tmp_path / "new").predict(added) == added.label)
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
    assert "With 8 added rows, there are too few to tell" in summary(new, tmp_path)


def test_an_exported_classifier_is_no_base(run, tmp_path):
    run(curriculum=[])
    model = tacl_peft.export(tmp_path / "run", tmp_path / "model").path
    for models in model, [model, "auto"]:
        with pytest.raises(tacl_peft.InputError, match="train --from RUN"):
            run("again", curriculum=[], model=models)
    assert not (tmp_path / "again").exists()


def test_with_test_rows_both_models_are_compared_on_those(run, inputs, tickets, tmp_path):
    run(target=tickets, test=inputs.fresh, curriculum=[], settings=MEAN)
    grow(tickets, 8)
    new = tacl_peft.train(from_=tmp_path / "run", output=tmp_path / "new")
    scores = [tacl_peft.evaluate(tmp_path / name, inputs.fresh).score for name in ("run", "new")]
    assert [new.growth.old, new.growth.new] == pytest.approx(scores)
    assert new.growth.rows == 8 and "on 96 test rows (95%" in summary(new, tmp_path)


def test_near_copies_of_old_rows_are_not_compared_on(run, tickets, tmp_path):
    run(target=tickets, curriculum=[], folds=2, settings=MEAN)
    old = pd.read_csv(tickets)
    grown = pd.concat([old, old.assign(text=old.text + " #7")])
    growth = tacl_peft.train(from_=tmp_path / "run", target=grown, output=tmp_path / "new").growth
    assert (growth.rows, growth.compared, growth.outcome) == (60, 0, "too few")


@pytest.mark.parametrize("as_setting", [False, True])
def test_another_base_has_its_own_prompt_and_pooling(run, tmp_path, as_setting):
    run(curriculum=[], settings=MEAN | {"prompt": "ba"})
    other = tiny.save(tmp_path / "other", "electra")  # which has only the first token
    (other / "config_sentence_transformers.json").write_text('{"prompts": {"query": "ko"}}')
    options = {"settings": {"model": str(other)}} if as_setting else {"model": other}
    for name, changes, expected in ("new", options, ("ko", "first")), ("same", {}, ("ba", "mean")):
        tacl_peft.train(from_=tmp_path / "run", output=tmp_path / name, **changes)
        (start,) = json.loads((tmp_path / name / "run.json").read_text())["starts"]
        assert (start["prompt"], start["pooling"]) == expected


def test_a_guessed_kind_is_guessed_again_and_a_given_one_is_kept(run, tmp_path):
    old, grown = CASES / "old.csv", CASES / "grown.csv"
    run(target=old, curriculum=[])
    run("given", target=old, curriculum=[], kind="classification")
    options = {"from_": tmp_path / "run", "target": grown, "output": tmp_path / "new"}
    with pytest.raises(tacl_peft.InputError, match="may hold several labels"):
        tacl_peft.train(**options)
    new = tacl_peft.train(**options, kind="multilabel")
    assert new.metric == "micro_f1" and new.growth.rows > 0
    assert tacl_peft.load(tmp_path / "new").classes == ["billing", "crash", "shipping"]
    tacl_peft.train(from_=tmp_path / "given", target=grown, output=tmp_path / "kept")
    assert "billing; crash" in tacl_peft.load(tmp_path / "kept").classes


def test_a_run_keeps_its_descriptions_when_their_file_has_gone(run, tmp_path):
    (path := tmp_path / "labels.csv").write_text("label,description\nBUG,da de di\n")
    old = run(curriculum=[], describe=path, settings=MEAN)
    reviewed = tacl_peft.review(tmp_path / "run")
    path.unlink()
    assert tacl_peft.review(tmp_path / "run") == reviewed
    assert tacl_peft.train(from_=tmp_path / "run", output=tmp_path / "new").test == old.test
    assert "bug: da de di" in (tmp_path / "new/config.yaml").read_text()


@pytest.mark.in_full
def test_the_learning_curve_rises_with_rows_unless_the_labels_are_noise(run, inputs, tmp_path):
    curve = run(curriculum=[], settings=MEAN).learning_curve
    assert [point.rows for point in curve] == [14, 27, 54]
    assert curve[0].score < curve[-1].score and curve[-1].score > 0.7
    assert "This is an estimate" in (tmp_path / "run/report.html").read_text()
    rows = pd.read_csv(inputs.target)
    noise = rows.assign(label=np.random.default_rng(0).permutation(rows.label))
    assert run("noise", target=noise, curriculum=[], settings=MEAN).learning_curve[-1].score < 0.5
