"""Time and peak memory of `inspect` and `predict`, and the time of a split, on generated files.

python -m benchmarks.speed.reading inspect                  # 1,000,000 rows in each format
python -m benchmarks.speed.reading predict RUN_OR_EXPORT    # 20,000 rows, and then 200,000
python -m benchmarks.speed.reading split                    # 5,000, 50,000 and 500,000 rows
"""

import json
import tempfile
import time
from pathlib import Path
from random import Random

import click
import pandas as pd

from benchmarks.common.measure import measured
from tacl_peft.commands.demo import write_graph
from tacl_peft.data.kinds import Classification
from tacl_peft.data.splits import fold_numbers
from tacl_peft.data.task import Rows


def generate(folder, rows):
    """Texts of 8 to 24 of the demo's words, with an id and one of its labels."""
    write_graph(folder)
    demo, random = pd.read_csv(folder / "tickets.csv"), Random(0)
    words, labels = " ".join(demo.text).split(), sorted(set(demo.label))
    texts = [" ".join(random.choices(words, k=random.randint(8, 24))) for _ in range(rows)]
    return pd.DataFrame({"id": range(rows), "text": texts, "label": random.choices(labels, k=rows)})


@click.group(help=__doc__)
@click.pass_context
def main(context):
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


@main.command()
@click.option("--rows", default=1_000_000, show_default=True)
@click.pass_obj
def inspect(folder, rows):
    frame = generate(folder, rows)
    frame.to_csv(folder / "rows.csv", index=False)
    frame.to_json(folder / "rows.jsonl", orient="records", lines=True)
    frame.to_parquet(folder / "rows.parquet")
    for path in sorted(folder.glob("rows.*")):
        took = measured("inspect", path, "--json")
        click.echo(json.dumps({"file": path.name, "MB": round(path.stat().st_size / 1e6), **took}))


@main.command()
@click.argument("model")
@click.pass_obj
def predict(folder, model):
    frame = generate(folder, 200_000)
    for rows in 20_000, 200_000:
        frame[:rows].to_csv(folder / "rows.csv", index=False)
        took = measured("predict", model, folder / "rows.csv", "-o", folder / f"{rows}.csv")
        click.echo(json.dumps({"rows": rows, **took}))


@main.command()
@click.pass_obj
def split(folder):
    """Time the folds of rows that come as four near-copies of each text."""
    for count in 400, 5_000, 50_000, 500_000:  # the first loads the libraries
        frame = generate(folder, count // 4)
        texts = [(f"{text} #{number}",) for text in frame.text for number in range(4)]
        labels, classes = pd.factorize(frame.label.repeat(4))
        rows, started = Rows(texts, labels, Classification(tuple(classes))), time.perf_counter()
        fold_numbers(rows, 4, seed=0)
        seconds, groups = time.perf_counter() - started, len(set(rows.near_copies))
        click.echo(json.dumps({"rows": count, "groups": groups, "seconds": round(seconds, 2)}))


if __name__ == "__main__":
    main()
