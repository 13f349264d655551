"""SetFit and logistic regression, each in an environment of its own, on the rows that we get."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.common import cells
from tacl_peft.data.target import Splitting, load_target
from tacl_peft.engine.prompts import published_prompt
from tacl_peft.experiment.request import make_request

PACKAGES = {"logistic": ["sentence-transformers", "scikit-learn"], "setfit": ["setfit"]}


def environment(folder, packages):
    """Its Python, and the versions that matter."""
    python, frozen = folder / "bin/python", folder / "versions.txt"
    if not frozen.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [python, "-m", "pip"]
        install = ["install", "--quiet", "--no-compile", "-c", cells.ROOT / "constraints.txt"]
        subprocess.run([*pip, *install, *packages], check=True)
        frozen.write_bytes(subprocess.check_output([*pip, "freeze"]))
    names = {*packages, "torch", "transformers", "sentence-transformers"}
    return python, [line for line in frozen.read_text().split() if line.split("==")[0] in names]


def rows_of(target, test=None):
    flags = {"target": target, "test": test}
    request = make_request("train", None, flags, cells.SETTINGS, Path("runs/unused"), True)
    splitting = Splitting(request.config.folds, request.config.test_rows, request.config.seed)
    found, _ = load_target(request.specs.tasks[0], request.specs.test, request.objects, splitting)
    return found.task, found.whole.pool, found.test


def predict(python, method, seed, pool, test, folder, model=cells.MINILM):
    rows, answers = folder / "rows.json", folder / f"seed-{seed}.json"
    if not answers.exists():
        prompt = published_prompt(model)
        texts, unseen = ([prompt + text for (text,) in rows.texts] for rows in (pool, test))
        folder.mkdir(parents=True, exist_ok=True)
        rows.write_text(
            json.dumps({"texts": texts, "labels": pool.labels.tolist(), "test": unseen})
        )
        arguments = method, model, str(seed), rows, answers
        subprocess.run([python, "-I", Path(__file__).with_name("rival.py"), *arguments], check=True)
    return json.loads(answers.read_text())
