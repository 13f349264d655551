"""Searches over large generated graphs, each in a process of its own.

    python -m benchmarks.speed.large_graph planted    # 100 sources, of which one helps
    python -m benchmarks.speed.large_graph scaling    # 10 times the tasks, and 10 times the rows
    python -m benchmarks.speed.large_graph memory     # 20 sources on BERT-base, under a cap

The target and the helper are the demo's. Every other source sorts words that the target lacks.
"""

import json
import tempfile
from pathlib import Path
from random import Random

import click
from transformers import AutoTokenizer

from benchmarks.common.cells import PLAIN
from benchmarks.common.measure import measured
from tacl_peft.commands.demo import write_graph, write_rows

SMALL, LARGE = "google/bert_uncased_L-2_H-128_A-2", "google-bert/bert-base-uncased"


def generate(folder, sources, rows, seed=0, words_in_text=10):
    """Returns the helper's name, which gives away nothing."""
    write_graph(folder)
    random = Random(f"graph {seed}")  # not the stream that the strategies draw from
    vocabulary = AutoTokenizer.from_pretrained(SMALL).get_vocab()
    taken = (folder / "tickets.csv").read_text().lower()
    words = sorted(w for w in vocabulary if w.isascii() and w.isalpha() and w not in taken)
    (folder / "graph").mkdir()
    helper = f"source{random.randrange(sources):03}"
    (folder / "sources/forum.csv").rename(folder / f"graph/{helper}.csv")

    def row(classes):
        label = random.randrange(len(classes))
        text = [random.choice(classes[label]), *random.choices(words, k=words_in_text - 1)]
        return " ".join(random.sample(text, len(text))), f"class {label}"

    for name in (f"source{number:03}" for number in range(sources)):
        if name != helper:
            classes = [random.sample(words, 8) for _ in range(random.randint(2, 5))]
            write_rows(folder / f"graph/{name}.csv", [row(classes) for _ in range(rows)])
    return helper


def search(folder, name, *flags, limit=""):
    """One search on an empty store: its result, and what it took."""
    store = folder / f"{name}-store"
    tasks = "--target", f"{folder}/tickets.csv@64", "--tasks", f"{folder}/graph{limit}"
    places = "-o", folder / name, "--store", store
    plain = (f"--set={key}={value}" for key, value in PLAIN.items() if key != "depth")
    took = measured("search", "-q", *plain, "--folds=1", *flags, *tasks, *places)
    result = json.loads((folder / name / "result.json").read_text())
    return result, {
        **took,
        "search seconds": result["cost"]["seconds"],
        "disk MB": round(
            sum(path.stat().st_size for path in store.rglob("*.safetensors")) / 1e6, 1
        ),
        "trials": result["trials"],
    }


QUICK = ["-m", SMALL, "--set=rate=2e-3", "--set=final.rate=2e-3"]


@click.group(help=__doc__)
@click.pass_context
def main(context):
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


@main.command()
@click.option("--seed", default=0, help="Of the graph and of the searches.")
@click.pass_obj
def planted(folder, seed):
    helper = generate(folder, 100, 512, seed)
    # Greedy needs 201 trials for depth 2, and MCTS gets as many.
    for name in "halving", "greedy", "mcts", "random":
        flags = f"--strategy={name}", "--budget=201", f"--seed={seed}", "--probe=calibrated"
        result, took = search(folder, name, *QUICK, *flags, limit="@512")
        found = {"found": helper in result["curriculum"], "unreached": len(result["unreached"])}
        gain = {
            "gain": round(result["verdict"]["delta"], 3),
            "verdict": result["verdict"]["outcome"],
        }
        click.echo(json.dumps({"strategy": name, **took, **found, **gain}))


@main.command()
@click.pass_obj
def scaling(folder):
    for sources, rows in (20, 256), (200, 256), (4, 2000), (4, 20000):
        place = folder / f"{sources}-{rows}"
        helper = generate(place, sources + 1, rows)
        (place / f"graph/{helper}.csv").unlink()  # its size is fixed
        _, took = search(place, "run", *QUICK, "--strategy=greedy", "--depth=1")
        click.echo(json.dumps({"sources": sources, "rows": rows, **took}))


@main.command()
@click.option("--cap", default="7GB", show_default=True)
@click.pass_obj
def memory(folder, cap):
    """Full-length texts, and a cohort as large as the cap allows, on a CPU too."""
    generate(folder, 20, 16, words_in_text=126)
    settings = f"max_memory={cap}", "cohort=64", "width=32", "stage.steps=1", "probe.steps=1"
    finals = "final.steps=1", "final.seeds=1", "final.rate=5e-4"
    flags = [f"--set={setting}" for setting in (*settings, *finals)]
    _, took = search(folder, "run", "-m", LARGE, "--strategy=greedy", "--depth=1", *flags)
    click.echo(json.dumps({"cap": cap, **took}))


if __name__ == "__main__":
    main()
