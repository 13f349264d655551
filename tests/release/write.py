"""Have a release write what `test_release.py` holds every later version to.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/write.py tests/release/31173fc.zip

An archive is written once, and never again. Its model and rows are random. This script is that of
the latest release; git has those of the earlier ones.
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

# A run names its base by an absolute path, so the tests have to replace this one.
FOLDER = Path("/tmp/release")
WORDS = [first + second for first in "bdfgklmn" for second in "aeiou"]
CLASSES = "billing", "bug", "question"
PLACES = "-m base --store store --device cpu --set precision=fp32 --set pooling=first"
SOURCES = "data/a.csv,data/b.csv,data/c.csv"
# They give few settings, so that a change to a default shows. With each stands the write to the
# journal after which a second run of it is killed, or None.
RUNS = {
    "folds": (
        f"search --target data/tickets.csv --tasks {SOURCES} --describe data/labels.csv "
        "--set rate=1e-2",
        24,
    ),
    "quarter": ("train --target data/tickets.csv --curriculum data/a.csv --folds 1", 6),
    "several-labels": ("train --target data/tagged.jsonl --folds 1 --set prompt=ba", 3),
    "grown": ("train --from finished/folds --target data/grown.csv", None),
    "heads": ("multitask --tasks data/tickets.csv,data/b.csv --set multitask.epochs=3", 3),
}
GRID = f"""\
tasks: [{SOURCES}]
folds: 1
depth: 1
compare: {{targets: [data/tickets.csv], strategies: [direct, greedy]}}
"""
EXPORTS = {
    "merged": ("folds", {"min_accuracy": 0.5}),
    "adapter": ("quarter", {"format": "adapter", "pick": "curriculum"}),
    "encoder": ("quarter", {"format": "encoder"}),
    "onnx": ("several-labels", {"format": "onnx"}),
    "onnx-int8": ("folds", {"format": "onnx-int8"}),
    "draft": ("../killed/folds", {}),
}
# The model, its task if it has several, and the rows to predict, which no model has trained on.
PREDICTIONS = [
    *((f"finished/{name}", None, "new.csv") for name in ("folds", "quarter", "grown")),
    *((f"exports/{name}", None, "new.csv") for name in ("merged", "adapter", "onnx-int8", "draft")),
    *((model, None, "new.jsonl") for model in ("finished/several-labels", "exports/onnx")),
    ("finished/heads", "tickets", "new.csv"),
    ("killed/folds", None, "new.csv"),
]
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


def write_tagged(path, rows):
    random, lines = Random(path), []
    for _ in range(rows):
        tags = [number for number in range(3) if random.random() < 0.4]
        words = [WORDS[number] for number in tags * 2] + random.choices(WORDS[3:], k=4)
        lines.append({"text": " ".join(words), "labels": [CLASSES[number] for number in tags]})
    Path(path).write_text("\n".join(map(json.dumps, lines)))


def write_inputs():
    write_base()
    write_task("data/tickets.csv", 60, CLASSES)
    # Near-copies and emoji, whose rules a later version may change.
    header, *rows = Path("data/tickets.csv").read_text().splitlines(keepends=True)
    rows += [f"#{number} {row}" for number, row in enumerate(rows[:6])]
    rows += [f"\N{GRINNING FACE} {row}" for row in rows[6:9]]
    Path("data/tickets.csv").write_text("".join([header, *rows]), "utf-8")
    write_task("data/added.csv", 48, CLASSES)
    added = Path("data/added.csv").read_text().splitlines(keepends=True)[1:]
    Path("data/grown.csv").write_text("".join([header, *rows, *added]), "utf-8")
    write_task("data/new.csv", 18, CLASSES)
    write_task("data/a.csv", 240, ("x", "y", "z"))
    write_task("data/b.csv", 60, (), texts=2)
    write_task("data/c.csv", 40, ("no", "yes"))
    write_tagged("data/tagged.jsonl", 60)
    write_tagged("data/new.jsonl", 12)
    Path("data/labels.csv").write_text("label,description\nbilling,ba be\nbug,da de\n")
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
        if killed_at:
            run(commands[name], f"killed/{name}", killed_at)
    assert Path("killed/folds/draft.safetensors").exists()
    for name, (made_by, options) in EXPORTS.items():
        tacl_peft.export(f"finished/{made_by}", f"exports/{name}", **options)
    predictions = []
    for model, task, data in PREDICTIONS:
        asked = {"model": model, "task": task, "data": f"data/{data}"}
        rows = tacl_peft.predict(**asked)
        answers = [[row.labels or row.label, row.scores or row.score] for row in rows]
        predictions.append([asked, answers, asdict(tacl_peft.evaluate(**asked))])
    expected = {
        "folder": FOLDER.as_posix(),
        "commands": commands,
        "printed": printed,
        "exports": EXPORTS,
        "predictions": predictions,
        "nodes": {node.node: node.curriculum for node in tacl_peft.store_list(store="store")},
        "surface": surface(),
    }
    Path("expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    FOLDER.mkdir()
    os.chdir(FOLDER)
    write_all()
    shutil.make_archive(str(archive.with_suffix("")), "zip", FOLDER)
