"""Time and peak memory of `inspect`, and of `predict`, on generated files.

python -m benchmarks.speed.reading inspect                  # 1,000,000 rows in each format
python -m benchmarks.speed.reading predict RUN_OR_EXPORT    # 20,000 rows, and then 200,000
"""

import json
import tempfile
from pathlib import Path
from random import Random

import click
import pandas as pd

from benchmarks.common.measure import measured
from tacl_peft.data.synthetic import write_graph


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
        took = measured("predict", model, folder / "rows.csv", "-o", folder / "labelled.csv")
        click.echo(json.dumps({"rows": rows, **took}))


if __name__ == "__main__":
    main()
