"""A whole default search by phase, each as a share of the matmul limit.

    python -m benchmarks.speed.phases                                 # with test rows
    python -m benchmarks.speed.phases --target examples/tickets.csv   # with outer folds

A phase's share is the time that the base's own products would take at the limit, for the tokens
that it really trains on or encodes, over the time that it takes.
The import of torch and transformers is not counted.
"""

import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import click
import torch

import tacl_peft
from benchmarks.common import cells
from benchmarks.common.timing import Stopwatch
from benchmarks.speed.throughput import LORA, matmul_rate
from tacl_peft.config.published import E5
from tacl_peft.engine import hardware
from tacl_peft.engine.adapters import adapted_linears
from tacl_peft.engine.base import load_base
from tacl_peft.engine.packed.backend import PackedEncoders
from tacl_peft.experiment import main as experiment

CPU = torch.device("cpu")
PHASES = {
    "search": (experiment, "search_folds"),
    "halves": (experiment, "tune"),
    "finals": (experiment, "train_finals"),
    "verdict": (experiment, "judge"),
    "baseline and learning curve": (experiment, "run_extras"),
    "report": (experiment, "write_report"),
}


def search_by_phase(**inputs):
    """Give each phase's seconds, and its tokens: twice for those that also go backward."""
    tokens, features = Counter(), PackedEncoders.features

    def counted(encoders, batches, *arguments, **options):
        count = sum(len(batch.ids) for batch in batches.values())
        tokens[watch.running[-1]] += count * (1 + torch.is_grad_enabled())
        return features(encoders, batches, *arguments, **options)

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(PackedEncoders, "features", counted),
        Stopwatch(PHASES) as watch,
    ):
        tacl_peft.search(output=Path(folder, "run"), store=Path(folder, "store"), **inputs)
        watch.lap()
    return watch.seconds, tokens


@click.command(help=__doc__)
@click.option("--target", default="sst2@128", show_default=True)
@click.option("-m", "--model", default=E5, show_default=True)
def main(target, model):
    base, precision = load_base(model, 128), hardware.native_precision(CPU)
    flop = 2 * sum(linear.weight.numel() for linear in adapted_linears(base, LORA).values())
    shape = base.model.config.hidden_size, CPU, hardware.DTYPES[precision]
    before = matmul_rate(*shape)
    seconds, tokens = search_by_phase(target=target, model=model, device="cpu")
    limit = (before + matmul_rate(*shape)) / 2 / flop
    seconds["all"], tokens["all"] = seconds.total(), tokens.total()
    phases = {
        phase: {"seconds": round(took, 1), "share": round(tokens[phase] / limit / took, 3)}
        for phase, took in seconds.items()
    }
    click.echo("\n".join(f"{phase:30}{found}" for phase, found in phases.items()))
    found = {"target": target, "model": model, "precision": precision}
    cells.save(cells.RESULTS / f"phases/{Path(target).stem}.json", found | {"phases": phases})


if __name__ == "__main__":
    main()
