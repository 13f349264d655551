"""What the default search asks of a GPU, counted without one.

    python -m benchmarks.speed.counts

Operators are counted for BERT-base on the `meta` device, less views, attention and AdamW. The
search is a real one on generated rows, in the cohorts of BERT-base on a card of 8 GB. But a tiny
model stands in, which trains one step of each job, and the rewards are simulated.
"""

import json
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random
from unittest.mock import patch

import click
import numpy as np
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

import tacl_peft
from benchmarks.speed import generated, throughput
from tacl_peft.data.kinds import Classification
from tacl_peft.engine import hardware, head_fitting, loop
from tacl_peft.engine.job import Head, Job, Recipe
from tacl_peft.engine.packed import forward
from tacl_peft.engine.packed.backend import PackedEncoders
from tacl_peft.engine.packed.layout import Layout
from tacl_peft.searching.trials import TrialRunner

META = torch.device("meta")
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        is_free = operator.is_view or "empty" in operator.__name__ or "_view" in operator.__name__
        self.count += not is_free
        return operator(*args, **kwargs or {})


class NoAttention(torch.autograd.Function):
    """Gives the shapes of attention, and does no work."""

    @staticmethod
    def forward(ctx, query, key, value, bias):
        ctx.save_for_backward(query, key, value)
        return torch.empty_like(query)

    @staticmethod
    def backward(ctx, grad):
        return *map(torch.empty_like, ctx.saved_tensors), None


def engine_on_meta(**options):
    recipe = Recipe(throughput.LORA, "random", "bf16", 0.1, 0.01, 1.0, "mean")
    return loop.Engine(
        throughput.random_base(), recipe, META, max_memory=throughput.GPU_CAP, **options
    )


def jobs_of(members, steps):
    rows = throughput.random_examples(members * steps * throughput.BATCH)
    heads = (Head(Classification(("a", "b", "c")), len(rows)),)
    plans = np.arange(len(rows)).reshape(members, steps, throughput.BATCH)
    return [Job("supervised", {}, rows, tuple(plan), heads, throughput.RATE, 0) for plan in plans]


def operators_in_a_pass(engine, members, training=True):
    jobs = jobs_of(members, 1)
    with (
        patch.object(forward, "_attend", NoAttention.apply),
        patch.object(torch.optim.AdamW, "step"),
        engine._cohort(jobs, throughput.BATCH) as (cohort, _),
        torch.set_grad_enabled(training),
        Operators() as operators,
    ):
        if training:
            cohort.step(0)
        else:
            cohort._encoders.features(dict.fromkeys(range(members), jobs[0].examples), False)
    return operators.count


def shapes_in_100_steps(members):
    jobs, shapes = jobs_of(members, 100), set()
    for step in range(100):
        layout = Layout.of({m: j.examples.take(j.batches[step]) for m, j in enumerate(jobs)}, META)
        shapes.add((len(layout.ids), len(layout.owners), *layout.line_rows.shape))
    return len(shapes)


def simulated_reward(trials, curriculum):
    """Each source has its worth, and each fold sees it through noise half as wide."""
    pool = int(trials.fold.examples.ids.sum())
    worth = sum(Random(stage.name).gauss(0, 1) for stage in curriculum)
    return tacl_peft.Estimate(worth + Random(f"{pool} {curriculum}").gauss(0, 0.5), noise=0.5)


def passes_of_a_search(large):
    """Count the passes by their kind and members, and the operators that fit the heads."""
    passes, fitting, trial = defaultdict(Counter), Operators(), TrialRunner._trial
    train, features, solve = loop.Engine._train, PackedEncoders.features, head_fitting.solve

    def one_step(engine, jobs, rows, description):
        lengths = np.array([len(job.batches) for job in jobs])
        passes[description].update(int((lengths > step).sum()) for step in range(lengths.max()))
        cut = [replace(job, batches=job.batches[-1:]) for job in jobs]
        return train(engine, cut, rows, description)

    def encoded(encoders, batches, training, **options):
        passes["Encoding"][len(batches)] += not training
        return features(encoders, batches, training, **options)

    def rewarded(trials, curriculum, probe, _):
        return trial(trials, curriculum, probe, simulated_reward(trials, curriculum))

    def solved(*arguments):
        with fitting:
            return solve(*arguments)

    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        for owner, name, stand_in in (
            (hardware, "is_gpu", lambda device: True),
            (loop, "Memory", lambda *_: large.memory),
            (loop.Engine, "_train", one_step),
            (PackedEncoders, "features", encoded),
            (head_fitting, "solve", solved),
            (TrialRunner, "_trial", rewarded),
        ):
            patches.enter_context(patch.object(owner, name, stand_in))
        places = {"output": Path(folder, "run"), "store": Path(folder, "store")}
        inputs = generated.write_search(Path(folder), **TINY)
        search = {"device": "cpu", "effort": "thorough", "depth": 2, "quiet": True}
        result = tacl_peft.search(**search, **inputs, **places)
    return passes, fitting.count, result


@click.command(help=__doc__)
def main():
    transformers.logging.disable_progress_bar()
    engine = engine_on_meta()
    operators = cache(lambda members, training: operators_in_a_pass(engine, members, training))
    passes, total, result = passes_of_a_search(engine)
    for kind, by_members in passes.items():
        total += sum(count * operators(m, kind != "Encoding") for m, count in by_members.items())
    found = {
        "operators in a step of 1, and of 8": [operators(members, True) for members in (1, 8)],
        "shapes in 100 steps of 1, and of 8": [shapes_in_100_steps(members) for members in (1, 8)],
        "trials, stages": [result.trials, result.cost.stages_trained],
        "passes": {kind: counts.total() for kind, counts in passes.items()},
        "members in a pass": {
            k: round(np.mean([*counts.elements()]), 1) for k, counts in passes.items()
        },
        "operators in the search": total,
    }
    for name, value in found.items():
        click.echo(f"{name}: {json.dumps(value)}")


if __name__ == "__main__":
    main()
