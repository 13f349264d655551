"""What the default search scores and when, against SetFit and a frozen encoder.

    python -m benchmarks.speed.minutes FOLDER

Every command has a process of its own and an empty store. Run nothing beside it.
"""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.common import cells, rivals
from tacl_peft.model.predictors import Unmerged
from tacl_peft.model.run_model import RunModel
from tacl_peft.runs.folder import RunFolder

TARGETS = "cr@128", "trec@128", "banking77@400"


def command(target, folder):
    settings = [f"--set={key}={value}" for key, value in cells.SETTINGS.items()]
    places = "-o", folder / "run", "--store", folder / "store"
    search = "search", "--target", target, *settings, *places
    return [sys.executable, "-m", "tacl_peft", *search]


def watched(words, folder):
    """Run a search. Give its seconds, and a copy of each draft by when it was there."""
    draft, drafts, last = RunFolder(folder / "run").draft, {}, None
    started, process = time.perf_counter(), subprocess.Popen(words)
    while process.poll() is None:
        with suppress(FileNotFoundError):
            if (changed := draft.stat().st_mtime_ns) != last:
                seconds, last = round(time.perf_counter() - started, 1), changed
                (copy := folder / f"draft-{seconds}").mkdir()
                drafts[seconds] = Path(shutil.copy(draft, copy)).parent
        time.sleep(0.2)
    if process.returncode:
        raise click.ClickException("The search failed.")
    return round(time.perf_counter() - started, 1), drafts


def ours(target, folder):
    shutil.rmtree(folder, ignore_errors=True)
    seconds, drafts = watched(command(target, folder), folder)
    task, _, test = rivals.rows_of(target)

    def score(path):
        logits = Unmerged(RunModel(path, None, None), torch.device("cpu")).logits(test.texts)
        return task.score(test.labels, logits.argmax(1))

    scores = [[when, score(path)] for when, path in drafts.items()]
    return {"seconds": seconds, "drafts": scores} | cells.of_run(folder / "run")


def rival(target, method, folder):
    python, versions = rivals.environment(folder.parent / method, rivals.PACKAGES[method])
    shutil.rmtree(folder, ignore_errors=True)
    (task, pool, test), started = rivals.rows_of(target), time.perf_counter()
    said = np.array([rivals.predict(python, method, 0, pool, test, folder)])
    seconds = round(time.perf_counter() - started, 1)
    return {"seconds": seconds, "versions": versions, **cells.scored(task, test.labels, said)}


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--targets", default=",".join(TARGETS), show_default=True)
@click.option("--methods", default="default,logistic,setfit", show_default=True)
def main(folder, targets, methods):
    for method, target in product(methods.split(","), targets.split(",")):
        place = folder.resolve() / f"{target}-{method}"
        path = cells.RESULTS / f"minutes/{place.name}.json"
        if path.exists():
            continue
        cell = ours(target, place) if method == "default" else rival(target, method, place)
        cells.save(path, {"target": target, "method": method, **cell})


if __name__ == "__main__":
    main()
