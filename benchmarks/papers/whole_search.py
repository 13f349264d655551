"""One greedy search: ours, beside Algorithm 1 as printed, fully fine-tuning a stock model.

    python -m benchmarks.papers.whole_search

Both take the same batches at one precision, probe by the score on the same held rows, and end
with one final each for the winner and for direct. Ours is timed with its reading and its report.
The stock search is given its rows tokenized, and saves only the model of each stage that it keeps.
"""

import copy
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, get_linear_schedule_with_warmup

import tacl_peft
from benchmarks.common import cells
from benchmarks.common.bench import bench
from tacl_peft.curriculum import Stage
from tacl_peft.data.samplers import shuffled_batches, steps_for
from tacl_peft.engine.hardware import DTYPES

CONFIG = cells.ROOT / "configs/paper-six-tasks.yaml"
FULL_RATE = 3e-5


class StockSearch:
    def __init__(self, space):
        self.space, self.config, self.base = space, space.config, space.engine.base

    def forward(self, model, rows):
        split = {"input_ids": rows.ids, "token_type_ids": rows.segments}
        split = {
            k: [row.tolist() for row in np.split(v, rows.starts[1:])] for k, v in split.items()
        }
        dtype = DTYPES[self.config.precision]
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            return model(**self.base.tokenizer.pad(split, return_tensors="pt")).logits.float()

    def trained(self, parent, rows, batches):
        """A copy of `parent`, with a new classifier."""
        model = copy.deepcopy(parent).train()
        model.classifier = torch.nn.Linear(model.config.hidden_size, int(rows.labels.max()) + 1)
        optimizer = torch.optim.AdamW(model.parameters(), FULL_RATE, fused=True)
        warmup = round(self.config.warmup * len(batches))
        schedule = get_linear_schedule_with_warmup(optimizer, warmup, len(batches))
        for batch in map(rows.take, batches):
            logits = self.forward(model, batch)
            torch.nn.functional.cross_entropy(logits, torch.tensor(batch.labels)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), self.config.clip)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        return model.eval()

    def after(self, parent, curriculum):
        job = self.space.tree.stages.job(curriculum)
        return self.trained(parent, job.examples, job.batches)

    def score(self, parent, train, held, passes):
        size = self.config.batch_size
        batches = shuffled_batches(len(train), size, steps_for(len(train), size, passes), 0)
        model = self.trained(parent, train, batches)
        with torch.no_grad():
            parts = np.split(np.arange(len(held)), range(32, len(held), 32))
            logits = torch.cat([self.forward(model, held.take(rows)) for rows in parts])
        return self.space.task.score(held.labels, self.space.task.kind.decide(logits.numpy()))

    def run(self, name, sources, folder):
        fold, test, path = self.space.fold, self.space.part.test, ()
        (split,) = fold.probe_splits
        probe = *map(fold.examples.take, (split.train, split.held)), self.config.probe.passes
        model = root = AutoModelForSequenceClassification.from_pretrained(name)
        for depth in range(self.config.depth):
            children = [(*path, Stage((source,))) for source in sources]
            path = max(children, key=lambda child: self.score(self.after(model, child), *probe))
            model = self.after(model, path)
            model.save_pretrained(folder / str(depth))
        final = (
            fold.examples,
            self.base.tokenize(test.texts, test.labels),
            self.config.final.passes,
        )
        scores = {"score": self.score(model, *final), "direct": self.score(root, *final)}
        return {"curriculum": [stage.name for stage in path], **scores}


def took(started, folder):
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return {"seconds": round(time.perf_counter() - started), "disk MB": round(size / 1e6, 1)}


def ours(flags, settings, folder):
    started = time.perf_counter()
    result = tacl_peft.search(
        CONFIG, output=folder / "run", store=folder / "store", settings=settings, **flags
    )
    scores = {"score": result.test.curriculum, "direct": result.test.direct}
    return took(started, folder) | {"curriculum": result.curriculum, **scores}


def stock(flags, settings, folder):
    with bench(flags | {"store": folder}, settings, CONFIG) as space:
        search, sources = StockSearch(space), space.sources
        torch.manual_seed(0)
        started = time.perf_counter()
        found = search.run(flags["model"], sources, folder)
        return took(started, folder) | found | {"precision": space.config.precision}


@click.command(help=__doc__)
@click.option("-m", "--model", default=cells.MINILM, show_default=True)
@click.option("--target", default="sst2", show_default=True)
@click.option("--depth", default=4, show_default=True)
def main(model, target, depth):
    flags = {"model": model, "target": target, "depth": depth, "device": "cpu"}
    settings = {"final.seeds": 1, "final.rate": 5e-4}
    found = {}
    for search in ours, stock:
        with tempfile.TemporaryDirectory() as folder:
            found[search.__name__] = search(flags, settings, Path(folder))
    cells.save(cells.RESULTS / f"whole-search/{Path(model).name}-{target}.json", flags | found)


if __name__ == "__main__":
    main()
