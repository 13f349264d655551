"""A run keeps what it began with, whatever a later version or another day would choose."""

from dataclasses import replace

import pytest

import tacl_peft
from tacl_peft import InputError
from tacl_peft.config.resolve import flattened, read_yaml, setting_keys
from tacl_peft.experiment import main, request
from tacl_peft.searching.strategies import Greedy
from tacl_peft.training.run import Run
from tests import tiny


def interrupted(run, *arguments, **options):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(main, "_test", interrupt)
        run(*arguments, **options)


@pytest.mark.slow
def test_a_runs_config_has_every_setting_and_repeats_the_run(run, tmp_path, later_defaults):
    later_defaults(depth=1)
    result = run()
    later_defaults(depth=3)
    stored = flattened(read_yaml(tmp_path / "run/config.yaml"))
    every = {key for key in setting_keys() if not key.startswith("compare")} - {"target"}
    assert stored["format"] == 2 and every <= stored.keys()
    again = tacl_peft.search(tmp_path / "run/config.yaml", output=tmp_path / "again")
    assert replace(again, cost=None) == replace(result, cost=None)


@pytest.mark.slow
def test_an_unfinished_run_keeps_the_defaults_of_its_own_day(run, later_defaults):
    later_defaults(depth=1, warmup=0.3)
    whole = run("whole")
    interrupted(run)
    later_defaults(depth=3, warmup=0.0)
    assert replace(run(), cost=None) == replace(whole, cost=None)
    assert run(force=True).trials > whole.trials


def test_a_setting_that_was_given_cannot_be_dropped(run):
    run(depth=1)
    with pytest.raises(InputError, match="depth: 1, now 2"):
        run()


def test_a_finished_run_keeps_its_result_under_a_new_rule(run, tmp_path, monkeypatch):
    options = {"probe": lambda candidates: list(map(len, candidates.curricula)), "depth": 1}
    first = run(**options)
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")}
    monkeypatch.setattr(Greedy, "best", lambda _: ())
    assert run(**options) == first and first.curriculum
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("name", ["result.json", "predictions.json"])
def test_a_damaged_result_is_written_again_from_the_journal(run, tmp_path, name):
    first = run(budget=1)
    path = tmp_path / "run" / name
    path.write_bytes(path.read_bytes()[:20])
    again = run(budget=1)
    assert replace(again, cost=None) == replace(first, cost=None)
    assert again.cost.train_tokens == first.cost.train_tokens and tacl_peft.report(tmp_path / "run")


@pytest.mark.slow
def test_a_larger_budget_that_was_interrupted_is_not_taken_for_finished(run):
    assert run(budget=2).trials == 2
    interrupted(run, budget=4)
    assert run(budget=4).trials == 4


def test_a_source_that_was_skipped_stays_so_and_one_that_was_read_is_needed(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(request, "DEFAULT_SOURCES", ("cr", "subj"))
    settings = {"local": str(tmp_path / "copies")}
    options = {"tasks": None, "settings": settings, "depth": 1}
    first = tiny.write_task(
        tmp_path / "copies/cr/train.csv", labels=("negative", "positive"), seed=8
    )
    interrupted(run, **options)
    tiny.write_task(tmp_path / "copies/subj/train.csv", labels=("objective", "subjective"), seed=9)
    assert run(**options).skipped == ["subj"]
    assert run("new", **options).skipped == []
    monkeypatch.setattr(request, "DEFAULT_SOURCES", ("trec",))  # as a later version might
    assert run(**options).skipped == ["subj"]
    first.unlink()
    with pytest.raises(InputError, match="Expected training rows"):
        run(**options)


def test_a_run_that_another_process_began_meanwhile_is_not_overwritten(run, tmp_path, monkeypatch):
    opened = Run.opened

    def after_another(*arguments):
        monkeypatch.setattr(Run, "opened", opened)
        run(seed=1, budget=1)
        return opened(*arguments)

    monkeypatch.setattr(Run, "opened", after_another)
    with pytest.raises(InputError, match="seed: 1, now 0"):
        run(budget=1)
    assert read_yaml(tmp_path / "run/config.yaml")["seed"] == 1


def test_another_probe_of_the_same_name_is_another_run(run):
    run(probe=lambda candidates: [len(path) for path in candidates.curricula], depth=1)
    with pytest.raises(InputError, match="your strategy or probe: other code"):
        run(probe=lambda candidates: [-len(path) for path in candidates.curricula], depth=1)
