import os
from pathlib import Path
from types import SimpleNamespace

import pytest

# No test needs the network, and none may wait for it.
os.environ["HF_HUB_OFFLINE"] = "1"

QUICK = {
    "stage.steps": 3,
    "probe.steps": 2,
    "final.steps": 3,
    "final.seeds": 2,
    "batch_size": 8,
    "rate": 5e-3,
    "precision": "fp32",
    "effort": "thorough",
    "order": "name",
    "final.rate": 5e-3,
    "pooling": "first",
    "folds": 1,
}


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")


@pytest.fixture(scope="session", autouse=True)
def _own_caches(tmp_path_factory):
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
def _few_resamples(monkeypatch, request):
    """The whole bootstrap is a quarter of a tiny run's time."""
    if not request.node.get_closest_marker("all_resamples"):
        monkeypatch.setattr("tacl_peft.evaluation.verdict.RESAMPLES", 100)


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
