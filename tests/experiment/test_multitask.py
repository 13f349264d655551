"""The command `multitask`, from its input to its result."""

import json
from dataclasses import replace
from statistics import fmean

import pandas as pd
import pytest
from click.testing import CliRunner

import tacl_peft
from tacl_peft import InputError
from tacl_peft.cli.main import main
from tacl_peft.engine.loop import Engine
from tacl_peft.store import read_weights
from tacl_peft.training.epochs import Epochs
from tests import tiny

pytestmark = pytest.mark.slow

FINAL = "finals/multitask.safetensors"


@pytest.mark.parametrize("variant", ["heads", "baseline", "ensemble"])
def test_one_model_learns_every_task(multitask, tmp_path, variant):
    tasks = [
        tiny.write_task(tmp_path / "topic.csv", 240, ("x", "y", "z"), seed=1),
        tiny.write_task(tmp_path / "score.csv", 240, (), seed=2, pair=True),
    ]
    settings = {"multitask.samples": 480, "multitask.epochs": 3, "batch_size": 16, "rate": 2e-2}
    result = multitask(tasks=tasks, variant=variant, settings=settings)
    assert min(result.tasks.values()) > 0.75 > max(d.majority for d in result.details.values())
    assert result.low < result.score == fmean(result.tasks.values()) < result.high


def test_the_command_line_trains_shows_predicts_and_reports(inputs, tmp_path):
    def call(*flags):
        done = CliRunner().invoke(main, list(map(str, flags)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    run, tasks = tmp_path / "run", ",".join(map(str, inputs.sources))
    flags = "--tasks", tasks, "-m", inputs.model, "--set", "multitask.epochs=2", "-o", run
    result = json.loads(call("multitask", *flags, "--sampler", "round-robin", "--json"))
    assert result == json.loads((run / "result.json").read_text())
    assert (result["variant"], list(result["tasks"])) == ("heads", ["a", "b", "c"])
    assert f"mean score of {100 * result['score']:.1f}" in call("show", run)
    lines = call("predict", run, inputs.target, "--task", "c", "--json").splitlines()
    assert {json.loads(line)["label"] for line in lines} <= {"no", "yes"} and len(lines) == 96
    scored = json.loads(call("evaluate", run, inputs.sources[1], "--task", "b", "--json"))
    assert (scored["rows"], scored["left_out"]) == (15, 45)
    page = (run / "report.html").read_text()
    assert all(f"<figcaption><b>{name}</b>" in page for name in "abc") and "a and b" in page


def test_it_keeps_the_best_epoch_and_stops_when_the_validation_rows_stop_gaining(
    multitask, tmp_path, monkeypatch
):
    scores, models = iter([0.3, 0.6, 0.5, 0.6, 0.9]), []

    def validate(_, model):
        models.append(model)
        return [next(scores)] * 3

    monkeypatch.setattr(Epochs, "_validate", validate)
    result = multitask(settings={"multitask.epochs": 5})
    assert (result.best_epoch, len(result.epochs)) == (2, 4)
    tiny.assert_same(read_weights(tmp_path / "run" / FINAL), models[1], 0)


def test_the_test_rows_decide_nothing(multitask, inputs, tmp_path):
    from datasets import Dataset, DatasetDict

    def with_test_labels(change):
        rows = pd.read_csv(inputs.sources[0])
        test = rows[45:].assign(label=change(rows.label[45:].to_numpy()))
        parts = {"train": rows[:45], "validation": test}
        own = {k: Dataset.from_pandas(v, preserve_index=False) for k, v in parts.items()}
        return {"a": DatasetDict(own), "c": inputs.sources[2]}

    right = multitask("right", tasks=with_test_labels(lambda labels: labels))
    wrong = multitask("wrong", tasks=with_test_labels(lambda labels: labels[::-1]))
    assert right.epochs == wrong.epochs and right.tasks["a"] != wrong.tasks["a"]
    tiny.assert_same(*(read_weights(tmp_path / name / FINAL) for name in ("right", "wrong")), 0)


def test_no_task_trains_on_a_text_that_another_is_scored_on(multitask, tmp_path, monkeypatch):
    first = tiny.write_task(tmp_path / "first.csv", 200)
    rows = pd.read_csv(first).sample(frac=1, random_state=0)
    rows.assign(label=["p", "q", "r", "s"] * 50).to_csv(tmp_path / "second.csv", index=False)
    trained, scored, train, predict = set(), set(), Engine._train, Engine.predict

    def texts(examples):
        return {tuple(examples.take(n[None]).ids) for n in examples.lengths.argsort()}

    def noting_train(engine, jobs, *arguments, **options):
        trained.update(texts(jobs[0].examples))
        return train(engine, jobs, *arguments, **options)

    def noting_predict(engine, weights, examples):
        scored.update(texts(examples))
        return predict(engine, weights, examples)

    monkeypatch.setattr(Engine, "_train", noting_train)
    monkeypatch.setattr(Engine, "predict", noting_predict)
    assert multitask(tasks=[first, tmp_path / "second.csv"]).leaks_removed == 0
    assert trained and scored and not trained & scored


@pytest.mark.parametrize(
    ("variant", "mode"), [("heads", "lora"), ("ensemble", "lora"), ("task-attention", "full")]
)
def test_an_interrupted_run_goes_on_from_its_last_epoch(
    multitask, tmp_path, monkeypatch, variant, mode
):
    settings = {"multitask.epochs": 3, "multitask.patience": 3}
    options = {"variant": variant, "mode": mode, "settings": settings}
    whole, firsts, train = multitask("whole", **options), [], Engine._train

    def interrupted(engine, jobs, *arguments, **others):
        firsts.append(jobs[0].first_step)
        if len(firsts) == 3:
            raise KeyboardInterrupt
        return train(engine, jobs, *arguments, **others)

    monkeypatch.setattr(Engine, "_train", interrupted)
    with pytest.raises(KeyboardInterrupt):
        multitask(**options)
    assert tacl_peft.show(tmp_path / "run", quiet=True) is None
    assert replace(multitask(**options), cost=None) == replace(whole, cost=None)
    assert firsts == [0, 4, 8, 8]
    tiny.assert_same(*(read_weights(tmp_path / name / FINAL) for name in ("run", "whole")))
    assert not (tmp_path / "run/checkpoint.safetensors").exists()


def test_a_changed_run_is_refused(multitask):
    multitask()
    with pytest.raises(InputError, match=r"multitask\.variant"):
        multitask(variant="id")


def test_it_starts_from_a_curriculum_and_shares_its_nodes(multitask, run, inputs, tmp_path):
    import transformers

    model = tiny.save(tmp_path / "base", auto=transformers.AutoModelForMaskedLM)
    options = {"model": model, "tasks": inputs.sources[:2]}
    plain = multitask("plain", **options)
    after = multitask("after", curriculum=["mlm", inputs.sources[2]], **options)
    assert (after.curriculum, after.cost.stages_trained) == (["mlm", "c"], 2)
    assert after.epochs != plain.epochs
    run("single", model=model, curriculum=[inputs.sources[2]], settings={"batch_size": 6})
    cost = multitask("reusing", curriculum=[inputs.sources[2]], **options).cost
    assert (cost.stages_trained, cost.stages_reused) == (0, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variant": "head"}, "Unknown variant 'head'.*heads"),
        ({"sampler": "loop"}, "Unknown sampler 'loop'.*looped"),
        ({"tasks": ["rte"]}, "at least two tasks"),
        ({"sampler": "round-robin", "settings": {"batch_size": 2}}, "batch_size=3"),
        ({"variant": "pcgrad", "settings": {"batch_size": 2}}, "batch_size=3"),
        ({"tasks": ["rte", "rte+mnli"]}, "is a stage"),
        ({"tasks": ["rte", "mnli"], "curriculum": "mnli"}, "curriculum names mnli"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(multitask, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        multitask(model=tmp_path / "absent", **changes)
    assert not (tmp_path / "run").exists()
