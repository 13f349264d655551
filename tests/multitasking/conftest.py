import pytest

import tacl_peft

QUICK = {
    "multitask.epochs": 2,
    "multitask.samples": 24,
    "stage.steps": 3,
    "batch_size": 6,
    "rate": 5e-3,
    "precision": "fp32",
    "pooling": "first",
}


@pytest.fixture
def multitask(inputs, tmp_path):
    """On `a` (3 classes), `b` (scores of pairs) and `c` (2 classes), with quick settings."""

    def call(output="run", settings=None, **changes):
        arguments = {"tasks": inputs.sources, "model": inputs.model, "store": tmp_path / "store"}
        return tacl_peft.multitask(
            output=tmp_path / output,
            device="cpu",
            settings=QUICK | (settings or {}),
            **arguments | changes,
        )

    return call
