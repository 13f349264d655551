"""One adapter for `sst5`, `quora` and `sts`: against the paper, and among variants and samplers.

    python -m benchmarks.papers.multitask paper FOLDER       # BERT-base
    python -m benchmarks.papers.multitask compare FOLDER     # MiniLM, two seeds
    python -m benchmarks.papers.multitask speed              # `heads` against one task at a time

FOLDER keeps the runs, so the same command goes on from the last epoch. Each finished cell is
written to results/multitask/, and is not run again.
"""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch

import tacl_peft
from benchmarks.common import cells
from benchmarks.common.timing import processor, timed
from benchmarks.speed.throughput import LORA, RATE
from tacl_peft.config.schema import Config
from tacl_peft.data.kinds import Classification, Regression
from tacl_peft.data.samplers import SAMPLERS
from tacl_peft.engine.base import load_base
from tacl_peft.engine.hardware import native_precision
from tacl_peft.engine.job import Epoch, Recipe, joint_job
from tacl_peft.engine.loop import Engine
from tacl_peft.model.variants import VARIANTS

CONFIG = cells.ROOT / "configs/multitask/three-tasks.yaml"
METRICS = {"sst5": "accuracy", "quora": "accuracy", "sts": "pearson"}
CPU = torch.device("cpu")


def one_for_all(folder, variant, sampler, epochs, samples, **options):
    settings = {"multitask.epochs": epochs}
    settings |= {} if sampler == "exhaustive" else {"multitask.samples": samples}
    result = tacl_peft.multitask(
        CONFIG, output=folder, variant=variant, sampler=sampler, settings=settings, **options
    )
    rows = json.loads((folder / "predictions.json").read_text())
    tested = {name: (rows["labels"][name], rows["predictions"][name]) for name in METRICS}
    return figures(result.tasks, tested, [result])


def one_for_each(folder, epochs, samples, **options):
    """Each task gets as many rows as under round-robin."""
    steps = epochs * samples // (len(METRICS) * Config().batch_size)
    settings = {"final.seeds": 1, "final.steps": steps, "final.rate": RATE}
    runs = {
        name: tacl_peft.train(
            target=name, metric=metric, output=folder / name, settings=settings, **options
        )
        for name, metric in METRICS.items()
    }
    scores = {name: run.test.direct for name, run in runs.items()}
    rows = {name: json.loads((folder / name / "predictions.json").read_text()) for name in runs}
    tested = {name: (entry["labels"], entry["direct"][0]) for name, entry in rows.items()}
    return figures(scores, tested, runs.values())


def figures(scores, tested, results):
    resampled = [
        cells.resampled(name, METRICS[name], labels, [predictions])
        for name, (labels, predictions) in tested.items()
    ]
    runs = [json.loads(result.to_json()) for result in results]
    return {"scores": scores, "runs": runs, "resampled": np.mean(resampled, 0).round(4).tolist()}


def run_cells(kinds, folder, model, epochs, samples, shard):
    number, count = map(int, shard.split("/"))
    for variant, sampler, seed in kinds[number::count]:
        name = f"{Path(model).name}-{variant}-{sampler}-{epochs}x{samples}-seed-{seed}"
        if (path := cells.RESULTS / f"multitask/{name}.json").exists():
            continue
        cell = {"model": model, "seed": seed, "epochs": epochs, "samples": samples}
        options = {**cell, "store": folder / "store"}
        if variant == "separate":
            found = one_for_each(folder / name, **options)
        else:
            found = one_for_all(folder / name, variant, sampler, **options)
        cells.save(path, {"variant": variant, "sampler": sampler, **cell, **found})


@click.group(help=__doc__)
def main():
    pass


def cell_command(model):
    def decorate(function):
        function = click.option("--shard", default="0/1", help="I/N: every Nth cell.")(function)
        function = click.option("--epochs", default=6, show_default=True)(function)
        function = click.option("--samples", default=20_000, show_default=True)(function)
        function = click.option("-m", "--model", default=model, show_default=True)(function)
        return main.command()(click.argument("folder", type=Path)(function))

    return decorate


@cell_command(cells.BERT)
def paper(**options):
    run_cells([("heads", "temperature", 0), ("baseline", "balanced", 0)], **options)


@cell_command(cells.MINILM)
def compare(**options):
    # Round-robin is the one sampler that suits gradient surgery too.
    kinds = [(variant, "round-robin") for variant in VARIANTS]
    kinds += [("heads", sampler) for sampler in SAMPLERS] + [("separate", "round-robin")]
    run_cells([(*kind, seed) for kind in dict.fromkeys(kinds) for seed in (0, 1)], **options)


@main.command()
@click.option("-m", "--model", default=cells.BERT, show_default=True)
@click.option("--rounds", default=3, show_default=True)
def speed(model, rounds):
    """The same 256 rows of each task, in mixed batches and then a task at a time."""
    base, parts = load_base(model, 128), []
    kinds = Classification(tuple("12345")), Classification(("no", "yes")), Regression()
    for name, kind in zip(("sst5", "quora", "sts"), kinds, strict=True):
        rows = list(tacl_peft.inspect(f"{name}@256", rows=True, quiet=True))
        parts.append((base.tokenize([row.texts for row in rows], np.arange(256) % 2), kind))
    engine = Engine(
        base, Recipe(LORA, "random", native_precision(CPU), 0.1, 0.01, 1), CPU, cohort=1
    )

    def job(parts):
        rows = np.random.default_rng(0).permutation(256 * len(parts))
        return replace(joint_job(parts, RATE, 0), batches=tuple(rows.reshape(-1, 16)))

    jobs = {"heads": [replace(job(parts), epoch=Epoch(0, 48))], "single": [job([p]) for p in parts]}
    seconds = Counter()
    for _ in range(rounds):
        for name, own in jobs.items():
            seconds[name] += timed(list, CPU, engine.train(own))
    rates = {name: round(rounds * jobs["heads"][0].tokens / own) for name, own in seconds.items()}
    click.echo(json.dumps({"hardware": processor(CPU), "tokens/s": rates}))


if __name__ == "__main__":
    main()
