"""Which candidate ships, and what it has trained on."""

import numpy as np
import pandas as pd
import pytest

import tacl_peft
from tacl_peft.experiment.finals import choose
from tacl_peft.model.run_model import RunModel
from tacl_peft.runs.journal import HeldOut
from tacl_peft.runs.result import Calibration
from tests import tiny
from tests.screens import summary


def held_out(loss, swing=0.0):
    """The rows move every model's loss by 1 alike, and this one's by `swing` more."""
    draws = () if loss is None else (loss - 1 - swing, loss + 1 + swing)
    return HeldOut("model", 0.0, loss and 0.5, loss, draws, False, Calibration())


@pytest.mark.parametrize(
    ("frozen", "direct", "curriculum", "ships"),
    [
        ((0.5,), (0.5, 0.13), (0.5,), "frozen"),
        ((0.5,), (0.5, 0.12), (0.5,), "direct"),  # half a pool flatters a frozen head by 0.125
        ((0.5,), (0.7,), (0.5,), "frozen"),  # which is no reason for a curriculum
        ((0.5,), (0.46, 0.2), (0.42, 0.1), "frozen"),
        ((0.5,), (0.45, 0.01), (0.44, 0.1), "direct"),
        ((0.5,), (0.45, 0.01), (0.3, 0.1), "curriculum"),
        ((0.5,), (0.6,), (0.3, 0.1), "curriculum"),
        ((0.3,), (0.6,), (0.5,), "frozen"),
        ((0.0005,), (0.0001,), (0.0,), "frozen"),
        ((0.5,), (None,), (None,), "frozen"),
        ((None,), (0.9,), (0.9,), "direct"),
    ],
)
def test_the_simplest_that_is_not_clearly_behind_ships(frozen, direct, curriculum, ships):
    losses = {"frozen": frozen, "direct": direct, "curriculum": curriculum}
    assert choose({name: held_out(*loss) for name, loss in losses.items()}) == ships


def test_with_too_few_rows_to_hold_out_the_frozen_base_ships():
    assert choose(dict.fromkeys(["frozen", "direct"])) == "frozen"


def test_two_test_files_give_one_model(default_run, inputs, tmp_path):
    fresh = pd.read_csv(inputs.fresh)
    wrong = fresh.assign(label=np.roll(fresh.label, 1))
    right, misled = (default_run(name, test=rows) for name, rows in (("a", fresh), ("b", wrong)))
    assert right.test.shipped > 0.8 > 0.2 > misled.test.shipped
    assert (right.verdict.ship, right.stages) == (misled.verdict.ship, misled.stages)
    assert right.calibration == misled.calibration
    tiny.assert_same(*(RunModel(tmp_path / name, None, None).final() for name in "ab"), 0)


def test_the_frozen_base_ships_where_fine_tuning_only_harms(default_run, tmp_path):
    result = default_run(settings={"rate": 0.5}, folds=1)
    assert result.verdict.ship == "frozen" and "Ship the frozen model" in summary(result, tmp_path)
    assert result.test.shipped == result.candidates["frozen"].test > result.test.direct
    export = tacl_peft.export(tmp_path / "run", tmp_path / "model")
    assert "**frozen** model" in (export.path / "README.md").read_text()


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_curriculum_ships_only_if_it_helps(default_run, tmp_path, is_shuffled):
    classes = tuple("pqrstu")
    helper = tiny.write_task(tmp_path / "helper.csv", 600, classes, seed=5)
    rows = pd.read_csv(tiny.write_task(tmp_path / "target.csv", 148, classes, seed=7))
    if is_shuffled:
        rows["label"] = np.random.default_rng(0).permutation(rows.label)
    options = {"target": rows[:48], "test": rows[48:], "tasks": [helper]}
    result = default_run(settings={"halving.rows": [600], "rate": 1e-2}, **options)
    assert (result.verdict.ship == "curriculum") != is_shuffled
    if not is_shuffled:
        assert result.candidates["curriculum"].pool > result.candidates["direct"].pool


def test_what_ships_trains_on_the_rows_that_were_held_out_to_test(default_run, inputs, tmp_path):
    held = default_run("held", folds=1)
    assert (held.test.rows, held.trained_rows, held.trained_on_test_rows) == (24, 96, True)
    given = default_run("given", test=inputs.fresh)
    assert (given.test.rows, given.trained_rows, given.trained_on_test_rows) == (96, 96, False)
    # With the same rows and seed, the two differ only by their temperatures.
    weights = (RunModel(tmp_path / name, "direct", None).final() for name in ("held", "given"))
    tiny.assert_same(*({k: t for k, t in w.items() if "lora" in k} for w in weights))


def test_a_limit_on_the_rows_holds_for_what_ships(default_run, inputs):
    result = default_run(target=f"{inputs.target}@30", folds=1)
    assert (result.trained_rows, result.trained_on_test_rows) == (30, False)


def test_each_candidate_can_be_picked(finished, tmp_path):
    result = tacl_peft.show(finished, quiet=True)
    assert list(result.candidates) == ["frozen", "direct", "curriculum"]
    assert result.test.shipped == result.candidates[result.verdict.ship].test
    paths = [tacl_peft.export(finished, tmp_path / n, pick=n).path for n in result.candidates]
    assert len({tacl_peft.load(path).predict_proba("ba da").max() for path in paths}) == 3
