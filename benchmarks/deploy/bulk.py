"""`predict` on a large file beside other ways to run the same model, and its first answer.

    python -m benchmarks.deploy.bulk FOLDER OLD/bin/python --peer-share 0.1

OLD is as for `clients.py`, with `sentence-transformers` too. Each contender has a process of its
own, on all cores. Short texts are those of `banking77`, and a long one is twenty of them.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd

import tacl_peft
from benchmarks.common import cells
from benchmarks.common.measure import measured
from tacl_peft.config.published import MINILM

PROLOGUE = """
import csv, sys, time
import numpy as np
folder, texts = sys.argv[1], [row["text"] for row in csv.DictReader(open(sys.argv[2]))]
texts.sort(key=len)
"""
# Each loads its model and defines `run`, which alone is timed.
PEERS = {
    "the pipeline, in sorted batches": """
from transformers import pipeline
classify = pipeline("text-classification", folder)
run = lambda: classify(texts, batch_size=BATCH, truncation=True)
""",
    "sentence-transformers on ONNX": """
from sentence_transformers import CrossEncoder
model = CrossEncoder(folder, backend="onnx", model_kwargs={"file_name": "model.onnx"})
run = lambda: model.predict([(text, "") for text in texts], batch_size=BATCH)
""",
    "ONNX Runtime, in sorted batches": """
from onnxruntime import InferenceSession
from tokenizers import Tokenizer
session = InferenceSession(folder + "/model.onnx")
tokenizer = Tokenizer.from_file(folder + "/tokenizer.json")
def run():
    for start in range(0, len(texts), BATCH):
        rows = tokenizer.encode_batch(texts[start : start + BATCH])
        columns = zip(*((row.ids, row.attention_mask, row.type_ids) for row in rows))
        names = "input_ids", "attention_mask", "token_type_ids"
        session.run(None, dict(zip(names, map(np.array, columns))))
""",
}
EPILOGUE = (
    "started = time.perf_counter(); run(); print(len(texts) / (time.perf_counter() - started))"
)


def write_inputs(folder, model, short, long):
    """Export a model three ways, and write the files of texts."""
    run = folder / "run"
    tacl_peft.train(target="banking77@400", model=model, output=run, settings={"final.passes": 1})
    for layout in "merged", "onnx", "onnx-int8":
        if not (folder / layout).exists():
            tacl_peft.export(run, folder / layout, format=layout)
    texts = [row.texts[0] for row in tacl_peft.inspect("banking77", rows=True)]
    random = np.random.default_rng(0)
    for name, shape in ("short", (short, 1)), ("long", (long, 20)):
        rows = pd.DataFrame({"text": list(map(" ".join, random.choice(texts, shape)))})
        rows.to_csv(folder / f"{name}.csv", index=False)


def peer_rate(python, code, batch, export, texts):
    program = PROLOGUE + code.replace("BATCH", str(batch)) + EPILOGUE
    return float(subprocess.check_output([python, "-c", program, export, texts]).split()[-1])


def rates(folder, name, old_python, peer_share):
    """Give each contender's rows a second. Ours is the whole command, with its start."""
    whole, part = folder / f"{name}.csv", folder / "part.csv"
    rows = pd.read_csv(whole)
    # The peers sort all their rows, so a part of the file serves to time them.
    rows.head(int(peer_share * len(rows))).to_csv(part, index=False)
    output, batch = folder / "labelled.csv", {"short": 32, "long": 4}[name]
    output.unlink(missing_ok=True)
    ours = measured("predict", folder / "onnx-int8", whole, "-o", output)
    found = {"tacl-peft predict": len(rows) / ours["seconds"]}
    for peer, code in PEERS.items():
        python = old_python if peer.startswith("sentence") else sys.executable
        export = folder / ("merged" if "pipeline" in peer else "onnx-int8")
        found[peer] = peer_rate(python, code, batch, export, part)
    click.echo(found)
    return {"rows": len(rows), "peak MB": ours["peak MB"], "rows a second": found}


def first_answers(folder):
    """Time whole processes that answer one text, each at its best of seven."""
    (card,) = re.findall(r"```python\n(.*?)```", (folder / "onnx-int8/README.md").read_text(), re.S)
    programs = {
        "the card's code": ["-c", card],
        "tacl_peft.load": ["-c", "import tacl_peft; tacl_peft.load('onnx-int8').predict('Hello')"],
        "tacl-peft predict": ["-m", "tacl_peft", "predict", "onnx-int8", "--lines"],
    }
    seconds = {name: [] for name in programs}
    for _ in range(7):
        for name, arguments in programs.items():
            started, command = time.perf_counter(), [sys.executable, *arguments]
            subprocess.run(command, input=b"Hello", cwd=folder, capture_output=True, check=True)
            seconds[name].append(time.perf_counter() - started)
    return {name: round(min(times), 3) for name, times in seconds.items()}


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("old_python")
@click.option("-m", "--model", default=MINILM, show_default=True)
@click.option("--short", default=100_000, show_default=True)
@click.option("--long", default=5000, show_default=True)
@click.option("--peer-share", default=1.0, show_default=True, help="Of the rows, for the peers.")
def main(folder, old_python, model, short, long, peer_share):
    write_inputs(folder, model, short, long)
    found = {name: rates(folder, name, old_python, peer_share) for name in ("short", "long")}
    found |= {"model": model, "peer share": peer_share, "first answer": first_answers(folder)}
    found["int8"] = json.loads((folder / "onnx-int8/tacl_peft.json").read_text())["quantised"]
    cells.save(cells.RESULTS / "deploy/bulk.json", found)


if __name__ == "__main__":
    main()
