"""Reading and checking the rows that `search` and `train` name."""

from collections.abc import Collection, Set
from dataclasses import dataclass, replace
from typing import Self

from tacl_peft.commands.setup.inputs import Inputs
from tacl_peft.commands.setup.lineup import Lineup
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.wiring import tuner_settings
from tacl_peft.config.schema import Config
from tacl_peft.console import log, progress
from tacl_peft.curriculum import Stage
from tacl_peft.data.labels import class_weights, label_texts, read_descriptions
from tacl_peft.data.loading import Objects
from tacl_peft.data.sources import Sources, less_test_text, read_unlabelled
from tacl_peft.data.spec import Spec
from tacl_peft.data.target import Part, Splitting, Target, load_target
from tacl_peft.data.task import Rows
from tacl_peft.engine.loop import Engine
from tacl_peft.errors import InputError, NeedsHintError
from tacl_peft.runs.identity import Start
from tacl_peft.training.starts import Contest
from tacl_peft.training.tuner import Tuner, TunerSettings, probe_splits

POOL, TEST_ROWS = "the pool", "the test rows"  # among a run's digests
_FLAGS_FOR_A_SOURCE = (
    "The flags settle the target alone. For a source, they are keys in a config, "
    "as in `tasks: [{task: old.csv, label: topic}]`."
)


@dataclass(frozen=True)
class TargetInputs(Inputs):
    target: Target
    unlabelled: Rows | None
    tuning: TunerSettings
    keys: Set[str]  # of all the target's rows, for the leak filter

    @property
    def model_count(self) -> int:
        return len(self.target.parts)

    def with_optional_sources(self, request: Request) -> Self:
        lineup, sources = request.lineup, self.sources
        optional = [spec for spec in lineup.sources if spec.optional]
        _read_sources(request, optional, sources, self.target, self.keys)
        absent = [spec.name for spec in lineup.sources if spec.name not in sources.by_name]
        stages = tuple(filter(None, (_less(stage, absent, lineup) for stage in lineup.stages)))
        if absent and not (request.searches and stages):
            raise InputError(
                "No source could be loaded. Check your connection to the Hub, or give --tasks."
                if sources.skipped
                else f"Every row of {', '.join(absent)} repeats the target's. Try other sources."
            )
        return replace(self, stages=stages)

    def choose_starts(self, contest: Contest) -> list[Start]:
        return contest.for_each([part.pool for part in self.target.parts], self.tuner)

    def tuner(self, engine: Engine, pool: Rows) -> Tuner:
        return Tuner(self.tuning, engine, self.target.task, pool)

    def text_for_mlm(self, part: Part) -> Rows:
        return less_test_text(self.unlabelled, part.test.texts) if self.unlabelled else part.pool


def splitting_of(config: Config) -> Splitting:
    return Splitting(config.folds, config.test_rows, config.seed)


def target_of(config: Config, lineup: Lineup, objects: Objects) -> tuple[Target, set[str]]:
    return load_target(lineup.tasks[0], lineup.test, objects, splitting_of(config), config.other)


def read_target_inputs(request: Request, sources: Sources) -> TargetInputs:
    config, lineup, objects = request.config, request.lineup, request.objects
    target, keys = target_of(config, lineup, objects)
    task, pool = target.task, target.whole.pool
    log.info(_describe(target))
    class_weights(config.class_weights, task, pool.labels)  # or refuses the setting
    named, unlabelled = {POOL: pool, TEST_ROWS: target.test}, None
    descriptions = read_descriptions(task, config.describe)
    meanings = label_texts(task, descriptions)
    if config.describe is not None:
        if config.as_published or not config.name_weight:
            raise InputError(
                "--describe has no effect as published, nor with a name_weight of 0, which is the "
                "default of `format: 1`. Leave it out, or try --set name_weight=0.5."
            )
        named["the descriptions"] = Rows.unlabelled([(text,) for text in meanings])
    if lineup.unlabelled:
        unlabelled = read_unlabelled(lineup.unlabelled, objects, task, config.seed)
        named["the unlabelled text"] = unlabelled
    required = [spec for spec in lineup.sources if not spec.optional]
    _read_sources(request, required, sources, target, keys)
    tuning = tuner_settings(config, bool(target.folds), meanings)
    common = [task], [pool], named, sources, lineup.stages
    inputs = TargetInputs(*common, target, unlabelled, tuning, keys, descriptions=descriptions)
    for part in target.parts:
        if not inputs.text_for_mlm(part):
            raise InputError("Every text in --unlabelled is a test text. Give it other texts.")
        if request.searches:
            probe_splits(task, part.pool, config.probe_folds(), config.seed)  # or refuses the pool
    return inputs


def _less(stage: Stage, absent: Collection[str], lineup: Lineup) -> Stage | None:
    """Drop a stage that lacks a source. One against names goes on with those that it has."""
    kept = tuple(task for task in stage.tasks if task not in absent)
    if lineup.is_against_names(stage):
        return replace(stage, tasks=kept) if len(kept) > 1 else None
    return stage if kept == stage.tasks else None


def _read_sources(
    request: Request, specs: list[Spec], sources: Sources, target: Target, target_keys: Set[str]
) -> None:
    """Fill `sources`. A new search skips those of `default` that fail, and an old one the same."""
    config, earlier = request.config, request.earlier
    halves = request.searches and config.strategy == "halving"
    # Where most test rows follow a template that training has too, a source's copies add nothing.
    tested = target.test.texts if 2 * target.near_copies < len(target.test) else []
    for spec in progress(specs, "Reading sources", "task"):
        may_skip = spec.optional and request.searches
        if may_skip and earlier and earlier.has_skipped(spec.name):
            log.info(f"Skipped the source {spec.name}, as this run did when it began.")
            sources.skipped.append(spec.name)
            continue
        limit = spec.limit or (config.rows_in_reach() if halves or spec.optional else None)
        try:
            sources.add(
                replace(spec, limit=limit), request.objects, target_keys, tested, config.seed
            )
        except InputError as error:
            if isinstance(error, NeedsHintError) and not spec.public:
                raise InputError(f"{error}\n{_FLAGS_FOR_A_SOURCE}") from error
            if earlier or not may_skip:
                raise
            log.warning(f"Skipped the source {spec.name}. {error}")
            sources.skipped.append(spec.name)


def _describe(target: Target) -> str:
    task, tested = target.task, f"{len(target.test):,} test rows"
    if target.folds:
        tested = f"{len(target.test):,} of them tested in {len(target.folds)} outer folds"
    kind = f"{len(task.kind.classes)} classes" if task.kind.classes else task.kind.name
    if task.kind.several:
        kind += ", several a row"
    return (
        f"Target {task.name}: {len(target.whole.pool):,} pool rows, {tested}; text "
        f"{', '.join(task.text_columns)}; label {task.label_column}; {kind}; metric {task.metric}."
    )
