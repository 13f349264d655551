"""Whole runs, through the Python API."""

import gc
import itertools
import json
import math
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from sklearn.metrics import f1_score

import tacl_peft
from tacl_peft.data.labels import class_weights
from tacl_peft.data.sources import Sources
from tacl_peft.data.task import Task
from tacl_peft.engine.loop import Engine
from tacl_peft.searching.probes import Nodes
from tacl_peft.store import read_weights
from tacl_peft.training import bases
from tests import tiny
from tests.journals import read_lines

pytestmark = pytest.mark.slow


def longer_is_better(candidates):
    return [len(curriculum) for curriculum in candidates.curricula]


def trials(folder):
    return [e for e in read_lines(folder / "journal.jsonl") if e["event"] == "trial"]


@pytest.mark.parametrize(
    ("strategy", "mode"),
    [("greedy", "lora"), ("mcts", "lora"), ("mcts", "full"), ("random", "full")],
)
def test_a_result_is_what_the_test_predictions_show(run, tmp_path, strategy, mode):
    result = run(strategy=strategy, mode=mode, budget=7, probe="loss")
    assert json.loads((tmp_path / "run/result.json").read_text()) == asdict(result)
    found = json.loads((tmp_path / "run/predictions.json").read_text())
    for name in "curriculum", "direct":
        scores = [f1_score(found["labels"], seed, average="macro") for seed in found[name]]
        assert getattr(result.test, name) == pytest.approx(sum(scores) / 2)
    assert result.verdict.delta == pytest.approx(result.test.curriculum - result.test.direct)
    assert result.test.direct > result.test.majority == pytest.approx(1 / 6)
    assert result.cost.stages_by_rank == [len(list((tmp_path / "store" / mode).iterdir()))]


def test_a_helpful_source_is_found_and_judged_better(run, tmp_path):
    classes = tuple("pqrstu")
    helper = tiny.write_task(tmp_path / "helper.csv", 600, classes, seed=5)
    noise = pd.read_csv(tiny.write_task(tmp_path / "noise.csv", 600, classes, seed=6))
    noise.assign(label=noise.label.sample(frac=1, random_state=0).to_numpy()).to_csv(
        tmp_path / "noise.csv"
    )
    target = tiny.write_task(tmp_path / "target.csv", 600, classes, seed=7)
    settings = {"stage.steps": 100, "batch_size": 16, "rate": 1e-2, "final.rate": 1e-2}
    result = run(
        target=f"{target}@48", tasks=[helper, tmp_path / "noise.csv"], depth=1, settings=settings
    )
    assert (result.curriculum, result.verdict.outcome) == (["helper"], "better")


def test_with_no_curriculum_only_direct_is_fine_tuned(run, inputs, tmp_path):
    result = run(
        curriculum=[], test=inputs.fresh, settings={"final.steps": None, "final.passes": 1}
    )
    assert (result.verdict.outcome, result.stages) == ("direct", [])
    assert list(result.candidates) == ["frozen", "direct"]
    assert result.test.curriculum == result.test.direct
    one_pass = sum(len(text.split()) + 2 for text in pd.read_csv(inputs.target).text)
    assert result.cost.train_tokens == 3 * one_pass  # the two halves, and two seeds


def test_the_search_never_sees_the_test_rows(run, tmp_path):
    for name, seed in ("one", 8), ("two", 9):
        run(
            name,
            test=tiny.write_task(tmp_path / "t.csv", 30, ("billing", "bug", "question"), seed),
            probe="loss",
        )
    assert trials(tmp_path / "one") == trials(tmp_path / "two") != []


def test_a_node_is_the_same_under_every_strategy_order_and_cohort(run, inputs, tmp_path):
    first = run("greedy", probe=longer_is_better, store=tmp_path / "s1")
    assert first.curriculum == ["a", "a"]
    node = first.stages[-1].node
    edges = {"edges": {"root": ["a", "b"], "a": "a"}, "cohort": 1}
    others = [
        run(
            "mcts",
            edges,
            strategy="mcts",
            probe=longer_is_better,
            tasks=inputs.sources[::-1],
            store=tmp_path / "s2",
        ),
        run(
            "stock", {"backend": "stock"}, curriculum=[inputs.sources[0]] * 2, store=tmp_path / "s3"
        ),
    ]
    assert [result.stages for result in others] == [first.stages] * 2
    for store in "s2", "s3":
        tiny.assert_same(
            *(read_weights(tmp_path / s / f"lora/{node}.safetensors") for s in (store, "s1"))
        )


def test_another_target_reuses_the_nodes_and_an_edited_source_does_not(run, inputs, tmp_path):
    source = tiny.write_task(tmp_path / "source.csv", seed=4)
    run("cold", tasks=[source, inputs.sources[0]], depth=1)
    warm = run("warm", tasks=[source, inputs.sources[0]], depth=1, target=inputs.sources[2])
    assert (warm.cost.stages_trained, warm.cost.stages_reused) == (0, 2)
    tiny.write_task(source, seed=5)
    edited = run("edited", tasks=[source, inputs.sources[0]], depth=1)
    assert (edited.cost.stages_trained, edited.cost.stages_reused) == (1, 1)


def test_a_task_that_comes_again_takes_its_next_rows(run, inputs):
    result = run(curriculum=[inputs.sources[0]] * 4)
    assert [(s.first_row, s.rows) for s in result.stages] == [(0, 24), (24, 24), (36, 24), (0, 24)]


def test_stages_repeat_a_winner(run, inputs, tmp_path):
    tasks = [f"{source}@40" for source in inputs.sources]
    winner = run(tasks=tasks, probe=longer_is_better, depth=3)
    settings = {
        "tasks": list(map(str, inputs.sources)),
        "stages": asdict(winner)["stages"],
        "stage.steps": 1,
    }
    again = run("again", settings, curriculum=None, store=tmp_path / "cold")
    assert (again.stages, again.test) == (winner.stages, winner.test)


def test_the_base_is_loaded_once_and_nodes_are_small(run, inputs, tmp_path, monkeypatch):
    loads, load_base = [], bases.load_base
    monkeypatch.setattr(bases, "load_base", lambda *a: loads.append(a) or load_base(*a))
    run(strategy="mcts", budget=12)
    assert len(loads) == 1
    names = {name for path in (tmp_path / "store/lora").iterdir() for name in read_weights(path)}
    assert names and all(".lora_" in name or name.startswith("head.") for name in names)


def test_full_mode_retrains_what_its_disk_cap_dropped(run, tmp_path):
    roomy = run("roomy", mode="full", probe=longer_is_better, store=tmp_path / "large")
    cap = int(1.5 * max(path.stat().st_size for path in (tmp_path / "large/full").iterdir()))
    tight = run("tight", {"disk_cap": cap}, mode="full", probe=longer_is_better)
    assert sum(path.stat().st_size for path in (tmp_path / "store/full").iterdir()) <= cap
    assert tight.cost.stages_trained > roomy.cost.stages_trained
    assert (tight.stages, tight.test) == (roomy.stages, roomy.test)


class LastTwice:
    """A strategy from outside the package."""

    def __init__(self, graph):
        self.queue, self.rewards = [(graph.stages[-1],) * 2, ()], {}

    def ask(self, n):
        return [self.queue.pop()] if self.queue else []

    def tell(self, curriculum, reward):
        self.rewards[curriculum] = reward

    def best(self):
        return max(self.rewards, key=len)


def test_a_users_own_strategy_and_probe(run):
    def spread(candidates):
        assert len(candidates.labels) == 72
        return [features.std() for features in candidates.features()]

    assert run("factory", strategy=LastTwice).curriculum == ["c", "c"]
    strategy = LastTwice(tacl_peft.Graph((tacl_peft.Stage(("b",), steps=2),), depth=2))
    result = run("object", strategy=strategy, probe=spread)
    assert [(s.tasks, s.steps) for s in result.stages] == [(["b"], 2)] * 2
    assert len(set(strategy.rewards.values())) == 2
    assert result.unreached == ["a", "c"]


@pytest.mark.parametrize("as_published", [False, True])
def test_a_constant_predictor_wins_only_as_published(run, monkeypatch, as_published):
    def validate(nodes):
        return [tacl_peft.Validation(0.9 if c else 0.5, 1, 1, bool(c)) for c in nodes.curricula]

    monkeypatch.setattr(Nodes, "validate", validate)
    assert len(run(settings={"as_published": as_published}).curriculum) == 2 * as_published


def test_a_constant_final_is_flagged(run, tmp_path):
    """The tokenizer knows none of these words, so every text looks alike."""
    rows = pd.DataFrame({"text": [f"unknown{n}" for n in range(40)], "label": [0, 1, 1, 1] * 10})
    result = run(target=rows, metric="f1", depth=1)
    assert all(trial["constant"] for trial in trials(tmp_path / "run"))
    assert (result.curriculum, result.test.constant) == ([], ["frozen", "direct"])
    assert result.test.direct == result.test.majority


def test_a_failed_trial_does_not_end_the_search(run):
    def probe(candidates):
        return [math.nan if c and c[0].name != "c" else len(c) for c in candidates.curricula]

    assert run(probe=probe, depth=1).curriculum == ["c"]


def test_a_diverged_final_gives_no_verdict(run, tmp_path):
    with pytest.raises(tacl_peft.TaclError, match="diverged"):
        run(curriculum=[], settings={"final.rate": 1e30})
    assert not (tmp_path / "run/result.json").exists()


def test_data_from_python_gives_the_result_of_its_file(run, inputs):
    frames = {path.stem: Dataset.from_pandas(pd.read_csv(path)) for path in inputs.sources}
    from_files = run("files", strategy="random")
    from_python = run("python", strategy="random", target=pd.read_csv(inputs.target), tasks=frames)
    assert (from_python.stages, from_python.test) == (from_files.stages, from_files.test)


def test_a_target_in_the_graph_leaves_it_and_keeps_its_limit(run, inputs, caplog):
    result = run(target="tickets", tasks=[f"{inputs.target.parent}@20"], budget=2)
    assert "20 training rows" in caplog.text
    assert (result.trials, result.unreached) == (2, ["a", "b"])


@pytest.mark.parametrize("strategy", ["greedy", "mcts"])
def test_a_batch_of_trials_reaches_the_engine_together(run, monkeypatch, strategy):
    sizes, train = [], Engine._train
    monkeypatch.setattr(
        Engine,
        "_train",
        lambda e, jobs, *a, **k: sizes.append(len(jobs)) or train(e, jobs, *a, **k),
    )
    run(strategy=strategy, budget=4, depth=1)
    assert sizes[:2] == [3, 4]  # the stages, and then their probes beside direct's


def test_memory_is_flat_over_200_nodes_of_200_tasks(run, tmp_path, monkeypatch):
    for number in range(200):
        tiny.write_task(tmp_path / f"graph/{number:03}.csv", 8, seed=100 + number)
    live, reads, read = [], [], Sources.read
    monkeypatch.setattr(Sources, "read", lambda s, *a: reads.append(a[0]) or read(s, *a))

    def probe(candidates):
        if live:  # before the first, the likeness has read a sample of each
            assert set(reads) == {c[0].name for c in candidates.curricula if c}
        reads.clear()
        gc.collect()
        live.append(sum(o.nbytes for o in gc.get_objects() if type(o) is torch.Tensor))
        return [found.score for found in candidates.validate()]

    result = run(
        tasks=[tmp_path / "graph"], depth=1, probe=probe, settings={"width": 20, "stage.steps": 1}
    )
    assert result.cost.stages_trained == 200
    assert max(live[2:]) <= live[1]


@pytest.mark.parametrize(
    ("labels", "weights"), [([0, 0, 0, 1], [2 / 3, 2]), ([0, 1, 1, 1], [1, 1])]
)
def test_under_f1_the_second_class_is_weighted_up_only_if_it_is_the_rarer(labels, weights):
    task = Task("t", tiny.kind(2), "f1", ("text",), "label")
    assert class_weights("auto", task, np.array(labels))[[0, -1]] == pytest.approx(weights)


def test_class_weights_move_answers_to_a_rare_class(run, tmp_path):
    rows = pd.read_csv(tiny.write_task(tmp_path / "all.csv", 600, ("common", "rare")))
    skewed = pd.concat([rows[rows.label == "common"][:190], rows[rows.label == "rare"][:10]])
    answered = {}
    for name, weights in {"none": "none", "default": None, "own": {"Rare": 19}}.items():
        settings = weights and {"class_weights": weights}
        run(name, target=skewed, test=rows[400:], curriculum=[], settings=settings)
        answered[name] = json.loads((tmp_path / name / "predictions.json").read_text())["direct"][0]
    assert answered["own"] == answered["default"]
    assert sum(answered["default"]) > sum(answered["none"])
    run("accuracy", target=skewed, test=rows[400:], curriculum=[], metric="accuracy")
    unweighted = json.loads((tmp_path / "accuracy/predictions.json").read_text())["direct"][0]
    assert unweighted == answered["none"]
    with pytest.raises(tacl_peft.InputError, match="Did you mean 'rare'"):
        run(target=skewed, curriculum=[], settings={"class_weights.rarr": 2})


def test_a_hundred_classes_of_which_some_are_rare(run, tmp_path, caplog):
    words = list(itertools.combinations(tiny.WORDS, 2))[::17][:100]
    rows = [
        (" ".join(own * (row + 1)), f"class {number}")
        for number, own in enumerate(words)
        for row in range(1 if number < 5 else 4)
    ]
    result = run(target=pd.DataFrame(rows, columns=["text", "label"]), curriculum=[], folds=4)
    assert (result.metric, result.test.rows) == ("macro_f1", 380)
    assert result.test.direct > 10 * result.test.majority
    assert "'class 0'" in caplog.text and "never tested" in caplog.text
    assert "With 100 classes" in (tmp_path / "run/report.html").read_text("utf-8")
