"""Outer folds, learning rates and the choice of a start: all that keeps a verdict fair."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import tacl_peft
from tacl_peft.engine import hardware
from tacl_peft.engine.loop import Engine
from tacl_peft.experiment import main
from tacl_peft.training import bases
from tacl_peft.training.bases import Bases
from tests import tiny
from tests.journals import read_lines

pytestmark = pytest.mark.slow


def longer_is_better(candidates):
    return [len(curriculum) for curriculum in candidates.curricula]


def entries(folder, event):
    return [entry for entry in read_lines(folder / "journal.jsonl") if entry["event"] == event]


def test_a_small_target_is_tested_once_on_every_row_and_ships_from_all(
    run, inputs, tmp_path, monkeypatch, caplog
):
    parts, gather = [], main.gather
    monkeypatch.setattr(
        main, "gather", lambda t, finals: parts.extend(t.parts) or gather(t, finals)
    )
    result = run(folds=None, probe=longer_is_better, depth=1)
    found = json.loads((tmp_path / "run/predictions.json").read_text())
    everything = sorted(pd.read_csv(inputs.target).text)
    assert sorted(text for (text,) in found["texts"]) == everything
    for part in parts:
        assert sorted(text for (text,) in part.pool.texts + part.test.texts) == everything
    assert [len(part.test) for part in parts] == [0, 24, 24, 24, 24]
    assert [fold.curriculum for fold in result.folds] == [["a"]] * 4
    assert (result.test.rows, result.test.seeds, result.cost.stages_trained) == (96, 1, 3)
    (predicted,) = found["curriculum"]
    assert result.test.curriculum == pytest.approx(
        f1_score(found["labels"], predicted, average="macro")
    )
    assert result.test.direct > 0.5 and "can detect a gain of about 20 points" in caplog.text
    tacl_peft.export(tmp_path / "run", tmp_path / "model")
    assert (
        "After testing, the model trained on all rows" in (tmp_path / "model/README.md").read_text()
    )
    assert run(folds=None, probe=longer_is_better, depth=1) == result


@pytest.mark.parametrize("sign", [1, -1])  # with -1, direct wins
def test_on_a_gpu_the_folds_train_together_and_end_as_one_by_one(run, tmp_path, monkeypatch, sign):
    def probe(candidates):
        """Each part prefers another source, so that their second stages differ."""
        favourite = "abc"[int(candidates.labels[:5].sum()) % 3]
        return [sign * sum(1 + (s.name == favourite) for s in c) for c in candidates.curricula]

    def watched(engine, jobs, rows, description):
        cohorts.setdefault(description, []).append(len(jobs))
        return train(engine, jobs, rows, description)

    cohorts, train = {}, Engine._train
    expected = run("apart", folds=3, probe=probe, store=tmp_path / "other")
    monkeypatch.setattr(hardware, "is_gpu", lambda device: True)
    monkeypatch.setattr(Engine, "_train", watched)
    found = run(folds=3, probe=probe)
    errors = found.test.calibration_error  # sums of floats, whose last digit depends on the CPU
    for name, expected_errors in expected.test.calibration_error.items():
        assert errors[name] == pytest.approx(expected_errors, abs=1e-5)
    same = replace(expected.test, calibration_error=errors)
    assert replace(found, cost=None) == replace(expected, cost=None, test=same)
    del cohorts["Probes"]  # on the halves of the pool
    firsts = {fold.curriculum[0] for fold in (found, *found.folds) if fold.curriculum}
    if sign == 1:
        assert len(firsts) > 1 and cohorts == {"Stages": [3, 3 * len(firsts)], "Finals": [2, 6]}
    else:
        assert not firsts and cohorts["Finals"] == [1, 3]


def test_a_limit_is_on_all_the_rows_and_test_rows_on_the_folds_sum(run, inputs):
    result = run(target=f"{inputs.target}@60", curriculum=[], folds=3, settings={"test_rows": 25})
    assert len(result.folds) == 3 and sum(f.rows for f in result.folds) == result.test.rows == 25


def test_a_large_target_or_one_with_test_rows_gets_no_folds(run, inputs, tmp_path, caplog):
    large = tiny.write_task(tmp_path / "large.csv", 1000)
    result = run("large", target=f"{large}@20", curriculum=[], folds=None)
    assert result.folds == [] and result.test.rows == pytest.approx(250, abs=10)  # in whole groups
    assert run(target=large, test=inputs.sources[2], curriculum=[], folds=4).folds == []
    assert "no outer folds" in caplog.text


def test_where_direct_wins_on_all_rows_the_folds_test_it_alone(run, tmp_path):
    result = run(folds=2, probe=lambda candidates: [-len(c) for c in candidates.curricula])
    assert result.verdict.outcome == "direct" and result.test.curriculum == result.test.direct
    assert {entry.get("fold") for entry in entries(tmp_path / "run", "trial")} == {None}


def test_a_ready_made_strategy_starts_afresh_in_each_fold(run, tmp_path):
    from tests.experiment.test_search import LastTwice

    run(folds=2, strategy=LastTwice(tacl_peft.Graph((tacl_peft.Stage(("b",), 2),), depth=2)))
    assert [e.get("fold") for e in entries(tmp_path / "run", "trial")] == [None, None, 0, 1, 0, 1]


def test_both_finals_choose_their_rate_on_the_pool_from_one_list(run, inputs, tmp_path):
    settings = {"final.rate": None, "final.rates": [1e30, 1e-9, 1e-2], "final.steps": 30}
    result = run(curriculum=inputs.sources[:1], settings=settings)
    assert result.rates == {"curriculum": 1e-2, "direct": 1e-2}
    assert len(entries(tmp_path / "run", "held_out")) == 1 + 2 * 3
    fixed = run("fixed", settings | {"final.rate": 1e-2}, curriculum=inputs.sources[:1])
    assert fixed.test == result.test and len(entries(tmp_path / "fixed", "held_out")) == 3


@pytest.fixture
def blind_model(tmp_path):
    """All its tokens look alike."""
    model = tiny.model()
    model.bert.embeddings.word_embeddings.weight.data.zero_()
    model.save_pretrained(tmp_path / "blind")
    tiny.tokenizer().save_pretrained(tmp_path / "blind")
    return tmp_path / "blind"


@pytest.mark.parametrize("order", [1, -1])
def test_the_best_base_and_pooling_are_chosen_and_exported(
    run, inputs, blind_model, tmp_path, order
):
    options = {"model": [blind_model, inputs.model][::order], "settings": {"pooling": "auto"}}
    result = run(depth=1, **options)
    assert (result.model, result.pooling) == (str(inputs.model), "mean")
    assert run(depth=1, **options) == result
    alone = run("alone", {"pooling": "mean"}, depth=1)
    assert replace(alone, cost=None) == replace(result, cost=None)
    assert tacl_peft.export(tmp_path / "run", tmp_path / "model").difference < 1e-4


def test_each_fold_chooses_its_start_without_its_test_rows(run, monkeypatch):
    def by_size(features, labels):
        sizes.append(len(labels))
        return tacl_peft.Estimate(float(len(sizes) in (1, 5, 3)))

    sizes = []
    monkeypatch.setattr(bases, "leave_one_out", by_size)
    result = run(curriculum=[], folds=2, settings={"pooling": "auto"})
    assert sizes == [96, 48, 48] * 2
    assert [fold.pooling for fold in (result, *result.folds)] == ["first", "mean", "first"]


def test_auto_skips_a_model_that_does_not_load_and_a_named_one_is_an_error(run, inputs, caplog):
    settings = {"auto.english": ["nobody/nothing", str(inputs.model)]}
    assert run(curriculum=[], model="auto", settings=settings).model == str(inputs.model)
    assert "Skipped the model nobody/nothing" in caplog.text
    with pytest.raises(tacl_peft.InputError, match="nobody/nothing"):
        run("named", curriculum=[], model=f"{inputs.model},nobody/nothing")


@pytest.mark.parametrize(("finalists", "is_blind"), [(1, True), (2, False)])
def test_fine_tuning_decides_between_the_best_two_bases(
    run, inputs, blind_model, monkeypatch, finalists, is_blind
):
    rewards = iter([0.9, 0.8])  # ridge is misled
    monkeypatch.setattr(bases, "leave_one_out", lambda *_: tacl_peft.Estimate(next(rewards)))
    settings = {"auto.finalists": finalists, "pooling": "mean"}
    result = run(curriculum=[], model=[blind_model, inputs.model], settings=settings)
    assert (result.model == str(blind_model)) == is_blind


@pytest.mark.parametrize(("words", "tried"), [(tiny.WORDS, "ab"), (["жук", "кот", "дом"], "am")])
def test_auto_tries_the_bases_for_the_language_and_on_a_cpu_no_large_one(
    run, tmp_path, monkeypatch, words, tried
):
    names = {name: str(tiny.save(tmp_path / name)) for name in "abm"}
    auto = {"english": [names["a"], "huge", names["b"]], "multilingual": [names["m"], "vast"]}
    texts = [" ".join(row) for row in np.random.default_rng(0).choice(words, (24, 6))]
    loaded, load = [], Bases.starts
    monkeypatch.setattr(Bases, "starts", lambda own, name: loaded.append(name) or load(own, name))
    rows = pd.DataFrame({"text": texts, "label": ["x", "y"] * 12})
    settings = {"auto": auto | {"large": ["huge", "vast"], "finalists": 1}}
    run(target=rows, curriculum=[], model="auto", settings=settings)
    assert list(dict.fromkeys(loaded)) == [names[name] for name in tried]


def test_mean_pooling_is_for_the_packed_architectures(run, tmp_path):
    model = tiny.save(tmp_path / "mpnet", "mpnet")
    assert run(curriculum=[], model=model, settings={"pooling": "auto"}).pooling == "first"
    with pytest.raises(tacl_peft.InputError, match="pooling=auto"):
        run("mean", {"pooling": "mean"}, curriculum=[], model=model)


def test_a_rare_class_stays_in_training_and_duplicates_in_one_fold(run, tmp_path):
    words = np.random.default_rng(0).choice(tiny.WORDS, (20, 6))
    texts = [" ".join(row) for row in words] * 2 + ["ba", "be"]
    rows = pd.DataFrame({"text": texts, "label": ["x", "y"] * 20 + ["rare"] * 2})
    result = run(target=rows, curriculum=[], folds=4)
    tested = [
        text for (text,) in json.loads((tmp_path / "run/predictions.json").read_text())["texts"]
    ]
    assert sorted(tested) == sorted(texts[:40]) and [fold.rows for fold in result.folds] == [10] * 4
    assert all(len(set(tested[start : start + 10])) == 5 for start in range(0, 40, 10))
