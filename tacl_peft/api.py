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
from tacl_peft.model.loaded import AnswerOptions, Model
from tacl_peft.model.variants import VariantName
from tacl_peft.outputs import (
    Evaluation,
    Export,
    FormatName,
    Grown,
    Inspection,
    Plan,
    Prediction,
    Reviewed,
    Row,
    StoredNode,
)
from tacl_peft.runs.result import Comparison, MultitaskResult, Result
from tacl_peft.searching.protocols import Graph, Probe, Strategy

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict
    from pandas import DataFrame

    from tacl_peft.model.opening import SavedModel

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
    grown: PathName | bool | None = None,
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
    grown: PathName | bool | None = None,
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
    """Search `tasks` for the best curriculum for `target`, and ship the best of the candidates.

    The same call on the same `output` resumes the run. An argument that is None takes its value
    from `config`, or else the default in docs/settings.md.

    Args:
        config: A YAML file of settings.
        output: The run's folder.
        target: The task to learn: a file, a public task's name, a Dataset or a DataFrame. With
            no labelled rows yet, give `describe` and `unlabelled` in its place.
        test: Rows to test on, in place of some of the target's.
        folds: The number of outer folds, for a target with no test rows. 1 sets a quarter aside.
        unlabelled: Texts with no labels, to self-train on and for the stage `mlm`.
        describe: A sentence for each label, or a file of them.
        other: The label of rows that are out of scope.
        tasks: The sources to search. By default, the grown nodes, or else the group `default`.
        grown: A folder that `grow` wrote, beside the installed nodes. False leaves out all.
        effort: How far to search.
        strategy, probe: How to search, and how to rate a node: a name, or code of your own.
        depth, budget, time_limit: The most stages in a curriculum, trials, and time ("30m").
        dry_run: Give only a `Plan`, and write nothing.
        text, label, sheet, header: Where a file has its texts and labels, if that is unclear.
        kind, metric: The kind of task and its score, if the guess is wrong.
        model: A base's Hub name or folder, several of them to choose from, or "auto".
        mode: Whether a LoRA adapter trains, or every weight.
        seed: Decides the splits, the order of rows and the first weights.
        device: A torch device, or "auto".
        store: The folder that caches nodes.
        settings: Any settings by dotted key, as for `--set`. They win over the other arguments.
        force: Move whatever is at `output` aside, and begin anew.
        quiet, verbose: Show only warnings, or show detail too.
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
    grown: PathName | bool | None = None,
    from_: PathName | None = None,
    add: "TaskLike | None" = None,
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
    """Train a given curriculum, or none, and ship the best of the candidates.

    Args:
        curriculum: The tasks to train on before the target, in order.
        from_: An older run, whose base, curriculum and settings this one takes. The result's
            `growth` then compares the two models.
        add: Rows to add to that run's, or to correct its labels by, as `review` writes them.

    The other arguments are as for `search`.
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
    add: object = None,
    **flags: object,
) -> Any:
    """Run `search`, `train` or `multitask`. `flags` are the arguments that are settings."""
    started = time.perf_counter()  # before the imports, which take seconds of a time limit
    from tacl_peft.experiment.request import make_request
    from tacl_peft.runs.folder import RunFolder

    path, parent = Path(config) if config else None, RunFolder(Path(from_)) if from_ else None
    dotted = {_SECTIONS.get(key, "") + key: value for key, value in flags.items()}
    with reporting(quiet, verbose):
        request = make_request(
            command, path, dotted, settings or {}, Path(output), force, parent, add
        )
        request, status().phase = replace(request, started=started), "Reading"
        from tacl_peft.experiment.estimates import plan_run
        from tacl_peft.experiment.main import run_experiment
        from tacl_peft.experiment.multitask import run_multitask

        if command == "multitask":
            return run_multitask(request)
        return plan_run(request) if dry_run else run_experiment(request)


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
    """Train one adapter for several tasks. The same call resumes the run from its last epoch.

    Args:
        tasks: Two or more tasks.
        variant, sampler: How the model tells the tasks apart, and how batches are drawn.
        curriculum: The tasks to train on first, in order.

    The other arguments are as for `search`.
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
    """Run a grid of searches, and write its tables. The same call goes on where it stopped.

    Args:
        config: A YAML file with a `compare` section.
        shard: "I/N", to run only every Nth cell from the Ith, counting from 0.
        dry_run: Only estimate each cell's time.

    The other arguments are as for `search`.
    """
    flags = {"model": model, "mode": mode, "seed": seed, "device": device, "store": store}
    with reporting(quiet, verbose):
        from tacl_peft.commands.compare_grid import in_shard, make_grid
        from tacl_peft.experiment.request import as_settings

        given = as_settings(flags)[0] | dict(settings or {})
        resolved, places = make_grid(Path(config), given, Path(output), force)
        chosen = in_shard(places, shard, force)
        from tacl_peft.commands.compare import ComparisonFolder

        folder = ComparisonFolder(Path(output), resolved, places)
        return (folder.plan if dry_run else folder.fill)(chosen, force)


def grow(
    config: PathName | None = None,
    *,
    output: PathName,
    tasks: "TasksLike | None" = None,
    curriculum: "TasksLike | None" = None,
    model: PathName | Sequence[PathName] | None = None,
    seed: int | None = None,
    device: str | None = None,
    store: PathName | None = None,
    settings: Mapping[str, object] | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> list[Grown]:
    """Train nodes for later searches to start from. By default, those that come installed.

    Args:
        output: The folder to write, for a search's `grown`.
        tasks: Each of these stages becomes one node.
        curriculum: These stages together become one node.
        model: The bases to grow on, all of them.

    The other arguments are as for `search`.
    """
    flags: dict[str, object] = {"tasks": tasks, "curriculum": curriculum, "model": model}
    flags |= {"seed": seed, "device": device, "store": store}
    with reporting(quiet, verbose):
        from tacl_peft.commands.grow import grow_nodes

        path = Path(config) if config else None
        return grow_nodes(path, flags, settings or {}, Path(output), force)


def show(
    run: PathName, *, quiet: bool = False, verbose: bool = False
) -> Result | MultitaskResult | None:
    """Give the result of `run`, or None until it has one, and print it unless `quiet`.

    `verbose` adds the settings, the licences and the cost.
    """
    from tacl_peft.runs.folder import RunFolder
    from tacl_peft.views.summary import state_of

    folder = RunFolder(Path(run))
    result = folder.result() if folder.is_finished() else None
    if not quiet:
        print(printable(state_of(Path(run), result, verbose)))
    return result


def report(run: PathName, *, output: PathName | None = None, force: bool = False) -> Path:
    """Write the report of `run` again, or to `output`. `force` moves an old file aside."""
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
    """Read a task as a run would, and describe it.

    Args:
        task: As the `target` of `search`.
        rows: Give the rows as they were read, in place of the description.

    The other arguments are as for `search`.
    """
    hints = {f"target.{key}": value for key, value in locals().items() if key in _HINTS}
    from tacl_peft.commands.inspect import inspect_task, read_rows
    from tacl_peft.config.resolve import resolve_config
    from tacl_peft.data.spec import as_text

    objects: dict[str, Any] = {}
    flags = {"target": as_text(task, "data", objects), "model": model and str(model), **hints}
    with reporting(quiet, verbose, libraries=not rows):
        given = {key: value for key, value in flags.items() if value is not None}
        read = partial(resolve_config, given, settings or {})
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
    pick: str | None = None,
    task: str | None = None,
    min_accuracy: float | None = None,
    base: PathName | None = None,
    force: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> Export:
    """Write a run's model for `transformers`, `peft` or ONNX Runtime, and check it on reload.

    Args:
        run, output: The run's folder, and the new one to write.
        format: The layout of that folder.
        pick: Another of the run's candidates, in place of the model that ships.
        task: Which task, of a multi-task run.
        min_accuracy: Abstain as often as it takes for the answers to be this accurate.
        base: The new place of a base that has moved.

    The other arguments are as for `search`.
    """
    with reporting(quiet, verbose):
        from tacl_peft.commands.export import write_export

        return write_export(
            Path(run), Path(output), format, pick, task, min_accuracy, _named(base), force
        )


def load(
    model: PathName, *, task: str | None = None, device: str = "auto", base: PathName | None = None
) -> Model:
    """Load the run or export `model` onto `device`. `task` and `base` are as for `export`."""
    with reporting(quiet=True, verbose=False, libraries=_needs_torch(model)):
        saved = _saved(model, task, base)
        return Model(saved.load(device), AnswerOptions(None, saved.min_score))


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
    explain: bool = False,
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
    """Label texts with a run or an export.

    Args:
        model: The folder of a run or an export.
        data: A path, "-" for stdin, or texts as a list, an array, a Series, pairs or a DataFrame.
        output: A new .csv, .jsonl, .xlsx or .parquet file, or an open file.
        as_json: Write JSON Lines to an open file, in place of CSV.
        stream: Give an iterator, which reads, labels and writes rows as it is consumed.
        top_k: Also give this many of the likeliest labels.
        min_score: Give no label under this probability.
        explain: Also give the three most similar labelled rows. It needs a run.
        lines: Read each line as one text.

    The other arguments are as for `export` and `search`.
    """

    def predictions() -> Iterator[Prediction]:
        with reporting(quiet, verbose, libraries=_needs_torch(model)):
            from tacl_peft.commands.predict import predict_rows

            place = Path(output) if isinstance(output, str | PathLike) else output
            hints = {"text": text, "sheet": sheet, "header": header}
            saved, answers = _saved(model, task, base), AnswerOptions(top_k, min_score)
            yield from predict_rows(
                saved, data, place, as_json, hints, lines, answers, device, force, explain
            )

    return predictions() if stream else list(predictions())


def evaluate(
    model: PathName,
    data: TaskLike,
    *,
    against: PathName | None = None,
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
    """Score a run or an export, on rows that it did not train on.

    Args:
        data: A labelled task. Its validation split is scored if it has one, and else all its rows.
        against: An older run or export, to compare with on the same rows.

    The other arguments are as for `predict`, `export` and `search`.
    """
    with reporting(quiet, verbose):
        from tacl_peft.commands.evaluate import evaluate_rows

        hints = {"text": text, "label": label, "metric": metric, "sheet": sheet, "header": header}
        saved, older = _saved(model, task, base), _saved(against, task, None) if against else None
        return evaluate_rows(saved, data, hints, other, min_score, device, older)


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
    """List a run's rows whose labels are most likely wrong, or the texts to label next.

    Args:
        rows: The most to list.
        unlabelled: Texts to choose from, as the `data` of `predict`.
        target, test: The run's rows again, if their file has moved or they were DataFrames.

    The other arguments are as for `predict`, `export` and `search`.
    """
    with reporting(quiet, verbose):
        from tacl_peft.commands.review import review_run

        hints = {"text": text, "sheet": sheet, "header": header}
        place = Path(output) if output else None
        asked = rows, unlabelled, target, test, place, hints, lines
        return review_run(Path(run), *asked, device, _named(base), force)


def _needs_torch(model: PathName) -> bool:
    return not Path(model, "model.onnx").exists()


def _saved(model: PathName, task: str | None, base: PathName | None) -> "SavedModel":
    from tacl_peft.model.opening import SavedModel

    return SavedModel(Path(model), task, _named(base))


def _named(base: PathName | None) -> str | None:
    return str(base) if base else None


def store_list(*, store: PathName | None = None) -> list[StoredNode]:
    """List the nodes in the folder `store`, the most recently used first."""
    from tacl_peft.config.schema import Config
    from tacl_peft.store import list_nodes

    return list_nodes(Config.model_validate({"store": store}).store_folder())


def store_verify(
    *, store: PathName | None = None, quiet: bool = False, verbose: bool = False
) -> list[StoredNode]:
    """Check every node in `store`, and give the damaged ones. Options are as for `search`."""
    from tacl_peft.config.schema import Config
    from tacl_peft.store import damaged_nodes

    with reporting(quiet, verbose, libraries=False):
        return damaged_nodes(Config.model_validate({"store": store}).store_folder())


def store_gc(
    *, max_size: int | str | None = None, store: PathName | None = None
) -> list[StoredNode]:
    """Remove the least recently used nodes of `store`, down to a `max_size` such as "2GB"."""
    from tacl_peft.config.resolve import checked
    from tacl_peft.config.schema import Config, GcConfig
    from tacl_peft.store import collect

    config = Config.model_validate({"store": store})
    size = config.disk_cap if max_size is None else max_size
    return collect(config.store_folder(), checked(GcConfig, {"max_size": size}).max_size)


@dataclass(frozen=True)
class Demo:
    """What `demo` made."""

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
    """Search, export and predict on a small synthetic graph. Arguments are as for `search`."""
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
