"""`search -m auto` on eight targets of single texts, against its rivals, on three draws of each.

    python -m benchmarks.scores.singles FOLDER DATA --release CHECKOUT   # of the commit 3df1a96

DATA has a folder for each target, with train-*.parquet and validation-*.parquet. Every method
reads the same two CSV files. Several processes can share FOLDER: each takes the next free cell.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch
from filelock import FileLock, Timeout
from torch.nn.functional import cross_entropy, normalize
from transformers import AutoModel, AutoTokenizer

import tacl_peft
from benchmarks.common import cells, rivals
from benchmarks.scores.targets import PAIRS
from tacl_peft.data.labels import in_words
from tacl_peft.engine.prompts import published_prompt

ROWS = dict.fromkeys(("cr", "trec", "sib", "sib_german", "scicite"), 128)
ROWS |= dict.fromkeys(("sofmattress", "powerplay11", "banking77"), 400)
TEST_ROWS, DRAWS = 500, 3
FEW_A_CLASS, FEW_AT_LEAST = 3, 32
SPELLINGS = "names", "codes", "shuffled"
NAME_WEIGHT, PENALTY = 4, 0.3  # of the frozen rival, which chose them on these very targets
NO_TEMPERATURE = {"final.calibrate": False}  # it changes no label
SETFITS = "setfit", "setfit-balanced"
PAIR_SEARCHES = {
    "pairs": {"model": "auto"},
    "pairs-longer": {"model": "auto", "halving.rows": [512, 16384]},
}
METHODS = "search", "ships", "release", "frozen", *SPELLINGS, *PAIR_SEARCHES, *SETFITS


@dataclass
class Draw:
    target: str
    number: int
    data: Path
    folder: Path

    def tables(self, few=False):
        """The pool, which has every class, and the test rows, which all draws share."""
        train, test = (
            pd.read_parquet(next(self.data.glob(f"{self.target}/{split}-*")))
            for split in ("train", "validation")
        )
        train = train.sample(frac=1, random_state=self.number)
        is_first = train.groupby("label").cumcount() < (FEW_A_CLASS if few else 1)
        rows = max(FEW_AT_LEAST, is_first.sum()) if few else ROWS[self.target]
        pool = pd.concat([train[is_first], train[~is_first]]).head(rows)
        return pool, test.sample(frac=1, random_state=0).head(TEST_ROWS)

    def files(self, tables):
        paths = {"target": self.folder / "pool.csv", "test": self.folder / "test.csv"}
        self.folder.mkdir(parents=True, exist_ok=True)
        for table, path in zip(tables, paths.values(), strict=True):
            table.to_csv(path, index=False)
        return paths

    def places(self):
        return {"output": self.folder / "run", "store": self.folder.parent / "store"}

    def base(self):
        """The one that the search chose."""
        path = cells.RESULTS / f"singles/{self.target}-{self.number}-search.json"
        return json.loads(path.read_text())["result"]["model"]


def run_search(draw, settings):
    given = draw.files(draw.tables()) | draw.places()
    # Under the public task's name, so that the search leaves that task and its twins out.
    given["target"] = f"{draw.target}={given['target']}"
    return tacl_peft.search(**given, model="auto", settings=settings)


def search(draw):
    run_search(draw, NO_TEMPERATURE)
    return cells.of_run(draw.places()["output"])


def ships(draw):
    """What the pool chooses under the default settings, and what each candidate scores."""
    result = run_search(draw, {})
    scores = {name: vars(scores) for name, scores in result.candidates.items()}
    return {"model": result.model, "ship": result.verdict.ship, "candidates": scores}


def direct_score(run):
    result = json.loads((run / "result.json").read_text())
    return {"model": result["model"], "score": result["test"]["direct"]}


def release(draw, checkout):
    given = draw.files(draw.tables()) | draw.places() | {"model": cells.MINILM}
    flags = [f"--{name}={value}" for name, value in given.items()]
    words = sys.executable, "-m", "tacl_peft", "train", *flags, "--set=final.seeds=1"
    subprocess.run(words, check=True, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)})
    return direct_score(given["output"])


def few(draw, spelling):
    """Direct fine-tuning on a few rows a class, whose labels are spelled in one of three ways."""
    tables = draw.tables(few=True)
    names = sorted(set(tables[0].label) | set(tables[1].label))
    order = np.random.default_rng(draw.number).permutation(names)
    spelled = {
        "names": dict(zip(names, names, strict=True)),
        "codes": {name: f"c{number}" for number, name in enumerate(order)},
        "shuffled": dict(zip(order, np.roll(order, 1), strict=True)),  # none keeps its own
    }[spelling]
    given = draw.files([table.assign(label=table.label.map(spelled)) for table in tables])
    settings = {"final.seeds": 1, **NO_TEMPERATURE}
    tacl_peft.train(**given, **draw.places(), model=draw.base(), settings=settings)
    return direct_score(draw.places()["output"])


@torch.no_grad()
def mean_vectors(model, texts):
    tokenizer, encoder = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)
    prompt = published_prompt(model)
    rows = (tokenizer(prompt + text, truncation=True, return_tensors="pt") for text in texts)
    return normalize(torch.cat([encoder(**row).last_hidden_state.mean(1) for row in rows]))


def frozen(draw):
    """Balanced logistic regression on the frozen base, shrunk toward the labels' names."""
    task, pool, test = rivals.rows_of(**draw.files(draw.tables()))
    names = [in_words(name) for name in task.kind.classes]
    texts = [text for (text,) in (*pool.texts, *test.texts)]
    sizes = len(pool.texts), len(test.texts), len(names)
    x, unseen, named = mean_vectors(draw.base(), texts + names).split(sizes)
    x, unseen = ((own - x.mean(0)) / (x - x.mean(0)).norm(dim=1).mean() for own in (x, unseen))
    labels, start = torch.tensor(pool.labels), NAME_WEIGHT * normalize(named - named.mean(0))
    balance = len(labels) / len(names) / labels.bincount()
    head = torch.nn.Linear(x.shape[1], len(names))
    solver = torch.optim.LBFGS(head.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        solver.zero_grad()
        drift = PENALTY * (head.weight - start).square().sum() + head.bias.square().sum()
        (total := cross_entropy(head(x), labels, balance, reduction="sum") + drift / 2).backward()
        return total.detach()

    solver.step(loss)
    return {"model": draw.base(), "score": task.score(test.labels, head(unseen).argmax(1).numpy())}


def setfit(draw, method):
    python, versions = rivals.environment(draw.folder.parent / "setfit", rivals.PACKAGES["setfit"])
    task, pool, test = rivals.rows_of(**draw.files(draw.tables()))
    said = rivals.predict(python, method, 0, pool, test, draw.folder, draw.base())
    score = task.score(test.labels, np.array(said))
    return {"model": draw.base(), "versions": versions, "score": score}


def pairs(draw, method):
    """On the rows of `targets.py`."""
    settings = cells.SETTINGS | NO_TEMPERATURE | PAIR_SEARCHES[method]
    tacl_peft.search(target=draw.target, settings=settings, **draw.places())
    return cells.of_run(draw.places()["output"])


def measure(method, draw, checkout):
    if method in SPELLINGS:
        return few(draw, method)
    if method in PAIR_SEARCHES:
        return pairs(draw, method)
    if method in SETFITS:
        return setfit(draw, method)
    if method == "release":
        return release(draw, checkout.resolve())
    return {"search": search, "ships": ships, "frozen": frozen}[method](draw)


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("data", type=Path)
@click.option("--release", "checkout", type=Path, help="For the method release.")
@click.option("--methods", default=",".join(METHODS), show_default=True)
@click.option("--draws", default=DRAWS, show_default=True)
@click.option("--targets", default=",".join(ROWS), show_default=True, help="Of single texts.")
def main(folder, data, checkout, methods, draws, targets):
    for method in methods.split(","):
        numbers = range(1 if method in ("ships", *PAIR_SEARCHES, *SETFITS) else draws)
        names = PAIRS if method in PAIR_SEARCHES else targets.split(",")
        for number, target in product(numbers, names):
            own = folder.resolve() / f"{target}-{number}-{method}"
            path = cells.RESULTS / f"singles/{own.name}.json"
            with suppress(Timeout), FileLock(f"{own}.lock", timeout=0):
                if not path.exists():
                    found = measure(method, Draw(target, number, data, own), checkout)
                    cells.save(path, {"target": target, "draw": number, "method": method, **found})


if __name__ == "__main__":
    main()
