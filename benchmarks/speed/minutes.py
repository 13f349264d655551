"""What a search scores and when, against the first release, SetFit and a frozen encoder.

    python -m benchmarks.speed.minutes FOLDER --release CHECKOUT   # of the commit 3df1a96

Every command has a process of its own and an empty store. Run nothing beside it. Only the method
`thorough` is not timed, so its searches share a store, and go on from where they stopped.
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
import numpy as np
import torch

from benchmarks.common import cells, rivals
from benchmarks.scores.targets import SINGLES
from tacl_peft.model.predictors import Unmerged
from tacl_peft.model.run_model import RunModel
from tacl_peft.runs.folder import RunFolder

TARGETS = *SINGLES, "sick@128"
SEARCHES = {
    "auto": ["-m", "auto"],
    "minilm": ["-m", cells.MINILM],
    "limit": ["-m", "auto", "--time-limit", "5m", "--set=precision=fp32"],
    "thorough": ["-m", cells.MINILM, "--effort", "thorough", "--depth", "2"],
}
ESTIMATED = "auto", "minilm"


def command(target, name, folder):
    settings = [f"--set={key}={value}" for key, value in cells.SETTINGS.items()]
    store = (folder.parent if name == "thorough" else folder) / "store"
    places = "-o", folder / "run", "--store", store
    search = "search", "--target", target, *SEARCHES[name], *settings, *places
    return [sys.executable, "-m", "tacl_peft", *search]


def estimate(words, checkout=None):
    """The dry run's seconds, by this version or by that in `checkout`."""
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    plan = subprocess.check_output([*words, "--dry-run", "--json"], cwd=checkout, env=environment)
    return round(json.loads(plan)["seconds"], 1)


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


def ours(target, name, folder):
    words = command(target, name, folder)
    if name == "thorough":
        subprocess.run(words, check=True)
        return cells.of_run(folder / "run")
    shutil.rmtree(folder, ignore_errors=True)
    cell = {"estimate": estimate(words)} if name in ESTIMATED else {}
    cell["seconds"], drafts = watched(words, folder)
    task, _, test = rivals.rows_of(target)

    def score(path):
        logits = Unmerged(RunModel(path, None, None), torch.device("cpu")).logits(test.texts)
        return task.score(test.labels, logits.argmax(1))

    if name == "minilm":
        cell["drafts"] = [[seconds, score(path)] for seconds, path in drafts.items()]
    return cell | {"first model": min(drafts)} | cells.of_run(folder / "run")


def rival(target, method, folder):
    python, versions = rivals.environment(folder.parent / method, rivals.PACKAGES[method])
    shutil.rmtree(folder, ignore_errors=True)
    (task, pool, test), started = rivals.rows_of(target), time.perf_counter()
    said = np.array([rivals.predict(python, method, 0, pool, test, folder)])
    seconds = round(time.perf_counter() - started, 1)
    return {"seconds": seconds, "versions": versions, **cells.scored(task, test.labels, said)}


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--release", type=Path, help="For the methods release-auto and release-minilm.")
@click.option("--targets", default=",".join(TARGETS), show_default=True)
@click.option("--methods", default="minilm,auto,limit,logistic,setfit", show_default=True)
def main(folder, release, targets, methods):
    for method, target in product(methods.split(","), targets.split(",")):
        place = folder.resolve() / f"{target}-{method}"
        path = cells.RESULTS / f"minutes/{place.name}.json"
        if path.exists() or (method in rivals.PACKAGES and target not in SINGLES):
            continue
        if method.startswith("release-"):
            words = command(target, method.removeprefix("release-"), place)
            cell = {"estimate": estimate(words, release.resolve())}
        else:
            cell = (ours if method in SEARCHES else rival)(target, method, place)
        cells.save(path, {"target": target, "method": method, **cell})


if __name__ == "__main__":
    main()
