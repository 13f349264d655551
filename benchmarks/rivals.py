"""SetFit, and logistic regression on a frozen encoder, on the single texts of `targets.py`.

    python benchmarks/rivals.py FOLDER

Each gets an environment of its own in FOLDER, and the pool and test rows that our search gets.
"""

import json
import subprocess
import sys
from pathlib import Path

import cells
import click
import numpy as np
from targets import SETTINGS, SINGLES

from tacl_peft.commands.setup.request import make_request
from tacl_peft.data.target import Splitting, load_target
from tacl_peft.engine.prompts import own_prompt

HERE = Path(__file__).parent
PACKAGES = {"logistic": ["sentence-transformers", "scikit-learn"], "setfit": ["setfit"]}


def environment(folder, packages):
    """Its Python, and the versions that matter."""
    python, frozen = folder / "bin/python", folder / "versions.txt"
    if not frozen.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [python, "-m", "pip"]
        install = ["install", "--quiet", "--no-compile", "-c", HERE.parent / "constraints.txt"]
        subprocess.run([*pip, *install, *packages], check=True)
        frozen.write_bytes(subprocess.check_output([*pip, "freeze"]))
    names = {*packages, "torch", "transformers", "sentence-transformers"}
    return python, [line for line in frozen.read_text().split() if line.split("==")[0] in names]


def rows_of(target, test=None):
    flags = {"target": target, "test": test}
    request = make_request("train", None, flags, SETTINGS, Path("runs/unused"), True)
    splitting = Splitting(request.config.folds, request.config.test_rows, request.config.seed)
    found, _ = load_target(request.lineup.tasks[0], request.lineup.test, request.objects, splitting)
    return found.task, found.whole.pool, found.test


def predict(python, method, seed, pool, test, folder, model=cells.MINILM):
    rows, answers = folder / "rows.json", folder / f"seed-{seed}.json"
    if not answers.exists():
        prompt = own_prompt(model)
        texts, unseen = ([prompt + text for (text,) in own.texts] for own in (pool, test))
        folder.mkdir(parents=True, exist_ok=True)
        rows.write_text(
            json.dumps({"texts": texts, "labels": pool.labels.tolist(), "test": unseen})
        )
        arguments = method, model, str(seed), rows, answers
        subprocess.run([python, "-I", HERE / "rival.py", *arguments], check=True)
    return json.loads(answers.read_text())


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--methods", default="logistic,setfit", show_default=True)
@click.option("--seeds", default=3, show_default=True)
def main(folder, methods, seeds):
    for method in methods.split(","):
        python, versions = environment(folder / method, PACKAGES[method])
        for target in SINGLES:
            own = folder / f"{target}-{method}"
            path = cells.RESULTS / f"rivals/{own.name}.json"
            if path.exists() and json.loads(path.read_text())["seeds"] >= seeds:
                continue
            task, pool, test = rows_of(target)
            said = np.array([predict(python, method, s, pool, test, own) for s in range(seeds)])
            cell = {"model": cells.MINILM, "target": target, "method": method, "seeds": seeds}
            cell |= {"versions": versions, **cells.scored(task, test.labels, said)}
            cells.save(path, cell)


if __name__ == "__main__":
    main()
