"""A run keeps what it began with, whatever a later version or another day would choose."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import tacl_peft
from tacl_peft import InputError
from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.config.resolve import FORMAT_1, flattened, load_config, read_yaml
from tacl_peft.config.schema import Config
from tacl_peft.evaluation.finals import Finals
from tacl_peft.searching.strategies.greedy import Greedy
from tests import tiny


def interrupted(run, *arguments, **options):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Finals, "untrained", interrupt)
        run(*arguments, **options)


def test_format_1_has_a_value_for_every_setting():
    every = Config().model_dump(exclude={"format", "compare"})
    assert flattened(read_yaml(FORMAT_1)["any mode"]).keys() == flattened(every).keys()


@pytest.mark.parametrize(
    ("given", "depth"), [({}, 5), ({"format": 1}, 2), ({"as_published": True}, 2)]
)
def test_only_a_config_with_no_format_gets_later_defaults(later_defaults, given, depth):
    later_defaults(depth=5)
    assert load_config(None, given, {"strategy": "greedy"}).depth == depth


def test_our_configs_have_no_format():
    paths = list(Path(__file__).parents[2].glob("configs/**/*.yaml"))
    assert paths and [path for path in paths if "format" in read_yaml(path)] == []


@pytest.mark.slow
def test_a_runs_config_says_its_format_and_gives_its_settings(run, tmp_path, later_defaults):
    later_defaults(depth=1)
    result = run()
    later_defaults(depth=3)
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["format"] == 1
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
    before = path.read_bytes()
    path.write_bytes(before[:20])
    assert run(budget=1) == first and path.read_bytes() == before


@pytest.mark.slow
def test_a_larger_budget_that_was_interrupted_is_not_taken_for_finished(run):
    assert run(budget=2).trials == 2
    interrupted(run, budget=4)
    assert run(budget=4).trials == 4


def test_a_source_that_was_skipped_stays_so_and_one_that_was_read_is_needed(run, tmp_path):
    settings = {"local": str(tmp_path / "copies"), "default_group": "cr,subj"}
    options = {"tasks": None, "settings": settings, "depth": 1}
    first = tiny.write_task(
        tmp_path / "copies/cr/train.csv", labels=("negative", "positive"), seed=8
    )
    interrupted(run, **options)
    tiny.write_task(tmp_path / "copies/subj/train.csv", labels=("objective", "subjective"), seed=9)
    assert run(**options).skipped == ["subj"]
    assert run("new", **options).skipped == []
    first.unlink()
    with pytest.raises(InputError, match="Expected training rows"):
        run(**options)


def test_a_run_that_another_process_began_meanwhile_is_not_overwritten(run, tmp_path, monkeypatch):
    opened = Setup.opened

    def after_another(setup):
        monkeypatch.setattr(Setup, "opened", opened)
        run(seed=1, budget=1)
        return opened(setup)

    monkeypatch.setattr(Setup, "opened", after_another)
    with pytest.raises(InputError, match="seed: 1, now 0"):
        run(budget=1)
    assert load_config(tmp_path / "run/config.yaml").seed == 1


def test_another_probe_of_the_same_name_is_another_run(run):
    run(probe=lambda candidates: [len(path) for path in candidates.curricula], depth=1)
    with pytest.raises(InputError, match="your strategy or probe: other code"):
        run(probe=lambda candidates: [-len(path) for path in candidates.curricula], depth=1)
