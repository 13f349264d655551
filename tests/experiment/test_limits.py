"""`--dry-run` and `--time-limit`, on a clock that only the engine's work moves."""

import json
import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

import tacl_peft
from tacl_peft.console import Status
from tacl_peft.engine.heads import logits_of
from tacl_peft.engine.loop import Engine
from tacl_peft.experiment import estimates, extras
from tacl_peft.model.run_model import RunModel
from tacl_peft.views.terminal import plan_table
from tests import tiny
from tests.journals import read_lines
from tests.screens import summary

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A token takes 3 ms to train and 1 ms to read."""
    now, train, pool = [1.0], Engine._train, Engine.features

    def trained(engine, jobs, *arguments, **options):
        now[0] += sum(0.003 * job.tokens + 0.001 * len(job.examples.ids) for job in jobs)
        return train(engine, jobs, *arguments, **options)

    def read(engine, weights, examples):
        now[0] += 0.001 * len(weights) * len(examples.ids)
        return pool(engine, weights, examples)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Engine, "_train", trained)
    monkeypatch.setattr(Engine, "features", read)
    return now


def ever_deeper(candidates):
    found = zip(candidates.curricula, candidates.validate(), strict=True)
    return [len(curriculum) - 0.01 * validation.loss for curriculum, validation in found]


@pytest.mark.parametrize("folds", [1, 3])
def test_a_dry_run_writes_nothing_and_foresees_the_run(run, tmp_path, folds):
    options = {"probe": ever_deeper, "folds": folds, "settings": {"final.rate": None}}
    plan = run(dry_run=True, **options)
    assert not list(tmp_path.iterdir())
    assert plan.sources == {"a": 60, "b": 60, "c": 60} and "Estimated time" in plan_table(plan)
    result = run(**options)
    assert [(step.trials, step.stages) for step in plan.steps[:2]] == [(4, 3), (3, 3)]
    assert plan.seconds == pytest.approx(result.cost.seconds, rel=0.1)
    assert run(dry_run=True, **options).steps[0].stages == 0


@pytest.mark.parametrize(("effort", "folds"), [("thorough", 1), ("thorough", 3), ("quick", 3)])
def test_the_countdown_drops_the_work_of_a_curriculum_that_lost(
    run, clock, monkeypatch, effort, folds
):
    shown = Status(is_shown=True)
    monkeypatch.setattr(estimates, "status", lambda: shown)
    monkeypatch.setattr(estimates, "time", SimpleNamespace(monotonic=time.perf_counter))
    result = run(probe=lambda found: [-len(c) for c in found.curricula], folds=folds, effort=effort)
    assert not result.curriculum and shown.ends == pytest.approx(clock[0], rel=0.1)


@pytest.mark.parametrize("folds", [1, 3])
def test_the_time_limit_holds_with_the_finals_and_can_be_raised(run, tmp_path, folds):
    options = {"strategy": "halving", "probe": ever_deeper, "depth": 2, "folds": folds}
    whole = run("whole", store=tmp_path / "other", **options)
    limit = 0.7 * whole.cost.seconds
    cut = run(time_limit=limit, **options)
    assert 0.7 * limit < cut.cost.seconds <= limit and 1 < cut.trials < whole.trials
    assert cut.stopped == "time_limit" and "ended by its time limit" in summary(cut, tmp_path)
    journal = read_lines(tmp_path / "run/journal.jsonl")
    by_fold = Counter(entry.get("fold") for entry in journal if entry["event"] == "trial")
    assert max(by_fold.values()) == cut.trials
    assert run(time_limit=limit, **options) == cut
    assert replace(run(time_limit="1h30m", **options), cost=None) == replace(whole, cost=None)
    (kept,) = (tmp_path / "run").glob("result.old*.json")
    assert json.loads(kept.read_text()) == json.loads(cut.to_json())


def test_the_choice_of_a_base_keeps_to_its_share_of_a_limit(run, inputs, tmp_path, caplog):
    other = str(tiny.save(tmp_path / "other"))
    options = {"model": "auto", "settings": {"auto.english": [str(inputs.model), other]}}
    run(time_limit="1h", dry_run=True, verbose=True, **options)
    assert "fine-tuned" in caplog.text and "leaves out" not in caplog.text
    caplog.clear()
    run(time_limit="2s", dry_run=True, verbose=True, **options)
    assert "fine-tuned" not in caplog.text and f"leaves out the model {other}" in caplog.text


def test_a_limit_too_short_for_the_finals_says_so_and_still_answers(run, caplog, tmp_path):
    result = run(time_limit="1s")
    assert (result.trials, result.verdict.outcome) == (0, "direct")
    assert "even for the smallest finals" in caplog.text and "had to stop" in summary(
        result, tmp_path
    )


def tried(path, fold=None):
    lines = read_lines(path / "journal.jsonl")
    trials = [line for line in lines if line["event"] == "trial" and line.get("fold") == fold]
    return [(s["tasks"][0], s["steps"]) for trial in trials for s in trial["stages"]]


@pytest.mark.parametrize("folds", [1, 3])
def test_a_stage_that_does_not_fit_is_cut_to_the_time_left(run, tmp_path, folds):
    long = tiny.write_task(tmp_path / "long.csv", 3000, ("billing", "bug", "question"), seed=9)
    settings = {"stage.steps": None, "halving.rows": [64, 3000], "effort": "quick"}
    options = {"strategy": "halving", "tasks": [long], "folds": folds, "settings": settings}
    limit = 0.7 * run(dry_run=True, **options).seconds
    result = run(time_limit=limit, **options)
    assert 0.8 * limit < result.cost.seconds < limit
    (_, short), (_, cut) = tried(tmp_path / "run")
    assert short == 8 and 100 < cut < 375 and result.cost.stages_trained == 2
    assert all(
        tried(tmp_path / "run", n) == tried(tmp_path / "run") for n in range(len(result.folds))
    )
    (tmp_path / "run/result.json").unlink()  # as if it was killed just before its end
    assert replace(run(time_limit=limit, **options), cost=None) == replace(result, cost=None)


def test_a_limit_cuts_rates_seeds_and_the_search_but_no_step_of_what_ships(run, inputs, tmp_path):
    options = {"settings": {"final.steps": 24, "final.rate": None, "final.seeds": 3}, "depth": 1}
    options |= {"test": inputs.fresh, "probe": ever_deeper}
    whole = run("whole", store=tmp_path / "other", **options)
    limit = whole.cost.seconds / 2
    small = run(time_limit=limit, **options)
    assert 0.7 * limit < small.cost.seconds < limit and "with all its steps" in summary(
        small, tmp_path
    )
    assert small.test.seeds < 3 and small.trials > 1
    one_rate = options | {"settings": options["settings"] | {"final.rate": 5e-3, "final.seeds": 1}}
    run("unhurried", **one_rate)
    cut, full = (RunModel(tmp_path / name, "direct", None).final() for name in ("run", "unhurried"))
    tiny.assert_same(cut, full)
    assert run(time_limit=limit, **options) == small
    large = run(time_limit="9h", **options)
    # A final that trained in another cohort differs by float error, and so its calibration error.
    assert replace(large, cost=None, test=None) == replace(whole, cost=None, test=None)
    assert (large.test.seeds, large.test.intervals) == (3, whole.test.intervals)
    assert large.cost.first_model_seconds == small.cost.first_model_seconds


def test_with_no_time_to_fine_tune_the_frozen_base_ships(run, tmp_path):
    result = run(time_limit="10s", settings={"final.steps": 1000})
    assert (result.verdict.ship, list(result.candidates)) == ("frozen", ["frozen"])
    assert result.cost.seconds < 10 and "nothing was fine-tuned" in summary(result, tmp_path)
    assert tacl_peft.export(tmp_path / "run", tmp_path / "model").pick == "frozen"


@pytest.mark.in_full
def test_the_extras_count_towards_the_cost_and_stop_at_the_limit(run, clock, monkeypatch):
    def slow_fit(*arguments):
        clock[0] += 20
        return logits_of(*arguments)

    monkeypatch.setattr(extras, "logits_of", slow_fit)
    whole = run("whole", curriculum=[])
    assert len(whole.learning_curve) == 3 and whole.cost.seconds > 3 * 8 * 20
    cut = run(curriculum=[], settings={"time_limit": 300})
    assert cut.learning_curve == [] and "tfidf" in cut.test.baselines
    assert 270 <= cut.cost.seconds < 300


@pytest.mark.parametrize("strategy", ["halving", "greedy"])
def test_under_a_limit_the_nodes_of_a_warm_store_come_first(run, inputs, tmp_path, strategy):
    options = {"strategy": strategy, "depth": 1, "settings": {"width": 2}}
    run("warm", tasks=inputs.sources[2:], **options)
    run(time_limit="1h", **options)
    assert [name for name, _ in tried(tmp_path / "run")[:3]] == ["c", "a", "b"]
