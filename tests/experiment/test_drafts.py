"""The model that a run has before its verdict."""

import pandas as pd
import pytest

import tacl_peft
from tacl_peft.experiment import main, prepare
from tacl_peft.searching.trials import TrialRunner
from tests import tiny


def interrupt(*_, **__):
    raise KeyboardInterrupt


@pytest.fixture
def like_the_target(tmp_path):
    return [tiny.write_task(tmp_path / "like.csv", 200, ("billing", "bug", "question"), seed=9)]


@pytest.mark.parametrize(
    ("owner", "name", "words"),
    [
        (prepare, "usable_stages", "bert, with only a head fitted"),
        (TrialRunner, "__call__", "bert, with only a head fitted"),
        (main, "tune", "after the curriculum below, with only a head fitted"),
        (main, "_test", "after the curriculum below, fine-tuned"),
    ],
)
def test_a_stopped_run_exports_its_best_so_far(
    run, ships, inputs, like_the_target, tmp_path, monkeypatch, caplog, owner, name, words
):
    options = {"tasks": like_the_target, "depth": 1, "probe": lambda c: map(len, c.curricula)}
    ships("curriculum")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, interrupt)
        run(**options)
    tacl_peft.export(tmp_path / "run", tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text()
    assert words in card and "no verdict yet" in card and "no verdict yet" in caplog.text
    of_run, of_export = (
        tacl_peft.predict(tmp_path / name, inputs.target) for name in ("run", "model")
    )
    assert [answer.label for answer in of_run] == [answer.label for answer in of_export]
    assert (pd.read_csv(inputs.target).label == [answer.label for answer in of_run]).mean() > 0.6
    for refused in {"pick": "direct"}, {"format": "encoder"}:
        with pytest.raises(tacl_peft.InputError, match="has not finished"):
            tacl_peft.export(tmp_path / "run", tmp_path / "other", **refused)

    result = run(**options)
    assert 0 < result.cost.first_model_seconds < result.cost.seconds
    assert not (tmp_path / "run/draft.safetensors").exists()


def test_quick_has_a_fine_tuned_model_before_its_search_at_no_cost(run, tmp_path, monkeypatch):
    expected = run("thorough", store=tmp_path / "other")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrialRunner, "__call__", interrupt)
        run(effort="quick")
    tacl_peft.export(tmp_path / "run", tmp_path / "model")
    assert "bert, fine-tuned on" in (tmp_path / "model/README.md").read_text()
    found = run(effort="quick")
    assert (found.test, found.cost.train_tokens) == (expected.test, expected.cost.train_tokens)


def test_a_command_that_is_refused_after_its_first_model_leaves_nothing(run, inputs, tmp_path):
    with pytest.raises(tacl_peft.InputError, match="missing"):
        run(model=[inputs.model, tmp_path / "missing"])
    assert not (tmp_path / "run").exists()


def test_an_old_run_stays_until_the_forced_one_has_begun(run, tmp_path, monkeypatch):
    old = run(depth=1, force=True)
    assert not (tmp_path / "run.old1").exists()
    monkeypatch.setattr(prepare, "usable_stages", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(force=True)
    assert tacl_peft.show(tmp_path / "run", quiet=True) == old
    assert not (tmp_path / "run/draft.safetensors").exists()
