"""What label names, balanced classes, a stage against names and averaged seeds are each worth.

    python -m benchmarks.choices.names STORE

No target is one that docs/results.md reports on, or one of the stage's sources.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.common import cells
from benchmarks.common.bench import bench
from tacl_peft.curriculum import NAMES, Stage
from tacl_peft.engine.base import load_base
from tacl_peft.engine.job import Examples, Lora
from tacl_peft.engine.loop import Engine
from tacl_peft.training.stages import names_job

SOURCES = "cr trec sib dbpedia go_emotions clinc dstc_insurance dstc_business_bank"
TARGETS = {"dstc_retail_bank": 72, "ag_news": 128, "subj": 128, "sst5": 128}
SETTINGS = {"folds": 1, "test_rows": 400, "max_length": 64, "pooling": "mean"}
STAGE_STEPS = {"short": 256, "long": 1024}
RATE, SEEDS = 5e-4, 3


def opened(model, store, target, draw):
    flags = {"model": model, "store": store, "target": target, "target.metric": "macro_f1"}
    return bench(flags | {"tasks": SOURCES.split(), "seed": draw}, SETTINGS)


def stages(model, store):
    """The nodes, and the long one's job. Only the first target has rows like the sources'."""
    with opened(model, store, next(iter(TARGETS)), 0) as space:
        paths = {k: (Stage((NAMES, *SOURCES.split()), n),) for k, n in STAGE_STEPS.items()}
        nodes = {name: space.tree.weights([path])[0] for name, path in paths.items()}
        return nodes, space.tree.stages.job(paths["long"])


def frozen(job):
    return replace(job, batches=job.batches[:1], rate=0.0)


def against_names(job, rehearsed=None):
    """The target's rows against its own names, with as many of a stage's batches if given."""
    joint = names_job([(job.examples, job.names)], 16, len(job.batches), job.rate, job.seed)
    if rehearsed:
        rows, names = len(joint.examples), len(joint.names)
        theirs = replace(rehearsed.examples, labels=rehearsed.examples.labels + names)

        def in_turn(ours, others, offset):
            return tuple(x for a, b in zip(ours, others, strict=False) for x in (a, b + offset))

        joint = replace(
            joint,
            examples=Examples.join([joint.examples, theirs]),
            names=Examples.join([joint.names, rehearsed.names]),
            batches=in_turn(joint.batches, rehearsed.batches, rows),
            choices=in_turn(joint.choices, rehearsed.choices, names),
        )
    return replace(joint, start=job.start)


def averaged(finals):
    """One adapter of a higher rank, whose delta is the mean of theirs."""
    mean = {}
    for name in finals[0]:
        parts = [final[name] for final in finals]
        if name.endswith("lora_A"):
            mean[name] = torch.cat(parts)
        elif name.endswith("lora_B"):
            mean[name] = torch.cat(parts, dim=1) / len(parts)
        else:
            mean[name] = torch.stack(parts).mean(0)
    return mean


def scores(space, nodes, stage_job, wide):
    engine, test = space.engine, space.part.test
    rows = engine.base.tokenize(test.texts)

    def score(weights, on=engine):
        return space.task.score(test.labels, on.predict([weights], rows)[0].argmax(1))

    def trained(job):
        return next(engine.train([job]))

    def refitted(job, rehearsed=None):
        return frozen(replace(job, start=trained(against_names(job, rehearsed))))

    direct, short, long = (space.final_job(node, RATE, 0) for node in ({}, *nodes.values()))
    plain = replace(direct, names=None, row_weights=None)
    jobs = {
        "frozen, plain": frozen(plain),
        "frozen, balanced": frozen(replace(direct, names=None)),
        "frozen, with names": frozen(direct),
        "frozen, short stage": frozen(short),
        "frozen, long stage": frozen(long),
        "tuned, plain": plain,
        "tuned, short stage": short,
        "tuned, long stage": long,
        "long stage, rate 2e-4": replace(long, rate=2e-4),
        "long stage, two passes": replace(long, batches=long.batches[: len(long.batches) // 3]),
        "long stage, against names": refitted(long),
        "long stage, rehearsed": refitted(long, stage_job),
    }
    found = {name: score(trained(job)) for name, job in jobs.items()}
    finals = [trained(space.final_job({}, RATE, seed)) for seed in range(SEEDS)]
    found["tuned, with names"] = np.mean([score(final) for final in finals])
    return found | {"seeds averaged": score(averaged(finals), wide)}


@click.command(help=__doc__)
@click.argument("store", type=Path)
@click.option("-m", "--model", default=cells.MINILM, show_default=True)
@click.option("--draws", default="0,1,2", show_default=True)
def main(store, model, draws):
    nodes, stage_job = stages(model, store)
    for draw in map(int, draws.split(",")):
        for target, rows in TARGETS.items():
            path = cells.RESULTS / f"names/{Path(model).name}-{target}-{draw}.json"
            if path.exists():
                continue
            with opened(model, store, f"{target}@{rows}", draw) as space:
                recipe = space.engine.recipe
                lora = Lora(SEEDS * recipe.lora.rank, SEEDS * recipe.lora.alpha)
                base = load_base(model, SETTINGS["max_length"], None)
                wide = Engine(base, replace(recipe, lora=lora), space.engine.device)
                found = scores(space, nodes, stage_job, wide)
            cells.save(path, {"model": model, "target": target, "draw": draw, "scores": found})


if __name__ == "__main__":
    main()
