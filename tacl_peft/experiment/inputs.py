"""Reading the rows that `search` and `train` name, and reading a finished run's again."""

from collections.abc import Collection, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tacl_peft.config.schema import Config, TaskConfig
from tacl_peft.console import log, muted, progress
from tacl_peft.curriculum import Stage
from tacl_peft.data.added import encoded, read_added
from tacl_peft.data.described import described_task
from tacl_peft.data.labels import class_weights, label_texts, read_descriptions
from tacl_peft.data.leaks import has_hash, row_hash
from tacl_peft.data.loading import Objects
from tacl_peft.data.sources import Sources, less_test_text, read_unlabelled, text_columns_of
from tacl_peft.data.spec import MEMORY, NO_ROWS, split
from tacl_peft.data.target import Part, Splitting, Target, load_target
from tacl_peft.data.task import LabelledRow, Rows, Texts
from tacl_peft.errors import InputError, NeedsHintError
from tacl_peft.experiment.request import Request, as_settings
from tacl_peft.experiment.task_specs import TaskSpecs, for_target_alone
from tacl_peft.files import FORMAT
from tacl_peft.model.run_model import RunModel
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import ADDED_ROWS, POOL, TEST_ROWS
from tacl_peft.runs.migration import format_1_digests, format_1_hash
from tacl_peft.runs.result import Result
from tacl_peft.runs.rows import read_rows

_FLAGS_FOR_A_SOURCE = (
    "The flags settle the target alone. For a source, they are keys in a config, "
    "as in `tasks: [{task: old.csv, label: topic}]`."
)


@dataclass(frozen=True)
class Inputs:
    """The user's own rows."""

    target: Target
    keys: Set[str]  # of all the target's rows, for the leak filter
    descriptions: dict[str, str] | None  # by label
    unlabelled: Rows | None
    added: list[LabelledRow]  # by `--add`, in this round and the earlier ones

    @property
    def sample(self) -> Rows:
        """Texts like those that the model will meet, which the labels' names are not."""
        is_described = bool(self.target.rows.seen)
        return self.unlabelled if self.unlabelled and is_described else self.target.whole.pool

    def labelled_rows(self) -> list[LabelledRow]:
        """List the rows that the run's models train on."""
        added, rows = {row.texts for row in self.added}, self.target.labelled_rows.decoded()
        return [replace(row, is_added=row.texts in added) for row in rows]

    def texts_to_label(self, most: int) -> list[Texts]:
        """Choose texts to self-train on. None of them is a labelled row's or a test row's."""
        task, target = self.target.task, self.target
        if not (self.unlabelled and most):
            return []
        rows = less_test_text(self.unlabelled, [*target.final_rows.texts, *target.test.texts])
        cause = "" if rows else "every text has a label already"
        if not task.kind.classes:
            cause = f"{task.name} is a regression"
        elif len(self.unlabelled.texts[0]) != 1 + task.is_pair:
            cause = f"it lacks the columns {', '.join(task.text_columns)}"
        if cause:
            log.warning(f"--unlabelled does not serve to self-train: {cause}.")
            return []
        return rows.take(np.unique(rows.duplicates)[:most]).texts

    def text_for_mlm(self, part: Part) -> Rows:
        return less_test_text(self.unlabelled, part.test.texts) if self.unlabelled else part.pool

    def digests(self) -> dict[str, str]:
        """Hash all that must not change during a run."""
        target = self.target
        named = {POOL: target.whole.pool, TEST_ROWS: target.test}
        if target.final_rows is not target.whole.pool:
            named["the final rows"] = target.final_rows
        if self.descriptions is not None:
            texts = label_texts(target.task, self.descriptions)
            named["the descriptions"] = Rows.unlabelled([(text,) for text in texts])
        if self.unlabelled:
            named["the unlabelled text"] = self.unlabelled
        if self.added:
            named[ADDED_ROWS] = encoded(target.task, self.added)
        return {name: rows.digest() for name, rows in named.items()}


def read_inputs(request: Request) -> Inputs:
    """Read and split the target, and refuse what no run could use."""
    config, specs, objects = request.config, request.specs, request.objects
    added = _added_rows(request)
    target, keys = _load_target(config, specs, objects, added)
    task = target.task
    log.info(_describe(target))
    class_weights(config.class_weights, task, target.whole.pool.labels)  # or refuses the setting
    descriptions = read_descriptions(task, config.describe)
    if descriptions is not None and (config.as_published or not config.name_weight):
        raise InputError(
            "--describe has no effect as published, nor with a name_weight of 0. "
            "Leave it out, or try --set name_weight=0.5."
        )
    if target.rows.seen:  # so that a later run knows every label, even if the file has gone
        descriptions = dict.fromkeys(task.kind.classes, "") | (descriptions or {})
    text = None
    if specs.unlabelled:
        text = read_unlabelled(specs.unlabelled, objects, task, config.seed)
    inputs = Inputs(target, keys, descriptions, text, added)
    if not all(map(inputs.text_for_mlm, target.parts)):
        raise InputError("Every text in --unlabelled is a test text. Give it other texts.")
    return inputs


def _added_rows(request: Request) -> list[LabelledRow]:
    """Give the rows that the parent run was given with `--add`, and then this run's."""
    if not (parent := request.parent_run):
        return []
    if not request.add:
        return parent.added_rows()
    task, known = parent.identity().tasks[0], read_rows(parent.rows) if parent.rows.exists() else []
    return parent.added_rows() + read_added(request.add, request.objects, task, known)


def _load_target(
    config: Config, specs: TaskSpecs, objects: Objects, added: Sequence[LabelledRow]
) -> tuple[Target, set[str]]:
    spec, described = specs.tasks[0], None
    if spec.origin == "none":
        text, label = spec.hints.text, spec.hints.label or "label"
        if specs.unlabelled and not added:
            with muted():  # the file is read again for its texts
                text = text_columns_of(specs.unlabelled, objects, text, label)
        elif not added:
            raise InputError(
                "There are neither labelled rows nor texts. Give --add or --unlabelled."
            )
        described = described_task(spec, config.describe or {}, text)
    splitting = Splitting(config.folds, config.test_rows, config.seed)
    return load_target(spec, specs.test, objects, splitting, config.other, described, added)


def _describe(target: Target) -> str:
    task, tested = target.task, f"{len(target.test):,} test rows"
    if target.folds:
        tested = f"{len(target.test):,} of them tested by {len(target.folds)}-fold cross-validation"
    kind = f"{len(task.kind.classes)} classes" if task.kind.classes else task.kind.name
    if task.kind.several:
        kind += ", several a row"
    rows = sum(texts not in target.rows.seen for texts in target.whole.pool.texts)
    return (
        f"Target {task.name}: {rows:,} training rows, {tested}; text "
        f"{', '.join(task.text_columns)}; label {task.label_column}; {kind}; metric {task.metric}."
    )


def read_sources(request: Request, inputs: Inputs, sources: Sources, optional: bool) -> None:
    """Add the named sources, or the `optional` ones. A new search skips those that fail."""
    config, resumed, target = request.config, request.resumed, inputs.target
    searches = request.command == "search"
    may_skip, is_halving = optional and searches, searches and config.strategy == "halving"
    # Where most test rows follow a template that training has too, a source's copies add nothing.
    tested = target.test.texts if 2 * target.near_copies < len(target.test) else []
    specs = [spec for spec in request.specs.sources if spec.optional == optional]
    for spec in progress(specs, "Reading sources", "task"):
        if may_skip and resumed and spec.name in resumed.skipped:
            log.info(f"Skipped the source {spec.name}, as this run did when it began.")
            sources.skipped.append(spec.name)
            continue
        limit = spec.limit or (config.rows_in_reach() if is_halving or optional else None)
        try:
            limited = replace(spec, limit=limit)
            sources.add(limited, request.objects, inputs.keys, tested, config.seed)
        except InputError as error:
            if isinstance(error, NeedsHintError) and not spec.public:
                raise InputError(f"{error}\n{_FLAGS_FOR_A_SOURCE}") from error
            if resumed or not may_skip:
                raise
            log.warning(f"Skipped the source {spec.name}. {error}")
            sources.skipped.append(spec.name)


def usable_stages(request: Request, sources: Sources) -> tuple[Stage, ...]:
    """Give the stages whose sources have loaded. Only a search can do without the others."""
    specs = request.specs
    absent = [spec.name for spec in specs.sources if spec.name not in sources.by_name]
    stages = tuple(filter(None, (_without(stage, absent, specs) for stage in specs.stages)))
    if absent and not (request.command == "search" and stages):
        raise InputError(
            "No source could be loaded. Check your connection to the Hub, or give --tasks."
            if sources.skipped
            else f"Every row of {', '.join(absent)} repeats the target's. Try other sources."
        )
    for stage in filter(specs.is_against_names, stages):
        for name in stage.tasks[1:]:
            if not sources.by_name[name].task.kind.classes:
                raise InputError(f"{name} is a regression, so it has no names for {stage.name}.")
    return stages


def _without(stage: Stage, absent: Collection[str], specs: TaskSpecs) -> Stage | None:
    """Drop a stage that lacks a source. One against names goes on with those that it has."""
    kept = tuple(task for task in stage.tasks if task not in absent)
    if specs.is_against_names(stage):
        return replace(stage, tasks=kept) if len(kept) > 1 else None
    return stage if kept == stage.tasks else None


def read_again(run: RunFolder, target: Any = None, test: Any = None) -> tuple[Rows, list[Path]]:
    """Give a finished run's labelled rows and their files, unless the rows have changed.

    `target` and `test` stand in for a file that has moved, or for a DataFrame.
    """
    places, objects = as_settings({"target": target, "test": test})
    config, stored = run.config(), run.identity()
    if config.target and config.target.task.startswith(NO_ROWS):  # all its rows were added
        return encoded(stored.tasks[0], read_rows(run.rows)), []
    tasks = {k: _at_place(getattr(config, k), k, places.get(k)) for k in ("target", "test")}
    if tasks["target"]:  # a kind that was guessed then may need asking for now
        tasks["target"] = tasks["target"].model_copy(update={"kind": stored.tasks[0].kind.name})
    config = config.model_copy(update=tasks)
    try:
        specs = for_target_alone(config)
        reread, _ = _load_target(config, specs, objects, run.added_rows())
    except InputError as error:
        advice = f"If the rows of {run.path} have moved: --target, --test"
        raise InputError(f"{error}\n{advice}") from error
    digests = {POOL: reread.whole.pool.digest(), TEST_ROWS: reread.test.digest()}
    if stored.format < FORMAT:
        digests = format_1_digests(stored, [reread], config)
    if any(digests[key] != stored.rows[key] for key in ([POOL] if config.test else digests)):
        raise InputError(
            f"{specs.tasks[0].location} has changed since {run.path} was trained. Give the old "
            f"rows with --target, or train on the new ones: tacl-peft train --from {run.path}"
        )
    return reread.final_rows if reread.limit else reread.rows, specs.paths()


def _at_place(task: TaskConfig | None, key: str, place: str | None) -> TaskConfig | None:
    """Give a config's task, with its rows at another `place` if one is given."""
    if task is None:
        return None
    _, old_place, limit = split(task.task)
    if place is None and old_place.startswith(MEMORY):
        raise InputError(
            f"This run's {key} was a DataFrame or a Dataset. Pass it in again from Python, as "
            f"{key}=..., or save it and give --{key}."
        )
    if place is None:
        return task
    return task.model_copy(update={"task": f"{split(place)[1]}@{limit}" if limit else place})


def trained_on(model: RunModel, rows: Rows) -> np.ndarray | None:
    """Say for each row whether a run's model trained on it. None if the run cannot tell."""
    if (hashes := model.trained_hashes()) is not None:
        in_format_1 = np.isin(list(map(format_1_hash, rows.texts)), hashes)
        return has_hash(rows.texts, hashes) | in_format_1
    if not isinstance(model.result, Result):
        return None
    # With no hashes, the test rows and the run's file are all that there is to go by.
    tested, has_folds = model.tested, model.result.trained_on_test_rows
    is_tested = has_hash(rows.texts, map(row_hash, tested.texts))
    with suppress(InputError):  # its file has changed
        is_read = has_hash(rows.texts, map(row_hash, read_again(model.run)[0].texts))
        return is_read if has_folds else is_read & ~is_tested
    if not has_folds or model.run.config().test_rows:
        return None
    # Outer folds tested every row, but for those of classes that were too small.
    small = {name for number, name in enumerate(tested.classes) if number not in tested.labels}
    in_small = [number for number, name in enumerate(rows.classes) if name in small]
    return is_tested | np.isin(rows.kind.only_class(rows.labels), in_small)
