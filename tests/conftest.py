import gc
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.shortcuts import take_shortcuts

# No test needs the network, and none may wait for it.
os.environ["HF_HUB_OFFLINE"] = "1"

# The CPU's default search, scaled to a tiny model. Under QUICK, a run takes far fewer steps.
SMALL = {"device": "cpu", "precision": "fp32", "rate": 5e-3, "halving.rows": [32, 64]}
QUICK = {
    "stage.steps": 3,
    "probe.steps": 2,
    "final.steps": 3,
    "final.seeds": 2,
    "batch_size": 8,
    "rate": 5e-3,
    "precision": "fp32",
    "effort": "thorough",
    "final.rate": 5e-3,
    "pooling": "first",
    "folds": 1,
}
QUICK_MULTITASK = {
    "multitask.epochs": 2,
    "multitask.samples": 24,
    "stage.steps": 3,
    "batch_size": 6,
    "rate": 5e-3,
    "precision": "fp32",
    "pooling": "first",
}


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that torch and transformers have imported


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")


@pytest.fixture(scope="session", autouse=True)
def _separate_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TACL_PEFT_STORE", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A tiny BERT, a target, fresh rows of it, and sources: 3 classes, scored pairs, 2 classes."""
    from tests import tiny

    folder = tmp_path_factory.mktemp("inputs")
    return SimpleNamespace(
        model=tiny.save(folder / "bert"),
        target=tiny.write_task(folder / "tickets.csv", 96, ("billing", "bug", "question")),
        fresh=tiny.write_task(
            folder / "later/fresh.csv", 96, ("billing", "bug", "question"), seed=4
        ),
        sources=[
            tiny.write_task(folder / "a.csv", labels=("x", "y", "z"), seed=1),
            tiny.write_task(folder / "b.csv", labels=(), seed=2, pair=True),
            tiny.write_task(folder / "c.csv", seed=3),
        ],
    )


@pytest.fixture(autouse=True)
def _shortcuts(request):
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("in_full"):
            take_shortcuts(patch)
        yield


@pytest.fixture(scope="session")
def finished(inputs, tmp_path_factory):
    """The folder of a finished default search, which many tests share and none may change.

    Its target is that of `inputs` with three wrong labels, so that there are errors to report.
    """
    import tacl_peft

    folder = tmp_path_factory.mktemp("finished")
    (folder / "tickets.csv").write_text(inputs.target.read_text().replace(",bug", ",billing", 3))
    given = {"target": folder / "tickets.csv", "tasks": inputs.sources, "model": inputs.model}
    tacl_peft.search(output=folder / "run", store=folder / "store", settings=SMALL, **given)
    return folder / "run"


@pytest.fixture
def ships(monkeypatch):
    """Call it with a candidate's name, to overrule the pool's choice."""
    return lambda name: monkeypatch.setattr("tacl_peft.experiment.main.choose", lambda _: name)


@pytest.fixture
def run(inputs, tmp_path):
    """Search, or train if a curriculum is given, with quick settings and a store of its own."""
    import tacl_peft

    def call(output="run", settings=None, **changes):
        arguments = {
            "output": tmp_path / output,
            "target": inputs.target,
            "model": inputs.model,
            "store": tmp_path / "store",
            "device": "cpu",
            "settings": {k: v for k, v in QUICK.items() if k not in changes} | (settings or {}),
            **changes,
        }
        if "curriculum" in changes:
            return tacl_peft.train(**arguments)
        return tacl_peft.search(**{"tasks": inputs.sources, "strategy": "greedy", **arguments})

    return call


@pytest.fixture
def default_run(inputs, tmp_path):
    """The CPU's default search: `quick`, halving, outer folds, and a choice of pooling."""
    import tacl_peft

    def call(output="run", settings=None, **changes):
        given = {"target": inputs.target, "tasks": inputs.sources, "model": inputs.model}
        places = {"output": tmp_path / output, "store": tmp_path / "store"}
        return tacl_peft.search(settings=SMALL | (settings or {}), **given | places | changes)

    return call


@pytest.fixture
def multitask(inputs, tmp_path):
    """On `a` (3 classes), `b` (scores of pairs) and `c` (2 classes), with quick settings."""
    import tacl_peft

    def call(output="run", settings=None, **changes):
        arguments = {"tasks": inputs.sources, "model": inputs.model, "store": tmp_path / "store"}
        return tacl_peft.multitask(
            output=tmp_path / output,
            device="cpu",
            settings=QUICK_MULTITASK | (settings or {}),
            **arguments | changes,
        )

    return call


@pytest.fixture
def search_flags(inputs):
    """The same search as `run`, for the command line, less `-o` and `--store`."""
    tasks = ",".join(map(str, inputs.sources))
    flags = ["search", "--target", inputs.target, "--tasks", tasks, "-m", inputs.model]
    flags += ["--strategy=greedy"]
    return [*map(str, flags), "--device=cpu", *(f"--set={k}={v}" for k, v in QUICK.items())]


@pytest.fixture
def later_defaults():
    """Change some defaults, as a later version might."""
    from tacl_peft.config.schema import Config

    with pytest.MonkeyPatch.context() as patch:

        def change(**defaults):
            for name, value in defaults.items():
                patch.setattr(Config.model_fields[name], "default", value)
            Config.model_rebuild(force=True)
            assert {name: getattr(Config(), name) for name in defaults} == defaults

        yield change
    Config.model_rebuild(force=True)


@pytest.fixture
def real_glue():
    folder = os.environ.get("TACL_PEFT_GLUE")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs a local copy of GLUE in TACL_PEFT_GLUE")


@pytest.fixture
def gpu_layout(monkeypatch):
    """Lay the work out as for a GPU, though it runs on the CPU."""
    from tacl_peft.engine import hardware

    monkeypatch.setattr(hardware, "is_gpu", lambda device: True)
