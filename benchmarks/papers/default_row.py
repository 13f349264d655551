"""Our default command on the six targets of the curriculum paper's Table 2.

    python -m benchmarks.papers.default_row FOLDER

FOLDER keeps the runs and their store. Each target has the rows that it has in the table's grids.
"""

from dataclasses import asdict
from pathlib import Path

import click

from benchmarks.common import cells
from benchmarks.common.measure import measured
from benchmarks.papers.tables import comparison_of
from tacl_peft.runs.folder import RunFolder


def search(target, folder):
    run = RunFolder(folder / "default" / target)
    flags = f"--target={target}", f"--set=test_rows={cells.SETTINGS['test_rows']}"
    places = f"--output={run.path}", f"--store={folder / 'store'}"
    measured("search", *flags, *places)
    result, (_, labels, predictions) = run.search_result(), run.tested_rows().to_score()
    shipped = predictions[result.verdict.ship]
    resampled = cells.resampled(result.target, result.metric, labels, shipped)
    return {"target": target, "result": asdict(result), "resampled": {"shipped": resampled}}


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--targets", help="Else all six.")
def main(folder, targets):
    for target in targets.split(",") if targets else comparison_of("table-2").targets:
        path = cells.RESULTS / f"default-row/{target}.json"
        if not path.exists():
            cells.save(path, search(target, folder))


if __name__ == "__main__":
    main()
