from pathlib import Path

import pytest

from tacl_peft import InputError
from tacl_peft.commands.compare_grid import make_grid
from tacl_peft.config.resolve import flattened, read_yaml, resolve_config
from tacl_peft.data.spec import Parser
from tacl_peft.experiment.request import make_request
from tacl_peft.experiment.task_specs import for_multitask, for_search
from tacl_peft.runs.migration import upgrade_config

CONFIGS = Path(__file__).parents[1] / "configs"


def load_config(path, *layers):
    return resolve_config(upgrade_config(read_yaml(path), path), *layers)


def test_flags_win_over_the_file_and_settings_over_both(tmp_path):
    (tmp_path / "c.yaml").write_text("depth: 3\nseed: 3\nrate: 1e-3\nprobe: {steps: 5}\n")
    config = load_config(tmp_path / "c.yaml", {"depth": 4, "seed": 4, "probe": "loss"}, {"seed": 5})
    assert (config.depth, config.seed, config.rate) == (4, 5, 1e-3)
    assert (config.probe.name, config.probe.steps) == ("loss", 5)


def test_all_faults_are_reported_together():
    with pytest.raises(InputError) as caught:
        resolve_config({"dept": 1, "lora.rank": True, "precision": "fp8", "stag.steps": 1})
    for part in "Did you mean 'depth'", "lora.rank", "'fp8'", "Did you mean 'stage.steps'":
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [", "not valid YAML"),
        ("text,label\na,b", "--target"),
        ("format: 3", "newer"),
        ("a: !!python/name:os.system", "YAML"),
    ],
)
def test_a_file_that_is_no_config_is_refused(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "c.yaml")


def test_full_mode_has_berts_rate_unless_one_is_given():
    assert resolve_config({"mode": "full"}).rate == 3e-5
    assert resolve_config({"mode": "full", "rate": 5e-4}).rate == 5e-4


@pytest.mark.parametrize(
    ("given", "passes"),
    [
        ({}, (3, 4)),
        ({"as_published": True}, (8, 8)),
        ({"as_published": "false"}, (3, 4)),
        ({"as_published": True, "probe": "loss", "final.seeds": 1}, (8, 8)),
        ({"as_published": True, "probe.passes": 3, "final.passes": 6}, (3, 6)),
        ({"as_published": True, "mode": "lora"}, (3, 6)),
    ],
)
def test_a_random_head_in_full_mode_gets_more_passes_unless_they_are_given(given, passes):
    config = resolve_config({"mode": "full"} | given)
    assert (config.probe.passes, config.final.passes) == passes


def test_the_store_is_the_flag_else_the_variable_else_the_cache(monkeypatch):
    monkeypatch.setenv("TACL_PEFT_STORE", "variable")
    assert resolve_config({"store": "flag"}).store_folder() == Path("flag")
    assert resolve_config().store_folder() == Path("variable")
    monkeypatch.delenv("TACL_PEFT_STORE")
    assert "tacl-peft" in resolve_config().store_folder().parts


TABLE_1 = {"sst2": 128, "mrpc": 128, "mnli": 1024, "qnli": 1024, "qqp": 1024, "rte": 2048}


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("paper-six-tasks", TABLE_1),
        ("paper-nine-tasks", TABLE_1 | {"stsb": 1024, "cola": 1024, "wnli": None}),
    ],
)
def test_the_papers_graphs(name, sizes):
    names = for_search(load_config(CONFIGS / f"{name}.yaml", {"target": "rte"}), Parser())
    assert {spec.name: spec.limit for spec in [*names.tasks, *names.sources]} == sizes
    assert len(names.sources) == len(sizes) - 1


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("multitask/*.yaml")), ids=lambda p: p.stem)
def test_a_multitask_config_loads(path):
    config = load_config(path)
    assert [task.name for task in for_multitask(config, Parser()).tasks] == ["sst5", "quora", "sts"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("compare/table-2", 108),
        ("compare/table-2-small", 24),
        ("compare/figure-7", 3),
        ("compare/figure-8", 3),
        ("compare/lora-against-full", 2),
        ("compare/source-ranks", 6),
        ("paper-six-tasks", 12),
        ("paper-nine-tasks", 9),
    ],
)
def test_a_comparisons_config_makes_its_cells(name, cells, tmp_path):
    _, places = make_grid(CONFIGS / f"{name}.yaml", {}, tmp_path, force=False)
    assert len({cell.name for cell, _ in places}) == cells
    for _, request in places:
        (target,) = request.specs.tasks
        assert target.limit and target.name not in [spec.name for spec in request.specs.sources]


def test_the_large_graph_config_loads():
    assert for_search(
        load_config(CONFIGS / "large-graph.yaml", {"target": "rte"}), Parser()
    ).sources


@pytest.mark.parametrize(
    "text",
    [
        "tasks: " + "[" * 5000,
        "tasks: &a [*a]",
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
    ],
    ids=["deep", "endless", "wide"],
)
def test_a_config_past_the_limits_is_refused_at_once(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match="20 levels"):
        load_config(tmp_path / "config.yaml")


def test_a_config_runs_no_code(tmp_path):
    (tmp_path / "config.yaml").write_text(
        f"seed: !!python/object/apply:os.mkdir ['{tmp_path}/ran']"
    )
    with pytest.raises(InputError, match="not valid YAML"):
        load_config(tmp_path / "config.yaml")
    assert not (tmp_path / "ran").exists()


def test_as_published_changes_only_what_the_paper_needs():
    ours, published = (
        flattened(resolve_config({"as_published": flag, "effort": "thorough"}).to_stored())
        for flag in (False, True)
    )
    assert {key for key in ours if ours[key] != published[key]} == {
        *("as_published", "model", "grown", "prompt", "max_length"),
        *("class_weights", "name_weight", "final.calibrate"),
    }


def test_a_removed_setting_is_ignored_in_a_file_and_refused_as_a_flag(tmp_path, caplog):
    (tmp_path / "c.yaml").write_text("format: 1\norder: name\nhalving: {paired: false, beam: 3}\n")
    arguments = tmp_path / "c.yaml", {"target": "rte"}
    assert make_request("search", *arguments, {}, tmp_path / "run", False).config.halving.beam == 3
    assert "Ignored order, halving.paired" in caplog.text
    with pytest.raises(InputError, match="Unknown setting 'order'"):
        make_request("search", *arguments, {"order": "name"}, tmp_path / "run", False)
