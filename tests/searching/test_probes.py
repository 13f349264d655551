from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import tacl_peft
from tacl_peft.searching import probes as builtin
from tacl_peft.training import scoring as estimates
from tests import tiny
from tests.journals import read_lines

STRATEGIES = "halving", "greedy", "mcts"


def rewards(folder):
    trials = (e for e in read_lines(folder / "journal.jsonl") if e["event"] == "trial")
    return {">".join(s["tasks"][0] for s in e["stages"]): e["reward"] for e in trials}


@pytest.mark.parametrize("classes", [0, 3])
def test_ridge_is_what_leaving_each_row_out_gives(classes):
    random = np.random.default_rng(0)
    x = random.normal(size=(30, 5))
    x = (x - x.mean(0)) / (x - x.mean(0)).std()
    labels = x[:, :3].argmax(1) if classes else x[:, 0] + random.normal(size=30)
    y = np.eye(3)[labels] if classes else labels[:, None]

    def error(row, penalty):
        a, b = np.delete(x, row, 0), np.delete(y, row, 0)
        centred = a - a.mean(0)
        weight = np.linalg.solve(centred.T @ centred + penalty * np.eye(5), centred.T @ b)
        return (((x[row] - a.mean(0)) @ weight + b.mean(0) - y[row]) ** 2).sum()

    least = min(np.mean([error(row, p) for row in range(30)]) for p in estimates._PENALTIES)
    expected = 1 - least / y.var(0).sum()
    assert estimates.leave_one_out(
        7 * x + 3, tiny.kind(classes or 1).as_columns(labels)
    ).reward == pytest.approx(expected)


@pytest.mark.parametrize(("probe", "strategy"), [*zip(builtin.PROBES, cycle(STRATEGIES))])
@pytest.mark.slow
def test_each_probe_serves_a_search(run, tmp_path, strategy, probe):
    result = run(strategy=strategy, probe=probe, depth=2, budget=9, settings={"final.seeds": 1})
    found = {path: reward for path, reward in rewards(tmp_path / "run").items() if path}
    assert result.trials > 4 and None not in found.values() and len(set(found.values())) > 1


@pytest.mark.parametrize("probe", ["fisher", "distance"])
@pytest.mark.slow
def test_a_source_like_the_target_is_the_nearest(run, tmp_path, probe):
    classes = "billing", "bug", "question"
    alike = tiny.write_task(tmp_path / "alike.csv", 128, classes, seed=20)
    words = np.random.default_rng(0).choice(tiny.WORDS[40:], (128, 30))
    other = pd.DataFrame({"text": map(" ".join, words), "label": np.arange(128) % 3})
    result = run(tasks={"other": other, "alike": alike}, probe=probe, depth=1)
    assert result.curriculum == ["alike"]
    assert rewards(tmp_path / "run")[""] is None  # direct has no source to compare


@pytest.mark.parametrize(("folds", "tested"), [(1, 18), (4, 72)])
def test_cross_validation_measures_on_the_whole_pool(run, monkeypatch, folds, tested):
    def watched(task, logits, *others):
        sizes.add(len(logits))
        return estimates.measure(task, logits, *others)

    sizes = set()
    monkeypatch.setattr("tacl_peft.training.fold.measure", watched)

    def probe(candidates):
        (found,) = candidates.validate()
        binomial = (found.score * (1 - found.score) / tested) ** 0.5
        assert found.score_noise == pytest.approx(binomial, rel=0.2)
        assert np.std(found.calibrated_draws) == pytest.approx(found.calibrated_noise, rel=0.2)
        return [tacl_peft.Estimate(found.score)]

    run(probe=probe, budget=1, metric="accuracy", settings={"probe.folds": folds})
    assert sizes == {tested, 72}  # the halves hold every row out
