"""The table of published checkpoints, and the nodes that are installed for them."""

import tomllib
from pathlib import Path

import pytest
import torch

import tacl_peft
from tacl_peft.commands.export import model_card
from tacl_peft.config.published import BERT, CHECKPOINTS, E5, MINILM, NLI
from tacl_peft.config.resolve import read_yaml, resolve_config
from tacl_peft.data.catalogue.description import UNKNOWN
from tacl_peft.data.catalogue.public_tasks import CATALOGUE
from tacl_peft.model.manifest import Manifest
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.grown import INSTALLED, hashes_of, read_grown
from tacl_peft.training import bases
from tacl_peft.views.findings import Findings
from tests import tiny
from tests.screens import summary

ROOT = Path(__file__).parents[1]
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"


def test_the_installed_nodes_are_intact_and_those_of_the_table():
    nodes, config = read_grown(INSTALLED), resolve_config()
    assert {
        (node.entry.model, node.entry.name, ",".join("+".join(s.tasks) for s in node.entry.stages))
        for node in nodes
    } == {(model, *node) for model in CHECKPOINTS for node in CHECKPOINTS[model].nodes.items()}
    for node in nodes:
        recipe, checkpoint = node.entry.recipe, CHECKPOINTS[node.entry.model]
        weights = node.weights()
        assert (recipe.prompt, recipe.pooling) == (checkpoint.prompt, checkpoint.pooling)
        assert (recipe.rank, recipe.alpha, recipe.layers) == tuple(
            config.lora.model_dump().values()
        )
        assert {t.dtype for t in node.entry.adapter.read(INSTALLED).values()} == {torch.float16}
        assert node.entry.strength == checkpoint.node_strength
        for name, stored in node.entry.adapter.read(INSTALLED).items():
            share = checkpoint.node_strength if name.endswith("B") else 1
            assert torch.equal(weights[name], share * stored.float())
        assert not node.has_seen(hashes_of([("A text that no source has.",)])).any()
        for name, task in node.tasks.items():
            assert task.credit and task.licence == CATALOGUE[name].licence != UNKNOWN
            assert not CATALOGUE[name].non_commercial
    assert sum(path.stat().st_size for path in INSTALLED.glob("*/*-*.safetensors")) < 25e6


@pytest.mark.parametrize(
    ("settings", "rates"),
    [({}, (1e-3, 2e-3)), ({"rate": 3e-4}, (3e-4, 3e-4)), ({"final.rate": 5e-4}, (5e-4, 5e-4))],
)
def test_the_nli_checkpoint_doubles_the_default_rate_and_no_other(settings, rates):
    config = resolve_config({"effort": "quick"} | settings)
    assert (*config.final_rates(E5), *config.final_rates(NLI)) == rates


def test_each_base_of_a_cpu_s_default_has_nodes():
    auto = resolve_config({"effort": "quick"}).auto
    for model in {*auto.english, *auto.multilingual} - {*auto.large}:
        assert CHECKPOINTS[model].nodes


def test_a_wheel_would_hold_every_package_and_every_node():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = (path.parent.relative_to(ROOT) for path in ROOT.glob("tacl_peft/**/__init__.py"))
    assert {*settings["packages"]} == {".".join(f.parts) for f in folders} | {
        *settings["package-dir"]
    }
    patterns = settings["package-data"]["tacl_peft.checkpoints"]
    packed = {path for pattern in patterns for path in INSTALLED.glob(pattern)}
    assert packed > {INSTALLED / node.entry.adapter.path for node in read_grown(INSTALLED)}


def test_the_papers_configs_name_their_base():
    assert resolve_config().model == "auto" and resolve_config({"as_published": True}).model == BERT
    for path in (*ROOT.glob("configs/paper-*"), *ROOT.glob("configs/*/table-*")):
        assert read_yaml(path)["model"] == (BERT_TINY if "small" in path.name else BERT)


@pytest.fixture
def loaded(inputs, monkeypatch):
    """The bases that are asked for. Each is the tiny model."""
    names, load_base = [], bases.load_base

    def load(name, length, prompt, revision):
        names.append(name)
        return load_base(str(inputs.model), length)

    monkeypatch.setattr(bases, "load_base", load)
    monkeypatch.setattr(bases.Engine, "load_word_head", lambda engine: None)
    return names


@pytest.mark.parametrize(
    ("name", "is_pair", "tasks", "expected"),
    [
        ("mine", False, [], [E5, MINILM]),
        ("mine", True, [], [E5, NLI]),
        ("mnli", True, [], [BERT]),
        ("qnli", False, [], [E5]),
        ("mine", False, ["mlm"], [BERT]),
    ],
)
def test_auto_tries_the_checkpoints_that_suit_the_target_and_have_not_seen_it(
    default_run, inputs, loaded, tmp_path, name, is_pair, tasks, expected
):
    target = f"{name}={tiny.write_task(tmp_path / 'rows.csv', pair=is_pair)}"
    tasks = [inputs.sources[0], *tasks]
    default_run(target=target, tasks=tasks, model=None, folds=1, dry_run=True)
    assert list(dict.fromkeys(loaded)) == expected


def test_the_path_and_the_card_say_what_the_root_brought(run, inputs, loaded, tmp_path, caplog):
    result = run(target=f"snli={inputs.target}", curriculum=[], model=NLI)
    assert f"{NLI} was trained on snli" in caplog.text
    assert "Base trained on    SNLI and MultiNLI" in summary(result, tmp_path, verbose=True)
    task = RunFolder(tmp_path / "run").identity().tasks[0]
    card = model_card(Manifest("merged", "direct", task, 64, result), Findings(), NLI, "", tmp_path)
    assert "trained on SNLI and MultiNLI" in card and "Apache 2.0" in card
    assert tacl_peft.show(tmp_path / "run", quiet=True).model == NLI
