"""What this machine does with tacl-peft, in one file that can go with a bug report.

    python -m benchmarks.speed.machine machine.json           # `make gpu` runs this
    python -m benchmarks.speed.machine machine.json --small   # a two-layer BERT, for a CPU

It needs no network: the weights are random and the rows generated. It times training against stock
`peft`, then a `quick` search twice to see whether they agree, and then a `thorough` one.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import torch
import transformers

import tacl_peft
from benchmarks.common.timing import Stopwatch
from benchmarks.speed import generated, throughput
from tacl_peft.engine import hardware
from tacl_peft.experiment import main as experiment
from tacl_peft.searching.trials import TrialRunner
from tacl_peft.store import read_notes
from tacl_peft.training.tree import Tree

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
PHASES = {
    "stages": (Tree, "weights"),
    "probes": (TrialRunner, "_probe"),
    "halves": (experiment, "tune"),
    "finals": (experiment, "train_finals"),
    "extras": (experiment, "run_extras"),
}


def one_search(inputs, effort, device):
    """Search on an empty store. Give its figures, and all that a second run should repeat."""
    if is_cuda := device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    with tempfile.TemporaryDirectory() as folder, Stopwatch(PHASES) as watch:
        run, store = Path(folder, "run"), Path(folder, "store")
        settings = {"effort": effort, "device": str(device), "max_memory": throughput.GPU_CAP}
        result = tacl_peft.search(output=run, store=store, settings=settings, quiet=True, **inputs)
        watch.lap()
        files = Path(folder).rglob("*.safetensors")
        checksums = {path.relative_to(folder): read_notes(path)["checksum"] for path in files}
    figures = {
        "seconds": round(watch.seconds.total(), 1),
        "seconds by phase": {phase: round(seconds, 1) for phase, seconds in watch.seconds.items()},
        "first model seconds": result.cost.first_model_seconds,
        "trials": result.trials,
        "stages": result.cost.stages_trained,
        "tokens": result.cost.train_tokens,
        "peak GPU MB": round(torch.cuda.max_memory_reserved(device) / 1e6) if is_cuda else None,
    }
    click.echo(json.dumps(figures))
    return figures, (replace(result, cost=None), checksums)


@click.command(help=__doc__)
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--device", default="auto")
@click.option("--rounds", default=4, show_default=True, help="Of the timing against `peft`.")
@click.option("--small", is_flag=True, help="Search on a two-layer BERT, not on BERT-base.")
def main(output, device, rounds, small):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = hardware.choose_device(device)

    def save(**more):  # after each part, so that a failure keeps those before it
        found.update(more)
        output.write_text(json.dumps(found, indent=2) + "\n")

    found = throughput.compare(None, device, hardware.native_precision(device), rounds)
    throughput.show(found)
    save(search_model="two-layer BERT" if small else "BERT-base")
    with tempfile.TemporaryDirectory() as folder:
        inputs = generated.write_search(Path(folder), **SMALL if small else {})
        (_, first), (figures, again) = (one_search(inputs, "quick", device) for _ in range(2))
        save(quick_search=figures, two_runs_agree=first == again)
        save(thorough_search=one_search(inputs, "thorough", device)[0])
    click.echo(f"Two runs {'agree' if first == again else 'differ'}. The figures are in {output}.")


if __name__ == "__main__":
    main()
