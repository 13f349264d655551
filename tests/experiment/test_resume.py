import shutil
from dataclasses import replace

import pytest
from filelock import FileLock

from tacl_peft import InputError
from tacl_peft.engine import hardware
from tacl_peft.engine.loop import Engine
from tacl_peft.store import read_weights
from tests import tiny

pytestmark = pytest.mark.slow


def without_cost(result):
    return replace(result, cost=None)


@pytest.fixture
def cohorts(monkeypatch):
    """Records the size of each cohort, and interrupts the one numbered `stop`."""

    class Cohorts(list):
        stop = None

    seen, train = Cohorts(), Engine._train

    def counted(engine, jobs, *arguments, **options):
        if len(seen) == seen.stop:
            seen.stop = None
            raise KeyboardInterrupt
        seen.append(len(jobs))
        return train(engine, jobs, *arguments, **options)

    monkeypatch.setattr(Engine, "_train", counted)
    return seen


def test_the_default_search_goes_on_to_the_same_result_wherever_it_stopped(
    default_run, tmp_path, cohorts
):
    whole = default_run("whole", folds=2)
    assert whole.curriculum
    for stop in range(0, len(cohorts), 4):
        options = {"store": tmp_path / f"store{stop}", "folds": 2}
        cohorts.clear()
        cohorts.stop = stop
        with pytest.raises(KeyboardInterrupt):
            default_run(f"run{stop}", **options)
        assert without_cost(default_run(f"run{stop}", **options)) == without_cost(whole)


def test_a_finished_run_trains_nothing_and_needs_no_store(run, tmp_path, cohorts):
    first = run(strategy="random")
    shutil.rmtree(tmp_path / "store")
    cohorts.stop = len(cohorts)
    assert run(strategy="random") == first


@pytest.mark.parametrize("strategy", ["greedy", "mcts"])
def test_a_larger_budget_runs_only_new_work(run, tmp_path, strategy):
    options = {"strategy": strategy, "probe": "loss"}
    whole = run("whole", budget=7, store=tmp_path / "other", **options)
    assert run(budget=3, **options).trials == 3
    journal = (tmp_path / "run/journal.jsonl").read_text()
    longer = run(budget=7, **options)
    assert without_cost(longer) == without_cost(whole)
    assert longer.cost.stages_trained == whole.cost.stages_trained
    after = (tmp_path / "run/journal.jsonl").read_text()
    assert after.startswith(journal) and after.count('"trial"') == whole.trials


def test_a_changed_run_is_refused_with_the_difference_and_force_keeps_the_old(run, tmp_path):
    target = tiny.write_task(tmp_path / "target.csv", seed=7)
    run(target=target, budget=1)
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")}
    with pytest.raises(InputError, match=r"lora\.rank: 8, now 2"):
        run(target=target, budget=1, settings={"lora.rank": 2})
    tiny.write_task(target, seed=8)
    with pytest.raises(InputError, match="the pool: other rows"):
        run(target=target, budget=1)
    run(target=target, budget=1, force=True)
    assert all(
        (tmp_path / "run.old1" / path.name).read_bytes() == old for path, old in before.items()
    )


def test_a_changed_base_is_refused(run, tmp_path):
    run(model=tiny.save(tmp_path / "bert"), budget=1)
    with pytest.raises(InputError, match="other weights"):
        run(model=tiny.save(tmp_path / "bert", intermediate_size=16), budget=1)


def test_a_run_keeps_its_precision_on_other_hardware(run, monkeypatch):
    monkeypatch.setattr(hardware, "native_precision", lambda device: "fp32")
    run(budget=1, settings={"precision": "auto"})
    monkeypatch.setattr(hardware, "native_precision", lambda device: "bf16")
    assert run(budget=2, settings={"precision": "auto"}).cost.precision == "fp32"


def test_a_bf16_run_does_not_go_on_where_that_is_emulated(run, monkeypatch):
    monkeypatch.setattr(hardware, "native_precision", lambda device: "bf16")
    first = run(budget=1, settings={"precision": "auto"})
    monkeypatch.setattr(hardware, "native_precision", lambda device: "fp32")
    assert run(budget=1, settings={"precision": "auto"}) == first
    with pytest.raises(InputError, match=r"began in bf16.*--set precision=bf16"):
        run(budget=2, settings={"precision": "auto"})


@pytest.mark.parametrize("force", [False, True])
def test_a_run_under_way_is_left_alone(run, tmp_path, force):
    run(budget=1)
    with FileLock(tmp_path / "run/.lock"), pytest.raises(InputError, match="Another process"):
        run(budget=1, force=force)


@pytest.mark.parametrize("searches", [False, True])
def test_damaged_weights_in_a_run_are_trained_again(run, inputs, tmp_path, searches):
    a, b, _ = inputs.sources
    options = {"curriculum": [a, f"{b}+target", a], "folds": 2}
    if searches:
        options = {"tasks": [a, f"{b}+target"], "strategy": "random", "depth": 4}
    options["settings"] = {"final.rate": None, "final.rates": [1e-9, 1e-2]}
    first = run(**options)
    files = {path: read_weights(path) for path in (tmp_path / "run").rglob("*.safetensors")}
    shutil.rmtree(tmp_path / "store")
    for path in files:
        path.write_bytes(b"torn")
    assert without_cost(run(**options)) == without_cost(first) and len(files) == 4
    for path, expected in files.items():
        tiny.assert_same(read_weights(path), expected)
