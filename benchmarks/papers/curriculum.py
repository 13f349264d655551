"""A config of `tacl-peft compare`, a cell at a time, with each result copied to results/paper/.

    python -m benchmarks.papers.curriculum configs/compare/table-2.yaml FOLDER --set mode=lora

FOLDER keeps the runs and their store. A cell that has a result is not run again, on any machine.
Each runs in a process of its own, so that its peak memory is known.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.common import cells
from benchmarks.common.measure import measured
from tacl_peft.commands.compare import score_run
from tacl_peft.commands.compare_grid import make_grid
from tacl_peft.config.resolve import parse_setting, read_yaml, resolve_config


def facts(place, config, run_folder):
    run = score_run(run_folder)
    firsts = [trial for trial in run.trials if len(trial.stages) == 1]
    return {
        "target": place.target,
        "strategy": place.strategy,
        "settings": place.settings,
        "published": config.compare.published.get(place.strategy, {}).get(place.target),
        "accuracy": run.accuracy,
        "first stages": {trial.stages[0].name: trial.reward for trial in firsts},
        **cells.of_run(run_folder.path),
    }


@click.command(help=__doc__)
@click.argument("config", type=Path)
@click.argument("folder", type=Path)
@click.option("-m", "--model", help="Else the config's.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE")
@click.option("--jobs", default=1, show_default=True, help="Cells that run at once, as on a GPU.")
def main(config, folder, model, assignments, jobs):
    model = model or resolve_config(read_yaml(config)).model
    output = folder / f"{config.stem}-{Path(model).name}"
    resolved, places = make_grid(config, dict(map(parse_setting, assignments)), output, False)
    options = ["-o", output, "-m", model, "--store", folder / "store"]
    options += [f"--set={assignment}" for assignment in assignments]

    def run_cell(number):
        place, request = places[number]
        path = cells.RESULTS / f"paper/{output.name}-{place.name}.json"
        if not path.exists():
            took = measured("compare", config, *options, "--shard", f"{number}/{len(places)}")
            cell = {"config": config.stem, "model": model, "peak MB": took["peak MB"]}
            cells.save(path, cell | facts(place, resolved, request.folder))

    with ThreadPoolExecutor(jobs) as pool:
        # By strategy, so that the config can put the slowest first.
        order = list(resolved.compare.strategies)
        numbers = sorted(range(len(places)), key=lambda n: order.index(places[n][0].strategy))
        list(pool.map(run_cell, numbers))


if __name__ == "__main__":
    main()
