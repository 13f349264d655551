"""`search` with no flag but the target, against the commit 31173fc and a frozen checkpoint.

    python -m benchmarks.scores.defaults FOLDER DATA --release CHECKOUT --methods ours,release
    python -m benchmarks.scores.defaults FOLDER DATA --methods pairs,checkpoint

DATA is as for `singles.py`. Each search has an empty store. Several processes can share FOLDER.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import click
import torch
from filelock import FileLock, Timeout
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import cells
from benchmarks.scores.singles import ROWS, Draw
from tacl_peft.config.published import NLI
from tacl_peft.data.spec import spec_of
from tacl_peft.data.target import Splitting, load_target

PAIR_TEST_ROWS, PAIR_DRAWS = 600, 3
PAIRS = "rte@128", "qqp@128", "qnli@128", "sick@128"


def flags_for(target, draw, data, folder):
    if target in PAIRS:
        return [f"--target={target}", f"--seed={draw}", f"--set=test_rows={PAIR_TEST_ROWS}"]
    rows = Draw(target, draw, data, folder)
    files = rows.files(rows.tables())
    # Under the public task's name, so that the search leaves that task and its twins out.
    return [f"--target={target}={files['target']}", f"--test={files['test']}"]


def search(flags, folder, checkout=cells.ROOT):
    places = f"--output={folder / 'run'}", f"--store={folder / 'store'}"
    words, started = [sys.executable, "-m", "tacl_peft", "search", *flags, *places], time.time()
    subprocess.run(words, check=True, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)})
    seconds, result = time.time() - started, json.loads((folder / "run/result.json").read_text())
    scores, ship = result["test"], result["verdict"]["ship"]
    return {
        "seconds": round(seconds, 1),
        "precision": result["cost"]["precision"],
        **{key: result[key] for key in ("model", "metric", "curriculum")},
        **{key: scores[key] for key in ("rows", "direct")},
        "ship": ship,
        "frozen": scores["baselines"].get("frozen"),
        "after curriculum": scores["curriculum"],
        "score": scores.get("shipped", scores.get(ship)),
    }


@torch.no_grad()
def frozen_checkpoint(target, draw):
    """Balanced logistic regression on the first token, in stock `transformers`."""
    split, _ = load_target(spec_of(target, {})[0], None, {}, Splitting(None, PAIR_TEST_ROWS, draw))
    tokenizer, model = AutoTokenizer.from_pretrained(NLI), AutoModel.from_pretrained(NLI)

    def first_tokens(rows):
        order = torch.tensor([len("".join(texts)) for texts in rows.texts]).argsort()
        batches = ([rows.texts[n] for n in numbers] for numbers in order.split(32))
        inputs = (tokenizer(b, padding=True, truncation=True, return_tensors="pt") for b in batches)
        return torch.cat([model(**batch)[0][:, 0] for batch in inputs])[order.argsort()]

    pool, test = first_tokens(split.whole.pool), first_tokens(split.test)
    centre, length = pool.mean(0), (pool - pool.mean(0)).norm(dim=1).mean()
    head = LogisticRegression(C=3, class_weight="balanced", max_iter=500)
    head.fit((pool - centre) / length, split.whole.pool.labels)
    return {"score": split.task.score(split.test.labels, head.predict((test - centre) / length))}


def measure(method, target, draw, data, folder, release):
    if method == "checkpoint":
        return frozen_checkpoint(target, draw)
    shutil.rmtree(folder, ignore_errors=True)
    flags = flags_for(target, draw, data, folder)
    if method == "release":
        return search([*flags, "--model=auto"], folder, release.resolve())
    return search(flags, folder)


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("data", type=Path)
@click.option("--release", type=Path, help="A checkout, for the method release.")
@click.option("--methods", default="ours,release", show_default=True)
@click.option("--targets", help="Else all those of the methods.")
def main(folder, data, release, methods, targets):
    is_single = {*methods.split(",")} <= {"ours", "release"}
    names = targets.split(",") if targets else ROWS if is_single else PAIRS
    # Methods take turns on each target, so that a machine whose speed drifts treats them alike.
    for draw, target, method in product(
        range(1 if is_single else PAIR_DRAWS), names, methods.split(",")
    ):
        place = folder.resolve() / f"{target}-{draw}-{method}"
        path = cells.RESULTS / f"defaults/{place.name}.json"
        with suppress(Timeout), FileLock(f"{place}.lock", timeout=0):
            if not path.exists():
                cell = measure(method, target, draw, data, place, release)
                cells.save(path, {"target": target, "draw": draw, "method": method, **cell})


if __name__ == "__main__":
    main()
