"""How the time of `train` grows with the number of classes, at 8 generated rows each.

    python -m benchmarks.speed.classes

Every command has a process of its own. Run nothing beside it.
"""

import tempfile
from pathlib import Path

import click

import tacl_peft
from benchmarks.common import cells
from benchmarks.common.measure import measured
from benchmarks.speed.generated import write_task

ROWS_A_CLASS, WORDS = 8, 4  # a generated word is about three tokens
CASES = (20, None), (200, None), (200, "40s")


@click.command(help=__doc__)
def main():
    for classes, limit in CASES:
        with tempfile.TemporaryDirectory() as folder:
            target, run = Path(folder, "target.csv"), Path(folder, "run")
            write_task(target, classes * ROWS_A_CLASS, classes, (WORDS,))
            flags = "--target", target, "-m", cells.MINILM, "-o", run, "--folds=1", "-q"
            took = measured("train", *flags, f"--set=time_limit={limit or 'null'}")
            result = tacl_peft.show(run, quiet=True)
        cell = {"classes": classes, "limit": limit, "cost": result.cost.seconds, **took}
        cell |= {"ship": result.verdict.ship, "has curve": bool(result.learning_curve)}
        cells.save(cells.RESULTS / f"classes/{classes:03}-{limit or 'free'}.json", cell)


if __name__ == "__main__":
    main()
