import csv
import json
from statistics import fmean

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from filelock import FileLock
from scipy.stats import binom

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.commands import compare as running
from tacl_peft.engine.loop import Engine
from tests import tiny
from tests.conftest import QUICK

pytestmark = pytest.mark.slow


@pytest.fixture
def compare(inputs, tmp_path):
    """Its keywords are the grid's, unless they are `compare`'s own."""

    def call(output="out", store="store", options=None, **grid):
        grid = {"targets": [str(inputs.target)], "strategies": ["direct", "greedy"], **grid}
        values = {"tasks": list(map(str, inputs.sources[:2])), "compare": grid}
        values |= {"model": str(inputs.model), "device": "cpu", "store": str(tmp_path / store)}
        (tmp_path / "grid.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
        options = dict(options or {})
        settings = QUICK | options.pop("settings", {})
        return tacl_peft.compare(
            tmp_path / "grid.yaml", output=tmp_path / output, settings=settings, **options
        )

    return call


def figures(comparison, strategy, table=0):
    (line,) = (line for line in comparison.tables[table].lines if line.strategy == strategy)
    return next(iter(line.targets.values()))


def test_a_cell_is_the_run_that_its_command_gives_and_every_trial_is_a_row(
    compare, run, inputs, tmp_path
):
    strategies = {"direct": None, "greedy": None, "given": {"curriculum": str(inputs.sources[1])}}
    found = compare(strategies=strategies, seeds=2)
    alone = [run(f"run{seed}", seed=seed, tasks=inputs.sources[:2]) for seed in (0, 1)]
    greedy = figures(found, "greedy")
    assert greedy.score.mean == pytest.approx(fmean(single.test.curriculum for single in alone))
    assert greedy.curricula == [single.curriculum for single in alone]
    assert figures(found, "direct").score.mean == pytest.approx(fmean(r.test.direct for r in alone))
    assert figures(found, "given").curricula == [["b"], ["b"]]
    with (tmp_path / "out/trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(single.trials for single in alone)
    assert [row["curriculum"] for row in rows[:3]] == ["direct", "a", "b"]
    assert f"| greedy | {100 * greedy.score.mean:.1f} (" in (tmp_path / "out/table.md").read_text()
    assert (tmp_path / "out/comparison.json").read_text() == found.to_json() + "\n"


@pytest.mark.in_full
def test_the_interval_of_one_accuracy_is_the_binomial_one(compare, inputs, tmp_path):
    target = str(tiny.write_task(tmp_path / "many.csv", 1200, ("p", "q", "r")))
    settings = {"final.seeds": 1, "target.metric": "accuracy", "as_published": True}
    found = compare(
        targets=[f"{target}@12"],
        strategies=["direct"],
        published={"direct": {f"{target}@12": 0.25}},
        options={"settings": settings},
    )
    own = figures(found, "direct")
    ends = np.array(binom.interval(0.95, own.rows, own.score.mean)) / own.rows
    assert ends[1] - ends[0] > 0.05
    assert [own.score.low, own.score.high] == pytest.approx(ends, abs=0.01)
    assert own.above_published.low == pytest.approx(own.score.low - 0.25)


def test_the_gain_of_one_run_has_its_verdicts_interval(compare, inputs, tmp_path):
    target = str(tiny.write_task(tmp_path / "many.csv", 600, ("p", "q", "r")))
    found = compare(
        targets=[f"{target}@12"], strategies={"given": {"curriculum": str(inputs.sources[1])}}
    )
    (result,) = tmp_path.glob("out/cells/*/result.json")
    verdict, gain = json.loads(result.read_text())["verdict"], figures(found, "given").gain
    assert verdict["low"] < verdict["high"]
    assert (gain.mean, gain.low, gain.high) == (verdict["delta"], verdict["low"], verdict["high"])


def test_a_cell_is_charged_as_on_an_empty_store(compare, inputs, tmp_path):
    strategies = {"greedy": None, "deep": {"curriculum": [str(inputs.sources[0])] * 3}}
    cold = compare("cold", strategies={"deep": strategies["deep"]}, store="own")
    first = compare("first", strategies=strategies)
    warm = compare("warm", strategies=strategies)
    assert figures(warm, "deep").charge.train_tokens == figures(cold, "deep").charge.train_tokens
    for name in strategies:
        before, after = (figures(own, name).charge for own in (first, warm))
        assert (after.train_tokens, after.store_bytes) == (before.train_tokens, before.store_bytes)
    cost = tacl_peft.show(tmp_path / "warm/cells" / warm.cells[1].name, quiet=True).cost
    assert cost.stages_trained == 0 and cost.reused_seconds > 0
    assert figures(warm, "deep").charge.seconds == cost.seconds + cost.reused_seconds
    on_disk = sum(node.stat().st_size for node in (tmp_path / "own/lora").iterdir())
    assert 0.8 * on_disk < figures(warm, "deep").charge.store_bytes < on_disk


def test_shards_share_the_cells_and_a_mean_takes_only_finished_columns(
    compare, inputs, tmp_path, monkeypatch
):
    targets = [str(inputs.target), str(inputs.sources[2])]
    for shard in range(3):
        found = compare(targets=targets, options={"shard": f"{shard}/4"})
        assert sum(cell.finished for cell in found.cells) == shard + 1
    (table,) = found.tables
    assert table.finished == targets[:1] and table.lines[1].targets[targets[1]] is None
    assert table.lines[0].mean == figures(found, "direct").score
    for name in "table.md", "report.html":
        assert "unfinished" in (tmp_path / "out" / name).read_text()
    whole = compare(targets=targets, options={"shard": "3/4"})
    line = whole.tables[0].lines[1]
    assert line.mean.mean == pytest.approx(
        fmean(target.score.mean for target in line.targets.values())
    )
    monkeypatch.setattr(Engine, "_train", lambda *_, **__: pytest.fail("It trained again."))
    assert compare(targets=targets) == whole
    assert "unfinished" not in (tmp_path / "out/table.md").read_text()


def test_a_setting_makes_a_table_for_each_value_and_a_flag_picks_one(compare):
    grid = {"strategies": ["direct"], "settings": {"mode": ["lora", "full"]}}
    only = compare(**grid, options={"mode": "full"})
    planned = compare(**grid, options={"dry_run": True})
    assert [(cell.finished, bool(cell.planned_seconds)) for cell in planned.cells] == [
        (False, True),
        (True, False),
    ]
    both = compare(**grid)
    assert [table.settings for table in both.tables] == [{"mode": "lora"}, {"mode": "full"}]
    assert both.tables[1] == only.tables[0]


def test_a_strategy_that_is_picked_by_name_keeps_its_settings(compare):
    strategies = {"direct": None, "random": {"depth": 3}}
    found = compare(strategies=strategies, options={"settings": {"compare.strategies": "random"}})
    assert len(found.cells) == 1 and len(figures(found, "random").curricula[0]) == 3


def test_a_cell_of_other_settings_is_neither_shown_nor_overwritten(compare, tmp_path):
    compare()
    changed = {"settings": {"batch_size": 4}}
    assert not any(
        cell.finished
        for cell in compare(options={**changed, "dry_run": True, "shard": "2/3"}).cells
    )
    with pytest.raises(tacl_peft.InputError, match="batch_size: 8, now 4"):
        compare(options=changed)
    assert all(cell.finished for cell in compare(options={**changed, "force": True}).cells)
    assert (tmp_path / "out.old1/table.md").exists()


def test_a_cell_that_another_process_holds_is_passed_over(compare, tmp_path):
    first = compare(options={"dry_run": True}).cells[0].name
    with FileLock(tmp_path / "out/cells" / first / ".lock"):
        assert [cell.finished for cell in compare().cells] == [False, True]


def test_a_cell_that_fails_leaves_the_others_to_finish(compare, tmp_path, monkeypatch):
    execute = running.run_experiment

    def failing(request, *arguments, **options):
        if request.command == "train":
            raise tacl_peft.TaclError("Training diverged.")
        return execute(request, *arguments, **options)

    monkeypatch.setattr(running, "run_experiment", failing)
    with pytest.raises(tacl_peft.TaclError, match=r"failed.*direct"):
        compare()
    cells = json.loads((tmp_path / "out/comparison.json").read_text())["cells"]
    assert [cell["finished"] for cell in cells] == [False, True]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"targets": []}, "names no target"),
        ({"targets": ["absent.csv"]}, "absent.csv"),
        ({"strategies": ["direct", "gredy"]}, "For gredy on .*greedy"),
        ({"strategies": {"greedy": {"dpth": 3}}}, "dpth.*depth"),
        ({"settings": {"depth": 3}}, "expected a list for depth"),
        ({"settings": {"depth": [1, 0]}}, "depth: "),
        ({"settings": {"seed": [1, 2]}}, "compare.seeds"),
        ({"published": {"greedy": {"tickets": 84.2}}}, "less than or equal to 1"),
        ({"published": {"mcts": {}}}, "not in the grid"),
        ({"options": {"shard": "2/2"}}, "N - 1, found '2/2'. Two jobs take 0/2 and 1/2"),
        ({"options": {"shard": "0/2", "force": True}}, "other jobs"),
        ({"options": {"settings": {"strategy": "mcts"}}}, "compare.strategies"),
        ({"output": "."}, "holds .*grid.yaml"),
    ],
)
def test_bad_input_is_refused_before_any_cell_runs(compare, tmp_path, grid, message):
    with pytest.raises(tacl_peft.InputError, match=message):
        compare(**grid)
    assert [path.name for path in tmp_path.iterdir()] == ["grid.yaml"]


def test_the_command_prints_the_table_and_a_name_stays_text(compare, tmp_path):
    name = "=<script>|"
    compare(strategies={name: {"strategy": "greedy"}})
    flags = [
        tmp_path / "grid.yaml",
        "-o",
        tmp_path / "out",
        *(f"--set={k}={v}" for k, v in QUICK.items()),
    ]
    printed = CliRunner().invoke(main, ["compare", *map(str, flags)]).stdout
    assert name in printed and "1 of 1 cells have finished" in printed
    assert "<script" not in (tmp_path / "out/report.html").read_text()
    assert r"| =&lt;script&gt;\| |" in (tmp_path / "out/table.md").read_text()
    assert f",'{name}," in (tmp_path / "out/trials.csv").read_text()
