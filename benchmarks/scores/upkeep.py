"""What `review` finds, what its choice of rows is worth, and what ONNX and int8 cost.

    python -m benchmarks.scores.upkeep FOLDER DATA

DATA has a folder for each target, with train-*.parquet and validation-*.parquet. Each model is
`train` with no curriculum and one seed. Run nothing beside the method `exports`, which is timed.
"""

import time
from dataclasses import asdict
from itertools import product
from pathlib import Path
from statistics import median

import click
import numpy as np
import pandas as pd
import torch
from transformers import pipeline

import tacl_peft
from benchmarks.common import cells

TARGETS = {"banking77": 200, "cr": 100, "trec": 100}  # and the rows before any are chosen
ROWS, CHANGED, LISTED = 400, 30, 40
UNLABELLED, CHOSEN, SEEDS = 2000, 100, 5
SETTINGS = {"effort": "quick", "final.seeds": 1, "final.calibrate": False}


def tables(data, target, seed):
    """The training rows, shuffled but with one of each class first, and the test rows."""
    train, test = (
        pd.read_parquet(next(data.glob(f"{target}/{split}-*"))) for split in ("train", "validation")
    )
    train = train.sample(frac=1, random_state=seed)
    train = train[~train.text.isin(test.text)].sort_values(
        "label", key=lambda own: own.duplicated(), kind="stable"
    )
    return train.reset_index(drop=True), test.sample(frac=1, random_state=0).head(1000)


def trained(pool, test, model, folder):
    places = {"output": folder, "store": folder.parent / "store"}
    return tacl_peft.train(target=pool, test=test, model=model, settings=SETTINGS, **places)


def wrong_labels(train, test, model, folder, target):
    pool, random = train.head(ROWS).copy(), np.random.default_rng(0)
    changed, names = random.choice(ROWS, CHANGED, replace=False), pool.label.unique()
    pool.loc[changed, "label"] = [random.choice(names[names != own]) for own in pool.label[changed]]
    trained(pool, test, model, folder)
    listed = tacl_peft.review(folder, target=pool, test=test, rows=LISTED)
    found = [row for row in listed if row.line - 1 in changed]
    mended = sum(row.suggested == train.label[row.line - 1] for row in found)
    return {"found": len(found), "mended": mended}


def next_rows(train, test, model, folder, target):
    first, rest = train.head(TARGETS[target]), train[TARGETS[target] :].head(UNLABELLED)
    scores = {"before": trained(first, test, model, folder / "before").test.direct}
    listed = tacl_peft.review(folder / "before", unlabelled=rest.text, rows=CHOSEN)
    added = {"review": rest.iloc[[row.line - 1 for row in listed]], "random": rest.head(CHOSEN)}
    for name, rows in added.items():
        scores[name] = trained(pd.concat([first, rows]), test, model, folder / name).test.direct
    return {"scores": scores}


def exports(train, test, model, folder, target):
    trained(train.head(ROWS), test, model, folder / "run")
    done = {
        name: tacl_peft.export(folder / "run", folder / name, format=name, force=True)
        for name in ("merged", "onnx", "onnx-int8")
    }
    models = {name: tacl_peft.load(export.path, device="cpu") for name, export in done.items()}
    texts = [(text.strip(),) for text in test.text]
    merged, onnx = (models[name]._predictor.logits(texts) for name in ("merged", "onnx"))
    calls = {name: model.predict for name, model in models.items()}
    calls["pipeline"] = pipeline("text-classification", str(done["merged"].path), device="cpu")
    seconds = {name: [] for name in calls}
    # Those on torch take turns, against drift. ONNX Runtime's threads would slow them.
    for names in ("pipeline", "merged"), ("onnx",), ("onnx-int8",):
        for text, name in product(test.text[:200], names):
            started = time.perf_counter()
            calls[name](text)
            seconds[name].append(time.perf_counter() - started)
    return {
        "difference": float(np.abs(merged - onnx).max()),
        "other labels": int((merged.argmax(1) != onnx.argmax(1)).sum()),
        "int8": asdict(done["onnx-int8"].quantised),
        "threads": torch.get_num_threads(),
        "milliseconds": {name: 1000 * median(own) for name, own in seconds.items()},
    }


METHODS = {"wrong-labels": wrong_labels, "next-rows": next_rows, "exports": exports}


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("data", type=Path)
@click.option("-m", "--model", default=cells.MINILM, show_default=True)
@click.option("--targets", default=",".join(TARGETS), show_default=True)
@click.option("--methods", default=",".join(METHODS), show_default=True)
def main(folder, data, model, targets, methods):
    for method in methods.split(","):
        for seed, target in product(
            range(SEEDS if method == "next-rows" else 1), targets.split(",")
        ):
            own = folder / f"{Path(model).name}-{target}-{method}-{seed}"
            if not (path := cells.RESULTS / f"upkeep/{own.name}.json").exists():
                found = METHODS[method](*tables(data, target, seed), model, own, target)
                cell = {"model": model, "target": target, "method": method, "seed": seed}
                cells.save(path, cell | found)


if __name__ == "__main__":
    main()
