"""`--dry-run` and `--time-limit`, on a clock that only the engine's work moves."""

import json
import time
from collections import Counter
from dataclasses import replace

import pytest

from tacl_peft.engine.loop import Engine
from tacl_peft.views.terminal import plan_table, summary
from tests import tiny
from tests.journals import read_lines

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _clock(monkeypatch):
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


def ever_deeper(candidates):
    found = zip(candidates.curricula, candidates.validate(), strict=True)
    return [len(curriculum) - 0.01 * own.loss for curriculum, own in found]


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


@pytest.mark.parametrize("folds", [1, 3])
def test_the_time_limit_holds_with_the_finals_and_can_be_raised(run, tmp_path, folds):
    options = {"strategy": "halving", "probe": ever_deeper, "folds": folds}
    whole = run("whole", store=tmp_path / "other", **options)
    limit = 0.7 * whole.cost.seconds
    cut = run(time_limit=limit, **options)
    assert 0.5 * limit < cut.cost.seconds <= limit and 1 < cut.trials < whole.trials
    assert cut.stopped == "time_limit" and "ended by its time limit" in summary(cut)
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
    run(time_limit="1h", dry_run=True, **options)
    assert "fine-tuned" in caplog.text and "leaves out" not in caplog.text
    caplog.clear()
    run(time_limit="2s", dry_run=True, **options)
    assert "fine-tuned" not in caplog.text and f"leaves out the model {other}" in caplog.text


def test_a_limit_too_short_for_the_finals_says_so_and_still_answers(run, caplog):
    assert "whatever the time limit" in plan_table(run(time_limit="1s", dry_run=True))
    result = run(time_limit="1s")
    assert (result.trials, result.verdict.outcome) == (0, "direct")
    assert "no time for a trial" in caplog.text and "had to stop" in summary(result)
