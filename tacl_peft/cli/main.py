"""The commands."""

import errno
import io
import json
import signal
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from tacl_peft import api
from tacl_peft.cli import options
from tacl_peft.cli.options import answer, answer_once, say
from tacl_peft.errors import InputError, TaclError
from tacl_peft.experiment.candidates import CANDIDATES
from tacl_peft.model.variants import VARIANTS
from tacl_peft.outputs import FormatName
from tacl_peft.views import rows, terminal


class _Commands(click.Group):
    """Turns errors into messages and exit codes."""

    def invoke(self, ctx: click.Context) -> Any:
        # A launcher ends the other processes with SIGTERM when one of them dies.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            say(
                "Stopped. The same command resumes a run, and export takes its best model so far.",
                err=True,
            )
            ctx.exit(130)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (TaclError, OSError) as error:
            say(f"Error: {error}", err=True)
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                say("Make room, as with `store gc`. The same command then goes on.", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        finally:
            signal.signal(signal.SIGTERM, before)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tacl-peft")
def main() -> None:
    """Find the public tasks to train on first, and whether that beats plain fine-tuning.

    A TASK is a name that `tasks` lists (rte), a group (default, glue), a file, a folder of files,
    or hf:REPO[:CONFIG]. NAME=TASK renames it, and TASK@N limits its rows. A stage is a TASK, a+b
    for several jointly, or mlm.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a Windows pipe would fail on most scripts


def _summary(arguments: dict[str, Any]) -> Callable[[Any], str]:
    """Give the function that describes the result of a command with these arguments."""
    from tacl_peft.views.summary import summary  # and so pydantic, which would slow `--help`

    return partial(summary, Path(arguments["output"]), verbose=arguments["verbose"])


@main.command()
@options.target
@options.listed("--tasks", "TASK,...", "Sources to train on, beside the grown nodes.")
@click.option(
    "--effort",
    type=click.Choice(["quick", "thorough"]),
    help="How far to search.  [default: quick on a CPU, thorough on a GPU]",
)
@click.option(
    "--strategy", metavar="NAME", help="halving, greedy, mcts or random.  [default: halving]"
)
@click.option("--probe", metavar="NAME", help="score, loss, calibrated, ridge, fisher or distance.")
@click.option("--depth", type=int, help="The longest curriculum.  [default: 1 for halving, else 2]")
@click.option("--budget", type=int, metavar="TRIALS", help="Stop after this many trials.")
@click.option("--time-limit", metavar="TIME", help="Such as 30m, with the finals.")
@click.option("--dry-run", is_flag=True, help="Print the plan and its time, and fetch the data.")
@options.training
def search(as_json: bool, **arguments: Any) -> None:
    """Search for a curriculum, and compare it with direct fine-tuning.

    \b
    tacl-peft search --target tickets.csv -o runs/tickets
    tacl-peft search --describe labels.csv --unlabelled inbox.csv -o runs/day-zero
    tacl-peft search configs/paper-six-tasks.yaml --target rte -o runs/rte
    """
    outcome = api.search(**arguments)
    answer_once(
        outcome, as_json, terminal.plan_table if arguments["dry_run"] else _summary(arguments)
    )


@main.command()
@options.target
@options.curriculum
@click.option("--from", "from_", metavar="RUN", help="Take its base, curriculum and settings.")
@click.option("--add", metavar="FILE", help="New or corrected labels for that run, as from review.")
@options.training
def train(as_json: bool, **arguments: Any) -> None:
    """Train a given curriculum, and compare it with direct fine-tuning.

    \b
    tacl-peft train --target rte@128 --curriculum mnli@4096 -o runs/rte
    tacl-peft train --from runs/tickets --add next.xlsx -o runs/tickets-2
    """
    answer_once(api.train(**arguments), as_json, _summary(arguments))


@main.command()
@options.listed("--tasks", "TASK,...", "Two or more.")
@click.option("--variant", metavar="NAME", help=f"{', '.join(VARIANTS)}.  [default: heads]")
@click.option(
    "--sampler",
    metavar="NAME",
    help="exhaustive, looped, balanced, round-robin or temperature.  "
    "[default: temperature; with gradient surgery, round-robin]",
)
@options.curriculum
@options.run
@options.training
def multitask(as_json: bool, **arguments: Any) -> None:
    """Train one adapter for several tasks.

    \b
    tacl-peft multitask --tasks topics.csv,urgency.csv -o runs/both
    tacl-peft export runs/both --task urgency -o model
    """
    answer_once(api.multitask(**arguments), as_json, _summary(arguments))


@main.command()
@click.argument("config")
@click.option("-o", "--output", required=True, metavar="DIR", help="For the cells and the tables.")
@click.option("--shard", metavar="I/N", help="Every Nth cell, from the Ith. I counts from 0.")
@click.option("--dry-run", is_flag=True, help="Print each cell's time, and fetch the data.")
@options.mode
@options.training
def compare(as_json: bool, **arguments: Any) -> None:
    """Run a grid of targets, strategies, seeds and settings, and tabulate it.

    \b
    tacl-peft compare configs/compare/table-2.yaml -o runs/table-2 --shard 0/4
    """
    from tacl_peft.views import comparison  # and so the templates

    describe = comparison.plan if arguments["dry_run"] else comparison.summary
    answer_once(api.compare(**arguments), as_json, describe)


@main.command()
@click.argument("config", required=False)
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@options.listed("--tasks", "TASK,...", "Each becomes a node.  [default: those installed]")
@options.listed("--curriculum", "TASK,...", "These stages, in order, become one node.")
@options.training
def grow(as_json: bool, **arguments: Any) -> None:
    """Train nodes once, on each base, for later searches to start from.

    \b
    tacl-peft grow --tasks old-tickets.csv,reviews.csv -m intfloat/e5-small-v2 -o nodes
    tacl-peft search --target tickets.csv --grown nodes -o runs/tickets
    """
    answer(api.grow(**arguments), as_json, terminal.grown_table)


@main.command()
@click.argument("run")
@options.as_json
@click.option("-v", "--verbose", is_flag=True, help="Also the settings, licences and cost.")
def show(run: str, as_json: bool, verbose: bool) -> None:
    """Print a run's verdict, scores, cost and tree, also while it goes on.

    \b
    tacl-peft show runs/rte
    """
    result = api.show(run, quiet=as_json, verbose=verbose)
    if as_json:
        say(result.to_json() if result else "null")


@main.command()
@click.argument("run")
@click.option("-o", "--output", metavar="FILE", help="Else report.html, in the run.")
@options.force
def report(**arguments: Any) -> None:
    """Write a run's HTML report again.

    \b
    tacl-peft report runs/rte
    """
    say(str(api.report(**arguments)))


@main.command()
@click.argument("task")
@click.option("--rows", is_flag=True, help="Print the rows as they were read, as JSON Lines.")
@options.text
@options.label
@options.kind
@options.metric
@options.sheet_and_header
@click.option("-m", "--model", metavar="NAME", help="Whose tokenizer to try on the texts.")
@options.settings
@options.streams
def inspect(as_json: bool, **arguments: Any) -> None:
    """Show how a task is read: its columns, classes, duplicates and long texts.

    \b
    tacl-peft inspect tickets.csv
    """
    inspection = api.inspect(**arguments)
    if isinstance(inspection, list):
        sys.stdout.writelines(json.dumps(vars(row)) + "\n" for row in inspection)
    else:
        answer(inspection, as_json, terminal.inspection_table)


@main.command()
@click.option("--check", is_flag=True, help="Download each, and read some of its rows.")
@options.as_json
def tasks(check: bool, as_json: bool) -> None:
    """List the public tasks, with their licences.

    \b
    tacl-peft tasks
    """
    listings = api.tasks(check=check)
    answer(listings, as_json, terminal.check_table if check else terminal.catalogue_table)
    if faulty := [line.name for line in listings if line.fault]:
        raise TaclError(f"These did not load: {', '.join(faulty)}")


@main.command()
@click.argument("run")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder to write.")
@click.option(
    "--format",
    type=click.Choice(get_args(FormatName)),
    default="merged",
    show_default=True,
    help="For transformers, for peft, the curriculum alone with no head, or for ONNX Runtime.",
)
@click.option("--pick", type=click.Choice(CANDIDATES), help="Else the one that ships.")
@click.option(
    "--min-accuracy", type=float, metavar="A", help="Such as 0.9: abstain enough to be that right."
)
@options.task
@options.base
@options.force
@options.streams
def export(as_json: bool, **arguments: Any) -> None:
    """Write a run's model for stock transformers, peft or ONNX Runtime, and check it.

    \b
    tacl-peft export runs/rte -o model
    tacl-peft export runs/rte -o small --format onnx-int8
    """
    answer(api.export(**arguments), as_json, terminal.export_sentence)


@main.command()
@click.argument("model", metavar="RUN_OR_EXPORT")
@click.argument("data", metavar="[FILE]", default="-")
@click.option(
    "-o", "--output", metavar="FILE", help="A new .csv, .jsonl, .xlsx or .parquet; else stdout."
)
@options.task
@click.option("--top-k", type=int, metavar="K", help="Also give the K likeliest labels.")
@options.min_score
@click.option("--explain", is_flag=True, help="Also give a run's three most similar labelled rows.")
@options.text
@options.sheet_and_header
@options.lines
@options.device("auto")
@options.base
@options.force
@options.streams
def predict(output: str | None, **arguments: Any) -> None:
    """Label each row of a file of any length, or of stdin.

    \b
    tacl-peft predict model new.csv -o labelled.csv
    echo "I was charged twice" | tacl-peft predict model --json
    """
    place = sys.stdout if output in (None, "-") else output
    deque(api.predict(output=place, stream=True, **arguments), maxlen=0)


@main.command()
@click.argument("model", metavar="RUN_OR_EXPORT")
@click.argument("data", metavar="TASK")
@click.option("--against", metavar="RUN_OR_EXPORT", help="An older model, to compare with.")
@options.task
@options.other
@options.min_score
@options.text
@options.label
@options.metric
@options.sheet_and_header
@options.device("auto")
@options.base
@options.streams
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Score a run or an export on labelled rows.

    \b
    tacl-peft evaluate model held-out.csv
    tacl-peft evaluate runs/new held-out.csv --against runs/old
    """
    answer(api.evaluate(**arguments), as_json, terminal.evaluation_tables)


@main.command()
@click.argument("run")
@click.option("-n", "--rows", type=int, default=50, show_default=True, help="The most to list.")
@click.option("--unlabelled", metavar="FILE", help="List the texts in it to label next.")
@click.option(
    "-o", "--output", metavar="FILE", help="A new .csv, .jsonl, .xlsx or .parquet; else a table."
)
@click.option("--target", metavar="FILE", help="The run's own, if it has moved.")
@click.option("--test", metavar="FILE", help="The run's own, if it has moved.")
@options.text
@options.sheet_and_header
@options.lines
@options.device("auto")
@options.base
@options.force
@options.streams
def review(as_json: bool, **arguments: Any) -> None:
    """List the rows that are most likely mislabelled, or those to label next.

    \b
    tacl-peft review runs/tickets
    tacl-peft review runs/tickets --unlabelled inbox.csv -n 50 -o next.xlsx
    """
    reviewed = api.review(**arguments)
    if as_json:
        sys.stdout.write(rows.as_json_lines(reviewed))
    elif arguments["output"]:
        say(f"Wrote {len(reviewed):,} rows to {arguments['output']}.")
    else:
        say(rows.as_table(reviewed))


@main.command()
@click.option(
    "-o",
    "--output",
    default="runs/demo",
    metavar="RUN",
    help="The run's folder.  [default: runs/demo]",
)
@options.training
def demo(as_json: bool, **arguments: Any) -> None:
    """Search, export and predict on a small synthetic graph.

    \b
    tacl-peft demo -o runs/demo
    """
    done = api.demo(**arguments)
    answer_once(done.result, as_json, _summary(arguments))
    if as_json:
        return
    say(f"\nExported to {done.export}, which labels new texts:")
    for prediction in done.predictions:
        say(f"  {prediction.label:10}{prediction.score:.2f}  {prediction.row['text']}")
    say(
        f"\nThese rows are synthetic. Lay out your own like {done.data}, and run:\n"
        "  tacl-peft search --target your-file.csv -o runs/mine"
    )


@main.group()
def store() -> None:
    """Look after the folder of nodes. It is only a cache."""


@store.command("list")
@options.store
@options.as_json
def list_nodes(as_json: bool, **arguments: Any) -> None:
    """List the nodes, the most recently used first.

    \b
    tacl-peft store list
    """
    answer(api.store_list(**arguments), as_json, terminal.store_table)


@store.command()
@options.store
@options.streams
def verify(as_json: bool, **arguments: Any) -> None:
    """Check every node, and exit with 1 if any is damaged.

    \b
    tacl-peft store verify
    """
    damaged = api.store_verify(**arguments)
    lines = "\n".join(f"Damaged: {node.path}" for node in damaged)
    answer(damaged, as_json, lambda _: lines or "No node is damaged.")
    if damaged:
        raise TaclError("The store has damaged nodes. A run that needs one trains it again.")


@store.command()
@click.option("--max-size", metavar="SIZE", help="Such as 2GB, or 0.  [default: 10GB]")
@options.store
@options.as_json
def gc(as_json: bool, **arguments: Any) -> None:
    """Remove the least recently used nodes, down to a size.

    \b
    tacl-peft store gc --max-size 2GB
    """
    answer(
        api.store_gc(**arguments), as_json, lambda removed: f"Removed {terminal.size_of(removed)}."
    )
