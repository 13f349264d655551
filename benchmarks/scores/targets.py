"""The first release's search against two curricula that need no search, on seven targets.

    python -m benchmarks.scores.targets FOLDER

FOLDER keeps the runs and their store, so the same command goes on from where it stopped. Each
finished run's result is copied to results/targets/. The sources are the rest of the catalogue.
"""

from itertools import product
from pathlib import Path

import click

import tacl_peft
from benchmarks.common import cells

PAIRS = "rte@128", "qqp@128", "qnli@128", "sick@128"
SINGLES = "cr@128", "trec@128", "banking77@400"
MOST_ROWS = 16384  # of a rival's stage, as of the longest that halving trains


def others(name):
    """All but the target and its twins."""
    entries = {entry.name: entry for entry in tacl_peft.tasks()}
    return [other for other in entries if other != name and other not in entries[name].twins]


def run(method, target, time_limit, **options):
    sources = others(target.partition("@")[0])
    options |= {"target": target, "settings": cells.SETTINGS | cells.PLAIN}
    if method == "halving":
        return tacl_peft.search(tasks=sources, time_limit=time_limit, **options)
    rows = MOST_ROWS // len(sources)
    joint = "+".join(f"{source}@{rows}" for source in sources)
    return tacl_peft.train(
        curriculum=joint if method == "joint" else f"mnli@{MOST_ROWS}", **options
    )


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("-m", "--model", default=cells.BERT, show_default=True)
@click.option("--targets", default=",".join(PAIRS + SINGLES), show_default=True)
@click.option("--methods", default="halving,mnli,joint", show_default=True)
@click.option("--time-limit", help="For each search.")
def main(folder, model, targets, methods, time_limit):
    for method, target in product(methods.split(","), targets.split(",")):
        name = f"{Path(model).name}-{target}-{method}"
        if not (path := cells.RESULTS / f"targets/{name}.json").exists():
            run(
                method,
                target,
                time_limit,
                model=model,
                store=folder / "store",
                output=folder / name,
            )
            cell = {"model": model, "target": target, "method": method}
            cells.save(path, cell | cells.of_run(folder / name))


if __name__ == "__main__":
    main()
