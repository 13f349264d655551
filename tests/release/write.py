"""Have a release write what `test_release.py` holds every later version to.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/write.py tests/release/3df1a96.zip

An archive is written once, and never again. Its model and rows are random.
"""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from random import Random

import torch
import transformers
from surface import surface

import tacl_peft
from tacl_peft.settings import load_config

# A run names its base by an absolute path, so the tests have to replace this one.
FOLDER = Path("/tmp/release")
WORDS = [first + second for first in "bdfgklmn" for second in "aeiou"]
PLACES = "-m base --store store --device cpu --set precision=fp32"
SOURCES = "data/a.csv,data/b.csv,data/c.csv"
SEVERAL = "multitask --tasks data/tickets.csv,data/b.csv --set multitask.epochs=3"
# They give few settings, so that a change to a default shows. With each stands the write to the
# journal after which a second run of it is killed.
RUNS = {
    "folds": (f"search --target data/tickets.csv --tasks {SOURCES} --set rate=1e-2", 40),
    "default-group": ("search --target data/tickets.csv --folds 1 --set local=copies", 4),
    "as-published": (
        f"search --target data/tickets.csv --tasks {SOURCES} --folds 1 --strategy mcts "
        "--set as_published=true --set mcts.simulations=3 --set rate=1e-2",
        5,
    ),
    "full-scores": (
        "train --target data/b.csv --curriculum mlm,data/a.csv+target --mode full --folds 1",
        3,
    ),
    "heads": (SEVERAL, 3),
    "ensemble": (f"{SEVERAL} --variant ensemble --curriculum data/a.csv", 3),
}
GRID = f"""\
tasks: [{SOURCES}]
folds: 1
depth: 1
compare: {{targets: [data/tickets.csv], strategies: [direct, greedy]}}
"""
EXPORTS = {
    "merged": ("folds", {"pick": "curriculum"}),
    "adapter": ("as-published", {"format": "adapter"}),
    "encoder": ("folds", {"format": "encoder"}),
    "scores": ("full-scores", {}),
    "levels": ("ensemble", {"task": "b"}),
}
# The model, its task if it has several, and the rows to predict.
PREDICTIONS = [
    *((f"finished/{name}", None, "tickets") for name in list(RUNS)[:3]),
    ("finished/full-scores", None, "b"),
    *((f"finished/{run}", task, task) for run in list(RUNS)[4:] for task in ("tickets", "b")),
    *((f"exports/{name}", None, "tickets") for name in ("merged", "adapter")),
    *((f"exports/{name}", None, "b") for name in ("scores", "levels")),
]
MODES = [{"mode": mode, "as_published": own} for mode in ("lora", "full") for own in (False, True)]
KILLED = """
import itertools, os, signal, sys
from tacl_peft.cli.main import main

writes, last = itertools.count(1), int(sys.argv[1])
os.fsync = lambda _: next(writes) == last and os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[2:])
"""


def write_base():
    vocabulary = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=32,
        pad_token_id=1,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    transformers.BertForPreTraining(config).save_pretrained("base")
    numbers = {word: number for number, word in enumerate(vocabulary)}
    transformers.BertTokenizer(vocab=numbers).save_pretrained("base")


def write_task(path, rows, labels, texts=1):
    """Write rows whose words show their label. With no `labels`, that is a score."""
    random, table = Random(path), [[*(["text_a", "text_b"] if texts > 1 else ["text"]), "label"]]
    for number in range(rows):
        kind = number % (len(labels) or 5)
        own = WORDS[5 * kind : 5 * kind + 5]
        words = (random.choices(own, k=3) + random.choices(WORDS, k=3) for _ in range(texts))
        label = labels[kind] if labels else round(kind + random.random(), 2)
        table.append([*map(" ".join, words), label])
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(table)


def write_inputs():
    write_base()
    write_task("data/tickets.csv", 60, ("billing", "bug", "question"))
    write_task("data/a.csv", 240, ("x", "y", "z"))
    write_task("data/b.csv", 60, (), texts=2)
    write_task("data/c.csv", 40, ("no", "yes"))
    # The rest of the group `default` cannot load, and `sst5` is not in it.
    for name in "sst2", "cr", "sst5":
        write_task(f"copies/{name}/train.csv", 40, ("negative", "positive"))
    Path("grid.yaml").write_text(GRID)


def run(command, output, killed_at=0):
    """Give what the command prints with `--json`."""
    words = [sys.executable, "-c", KILLED, str(killed_at), *command, "-o", output, "--json"]
    done = subprocess.run(words, stdout=subprocess.PIPE, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert done.returncode == (-signal.SIGKILL if killed_at else 0)
    return None if killed_at else json.loads(done.stdout)


def write_all():
    write_inputs()
    commands = {name: f"{command} {PLACES}".split() for name, (command, _) in RUNS.items()}
    commands["comparison"] = f"compare grid.yaml {PLACES}".split()
    printed = {name: run(command, f"finished/{name}") for name, command in commands.items()}
    for name, (_, killed_at) in RUNS.items():
        run(commands[name], f"killed/{name}", killed_at)
    for name, (made_by, options) in EXPORTS.items():
        tacl_peft.export(f"finished/{made_by}", f"exports/{name}", **options)
    predictions = []
    for model, task, data in PREDICTIONS:
        asked = {"model": model, "task": task, "data": f"data/{data}.csv"}
        answers = [[own.label, own.score] for own in tacl_peft.predict(**asked)]
        predictions.append([asked, answers, asdict(tacl_peft.evaluate(**asked))])
    expected = {
        "folder": FOLDER.as_posix(),
        "commands": commands,
        "printed": printed,
        "exports": EXPORTS,
        "predictions": predictions,
        "nodes": {node.node: node.curriculum for node in tacl_peft.store_list(store="store")},
        "defaults": [[mode, load_config(None, mode).model_dump(mode="json")] for mode in MODES],
        "default group": [task.name for task in tacl_peft.tasks() if "default" in task.groups],
        "surface": surface(),
    }
    Path("expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    FOLDER.mkdir()
    os.chdir(FOLDER)
    write_all()
    shutil.make_archive(str(archive.with_suffix("")), "zip", FOLDER)
