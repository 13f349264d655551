"""One typed function for each command.

Each imports its work when it is called, so that `import tacl_peft` and `--help` load no torch.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO, TypeAlias, overload

from tacl_peft.console import log, printable, reporting, status
from tacl_peft.data.catalogue.public_tasks import Listing, listing
from tacl_peft.data.kinds import KindName
from tacl_peft.model.loaded import Model
from tacl_peft.model.variants import VariantName
from tacl_peft.outputs import (
    Evaluation,
    Export,
    FormatName,
    Inspection,
    Plan,
    Prediction,
    Reviewed,
    Row,
    StoredNode,
)
from tacl_peft.runs.comparison import Comparison
from tacl_peft.runs.result import MultitaskResult, Result
from tacl_peft.searching.probes.protocol import Probe
from tacl_peft.searching.strategies.graph import Graph, Strategy
from tacl_peft.views.terminal import state_of

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict
    from pandas import DataFrame

PathName: TypeAlias = str | PathLike[str]
TaskLike: TypeAlias = "PathName | Dataset | DatasetDict | DataFrame"
TasksLike: TypeAlias = "TaskLike | Sequence[TaskLike] | Mapping[str, TaskLike]"
TextsLike: TypeAlias = "TaskLike | Iterable[Any]"

_HINTS = ("text", "label", "kind", "metric", "sheet", "header")
_SECTIONS = dict.fromkeys(_HINTS, "target.") | dict.fromkeys(("variant", "sampler"), "multitask.")
_DEMO_MODEL = "google/bert_uncased_L-2_H-128_A-2"


@overload
def search(
    config: PathName | None = None,
    *,
    output: PathName,
    target: "TaskLike | None" = None,
    test: "TaskLike | None" = None,
    folds: int | None = None,
    unlabelled: "TaskLike | None" = None,
    describe: PathName | Mapping[str, str] | None = None,
    other: str | None = None,
    tasks: "TasksLike | None" = None,
    effort: Literal["quick", "thorough"] | None = None,
    strategy: str | Strategy | Callable[[Graph], Strategy] | None = None,
    probe: str | Probe | None = None,
    depth: int | None = None,
    budget: int | None = None,
    time_limit: str | float | None = None,
    dry_run: Literal[False] = False,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
    kind: KindName | None = None,
    metric: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    model: PathName | Sequence[PathName] | None = None,
    mode: Literal["lora", "full"] | None = None,
    seed: int | None = None,
    device: str | None = None,
    store: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> Result: ...
@overload
def search(config: PathName | None = None, *, dry_run: Literal[True], **options: Any) -> Plan: ...
def search(  # type: ignore[misc]
    config: PathName | None = None,
    *,
    output: PathName,
    target: "TaskLike | None" = None,
    test: "TaskLike | None" = None,
    folds: int | None = None,
    unlabelled: "TaskLike | None" = None,
    describe: PathName | Mapping[str, str] | None = None,
    other: str | None = None,
    tasks: "TasksLike | None" = None,
    effort: Literal["quick", "thorough"] | None = None,
    strategy: str | Strategy | Callable[[Graph], Strategy] | None = None,
    probe: str | Probe | None = None,
    depth: int | None = None,
    budget: int | None = None,
    time_limit: str | float | None = None,
    dry_run: bool = False,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
    kind: KindName | None = None,
    metric: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    model: PathName | Sequence[PathName] | None = None,
    mode: Literal["lora", "full"] | None = None,
    seed: int | None = None,
    device: str | None = None,
    store: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> Result | Plan:
    """Search `tasks` for the best curriculum for `target`, and compare it with direct fine-tuning.

    Arguments win over the file `config`, and `settings` (dotted keys, as for `--set`) over both.
    The same call on the same `output` resumes the run. A `dry_run` only gives a `Plan`.
    """
    return _run("search", **locals())


def train(
    config: PathName | None = None,
    *,
    output: PathName,
    target: "TaskLike | None" = None,
    test: "TaskLike | None" = None,
    folds: int | None = None,
    unlabelled: "TaskLike | None" = None,
    describe: PathName | Mapping[str, str] | None = None,
    other: str | None = None,
    curriculum: "TasksLike | None" = None,
    from_: PathName | None = None,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
    kind: KindName | None = None,
    metric: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    model: PathName | Sequence[PathName] | None = None,
    mode: Literal["lora", "full"] | None = None,
    seed: int | None = None,
    device: str | None = None,
    store: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> Result:
    """Train a given `curriculum`, or none, and compare it with direct fine-tuning.

    `from_` is an older run, whose base, curriculum and settings this one takes for a grown target.
    The result's `growth` then compares the two models, on the test rows or on the added rows.
    """
    return _run("train", **locals())


def _run(
    command: str,
    config: PathName | None,
    output: PathName,
    settings: Mapping[str, object] | None,
    force: bool,
    quiet: bool,
    verbose: bool,
    dry_run: bool = False,
    from_: PathName | None = None,
    **flags: object,
) -> Any:
    started = time.perf_counter()  # before the imports, which take seconds of a time limit
    from tacl_peft.commands.setup.request import make_request
    from tacl_peft.runs.folder import RunFolder

    older = RunFolder(Path(from_)) if from_ else None
    dotted = {_SECTIONS.get(key, "") + key: value for key, value in flags.items()}
    with reporting(quiet, verbose):
        request = make_request(command, config, dotted, settings or {}, Path(output), force, older)
        request = replace(request, started=started)
        status().phase = "Reading"
        from tacl_peft.commands.dry_run import plan_run
        from tacl_peft.commands.multitask import run_multitask
        from tacl_peft.commands.search import run_target

        if command == "multitask":
            return run_multitask(request)
        return plan_run(request) if dry_run else run_target(request)


def multitask(
    config: PathName | None = None,
    *,
    output: PathName,
    tasks: "TasksLike | None" = None,
    variant: VariantName | None = None,
    sampler: Literal["exhaustive", "looped", "balanced", "round-robin", "temperature"]
    | None = None,
    curriculum: "TasksLike | None" = None,
    unlabelled: "TaskLike | None" = None,
    model: PathName | Sequence[PathName] | None = None,
    mode: Literal["lora", "full"] | None = None,
    seed: int | None = None,
    device: str | None = None,
    store: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> MultitaskResult:
    """Train one adapter for all of `tasks`, after a `curriculum` if one is given.

    The same call on the same `output` resumes the run from its last epoch.
    """
    return _run("multitask", **locals())


def compare(
    config: PathName,
    *,
    output: PathName,
    shard: str | None = None,
    dry_run: bool = False,
    model: PathName | Sequence[PathName] | None = None,
    mode: Literal["lora", "full"] | None = None,
    seed: int | None = None,
    device: str | None = None,
    store: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> Comparison:
    """Run the grid under `compare` in `config`, or the `shard` "I/N" of it, and write its tables.

    The same call on the same `output` goes on. A `dry_run` only estimates each cell's time.
    """
    flags = {"model": model, "mode": mode, "seed": seed, "device": device, "store": store}
    with reporting(quiet, verbose):
        from tacl_peft.commands.compare_grid import in_shard, make_grid
        from tacl_peft.commands.setup.request import as_settings

        given = as_settings(flags)[0] | dict(settings or {})
        resolved, places = make_grid(Path(config), given, Path(output), force)
        own = in_shard(places, shard, force)
        from tacl_peft.commands.compare import ComparisonFolder

        folder = ComparisonFolder(Path(output), resolved, places)
        return (folder.plan if dry_run else folder.fill)(own, force)


def show(run: PathName, *, quiet: bool = False) -> Result | MultitaskResult | None:
    """Print a run's result and tree, unless `quiet`. It has no result until it has finished."""
    from tacl_peft.runs.folder import RunFolder
    from tacl_peft.runs.journal import read_entries

    folder = RunFolder(Path(run))
    result = folder.result() if folder.is_finished() else None
    if not quiet:
        print(printable(state_of(str(run), result, read_entries(folder.journal))))
    return result


def report(run: PathName, *, output: PathName | None = None, force: bool = False) -> Path:
    """Write a finished run's `report.html` again, or write it to a new file `output`."""
    from tacl_peft.runs.folder import RunFolder
    from tacl_peft.views.report import write_report

    with reporting(quiet=True, verbose=False, libraries=False):
        return write_report(RunFolder(Path(run)), Path(output) if output else None, force)


@overload
def inspect(task: TaskLike, *, rows: Literal[False] = False, **options: Any) -> Inspection: ...
@overload
def inspect(task: TaskLike, *, rows: Literal[True], **options: Any) -> list[Row]: ...
def inspect(  # type: ignore[misc]
    task: TaskLike,
    *,
    rows: bool = False,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
    kind: KindName | None = None,
    metric: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    model: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    quiet: bool = False,
    verbose: bool = False,
) -> Inspection | list[Row]:
    """Read a task's training rows as a run would, and describe them, or give the `rows`."""
    hints = {f"target.{key}": value for key, value in locals().items() if key in _HINTS}
    from tacl_peft.commands.inspect import inspect_task, read_rows
    from tacl_peft.config.resolve import load_config
    from tacl_peft.data.spec import as_text

    objects: dict[str, Any] = {}
    flags = {"target": as_text(task, "data", objects), "model": model and str(model), **hints}
    with reporting(quiet, verbose, libraries=not rows):
        given = {key: value for key, value in flags.items() if value is not None}
        read = partial(load_config, None, given, settings or {})
        names_model = bool(model) or "model" in (settings or {})
        return read_rows(read(), objects) if rows else inspect_task(read, objects, names_model)


def tasks(*, check: bool = False) -> list[Listing]:
    """List the catalogue's public tasks. To `check` them, download each and read some rows."""
    if not check:
        return listing()
    with reporting(quiet=False, verbose=False):
        from tacl_peft.commands.inspect import checked_listing

        return checked_listing()


def export(
    run: PathName,
    output: PathName,
    *,
    format: FormatName = "merged",
    pick: Literal["curriculum", "direct"] | None = None,
    task: str | None = None,
    min_accuracy: float | None = None,
    base: PathName | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> Export:
    """Write the model that the verdict ships, or `pick`, for `transformers`, `peft` or ONNX.

    With `min_accuracy`, it abstains as often as it has to, for its answers to be that accurate.
    `base` is the new place of a base that has moved.
    """
    with reporting(quiet, verbose):
        from tacl_peft.commands.export import write_export

        return write_export(
            Path(run), Path(output), format, pick, task, min_accuracy, _named(base), force
        )


def load(
    model: PathName, *, task: str | None = None, device: str = "auto", base: PathName | None = None
) -> Model:
    """Load a run or an export once, for many calls. `task` is one of a multi-task run's."""
    with reporting(quiet=True, verbose=False):
        from tacl_peft.model.opening import load_model

        return load_model(Path(model), task, device, _named(base))


@overload
def predict(
    model: PathName, data: TextsLike, *, stream: Literal[False] = False, **options: Any
) -> list[Prediction]: ...
@overload
def predict(
    model: PathName, data: TextsLike, *, stream: Literal[True], **options: Any
) -> Iterator[Prediction]: ...
def predict(  # type: ignore[misc]
    model: PathName,
    data: TextsLike,
    *,
    task: str | None = None,
    output: PathName | TextIO | None = None,
    as_json: bool = False,
    stream: bool = False,
    top_k: int | None = None,
    min_score: float | None = None,
    text: str | Sequence[str] | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    lines: bool = False,
    device: str = "auto",
    base: PathName | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> list[Prediction] | Iterator[Prediction]:
    """Label each row of `data`, or of stdin if that is `-`, with a run or an export.

    A string is a path. Texts come as a list, an array, a Series, pairs or a DataFrame.
    `output` is a new .csv, .jsonl, .xlsx or .parquet file, or an open one, which gets CSV unless
    `as_json`. `force` moves a file of that name aside.
    With `stream`, the rows are read, labelled and written as the iterator is consumed.
    """

    def predictions() -> Iterator[Prediction]:
        with reporting(quiet, verbose):
            from tacl_peft.commands.predict import predict_rows
            from tacl_peft.model.loaded import Answers

            place = Path(output) if isinstance(output, str | PathLike) else output
            hints = {"text": text, "sheet": sheet, "header": header}
            answers = Answers(top_k, min_score)
            asked = place, as_json, hints, lines, answers
            yield from predict_rows(Path(model), task, data, *asked, device, _named(base), force)

    return predictions() if stream else list(predictions())


def evaluate(
    model: PathName,
    data: TaskLike,
    *,
    task: str | None = None,
    other: str | None = None,
    min_score: float | None = None,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
    metric: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    device: str = "auto",
    base: PathName | None = None,
    quiet: bool = False,
    verbose: bool = False,
) -> Evaluation:
    """Score a run or an export on a task: on its validation split if it has one, else all rows.

    Rows that a run's model trained on are left out.
    """
    with reporting(quiet, verbose):
        from tacl_peft.commands.evaluate import evaluate_rows

        hints = {"text": text, "label": label, "metric": metric, "sheet": sheet, "header": header}
        return evaluate_rows(Path(model), task, data, hints, other, min_score, device, _named(base))


def review(
    run: PathName,
    *,
    rows: int = 50,
    unlabelled: "TextsLike | None" = None,
    target: "TaskLike | None" = None,
    test: "TaskLike | None" = None,
    output: PathName | None = None,
    text: str | Sequence[str] | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    lines: bool = False,
    device: str = "auto",
    base: PathName | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> list[Reviewed]:
    """List the run's `rows` whose labels are most likely wrong, or the `unlabelled` to label next.

    `target` and `test` are the run's own, where they have moved or were DataFrames. `text`,
    `sheet`, `header` and `lines` settle `unlabelled`. `output` and `force` are as for `predict`.
    """
    with reporting(quiet, verbose):
        from tacl_peft.commands.review import review_run

        hints = {"text": text, "sheet": sheet, "header": header}
        place = Path(output) if output else None
        asked = rows, unlabelled, target, test, place, hints, lines
        return review_run(Path(run), *asked, device, _named(base), force)


def _named(base: PathName | None) -> str | None:
    return str(base) if base else None


def store_list(*, store: PathName | None = None) -> list[StoredNode]:
    """List the store's nodes, the most recently used first."""
    from tacl_peft.config.schema import Config
    from tacl_peft.store import list_nodes

    return list_nodes(Config.model_validate({"store": store}).store_folder())


def store_verify(
    *, store: PathName | None = None, quiet: bool = False, verbose: bool = False
) -> list[StoredNode]:
    """Check every node against its checksum, and give the damaged ones."""
    from tacl_peft.config.schema import Config
    from tacl_peft.store import damaged_nodes

    with reporting(quiet, verbose, libraries=False):
        return damaged_nodes(Config.model_validate({"store": store}).store_folder())


def store_gc(
    *, max_size: int | str | None = None, store: PathName | None = None
) -> list[StoredNode]:
    """Remove the least recently used nodes down to `max_size`, such as "2GB", and give those."""
    from tacl_peft.config.resolve import checked
    from tacl_peft.config.schema import Config, GcConfig
    from tacl_peft.store import collect

    config = Config.model_validate({"store": store})
    size = config.disk_cap if max_size is None else max_size
    return collect(config.store_folder(), checked(GcConfig, {"max_size": size}).max_size)


@dataclass(frozen=True)
class Demo:
    result: Result
    export: Path
    predictions: list[Prediction]
    data: Path  # the synthetic target, as an example of a user's own file


def demo(
    output: PathName = "runs/demo",
    *,
    model: PathName | Sequence[PathName] | None = None,
    seed: int | None = None,
    device: str | None = None,
    store: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> Demo:
    """Search, export and predict on a small synthetic graph, all inside `output`."""
    from tacl_peft.commands.demo import prepare

    run = Path(output)
    with reporting(quiet, verbose):
        log.info("The demo's rows are synthetic: they show the workflow, not what to expect of it.")
        target, sources, new = prepare(
            run, [model] if isinstance(model, str | PathLike) else model or [], force
        )
    result = search(
        output=run,
        target=f"{target}@64",
        tasks=[sources],
        folds=1,
        effort="thorough",  # which takes seconds here
        depth=2,  # so that the report shows a tree
        model=model or _DEMO_MODEL,
        seed=seed,
        device=device,
        store=store,
        settings={"rate": 2e-3, **(settings or {})},
        quiet=quiet,
        verbose=verbose,
    )
    exported = run / "model"
    if not exported.exists():
        export(run, exported, quiet=quiet, verbose=verbose)
    predictions = predict(exported, new, device=device or "auto", quiet=quiet, verbose=verbose)
    return Demo(result, exported, predictions, target)
