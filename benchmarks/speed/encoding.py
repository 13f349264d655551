"""Tokens a second when only encoding: our engine against `sentence-transformers`, from raw texts.

    pip install sentence-transformers
    python -m benchmarks.speed.encoding -m intfloat/e5-small-v2

They take turns. The rival runs at its default batch size and at a larger one.
"""

import json
from collections import defaultdict
from pathlib import Path

import click
import torch
from sentence_transformers import SentenceTransformer

from benchmarks.common import cells
from benchmarks.common.timing import timed
from benchmarks.speed import throughput
from tacl_peft.engine.base import load_base
from tacl_peft.engine.job import Recipe
from tacl_peft.engine.loop import Engine

CPU = torch.device("cpu")


@click.command(help=__doc__)
@click.option("-m", "--model", default=cells.MINILM, show_default=True)
@click.option("--task", default="banking77", show_default=True)
@click.option("--rows", default=1024, show_default=True)
@click.option("--rounds", default=3, show_default=True)
def main(model, task, rows, rounds):
    texts, base = throughput.real_rows(task, rows).texts, load_base(model, 128)
    engine = Engine(base, Recipe(throughput.LORA, "fitted", "fp32", 0.1, 0.01, 1.0, "mean"), CPU)
    rival, plain = SentenceTransformer(model, device="cpu"), [text for (text,) in texts]
    contenders = {
        "tacl-peft, the base": lambda: engine.features([{}], base.tokenize(texts)),
        "tacl-peft, a node": lambda: engine.features(
            [engine.backend.root(0)], base.tokenize(texts)
        ),
        "sentence-transformers, 32 rows": lambda: rival.encode(plain),
        "sentence-transformers, 128 rows": lambda: rival.encode(plain, batch_size=128),
    }
    seconds = defaultdict(list)
    for _ in range(1 + rounds):  # the first is a warm-up
        for name, encode in contenders.items():
            seconds[name].append(timed(encode, CPU))
    tokens = rounds * len(base.tokenize(texts).ids)
    speeds = {name: round(tokens / sum(own[1:])) for name, own in seconds.items()}
    click.echo(json.dumps(speeds, indent=2))
    path = cells.RESULTS / f"encoding-{Path(model).name}.json"
    cells.save(path, {"model": model, "task": task, "tokens_per_second": speeds})


if __name__ == "__main__":
    main()
