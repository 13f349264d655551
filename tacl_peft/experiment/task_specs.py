"""From a config's words to the tasks and stages that they stand for. No row is read."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tacl_peft.config.schema import ROOT, Config, TaskConfig
from tacl_peft.console import log
from tacl_peft.curriculum import GROWN, MLM, NAMES, Stage
from tacl_peft.data.catalogue.public_tasks import CATALOGUE, DEFAULT_GROUP
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.samplers import SAMPLERS
from tacl_peft.data.spec import PUBLIC, Parser, Spec, named_apart, split
from tacl_peft.errors import InputError, check_known, suggest
from tacl_peft.model.variants import VARIANTS

_TARGET = "target"  # in a joint stage, whatever its name
_ONLY_BEFORE = "The curriculum names {}. List only what comes before the tasks in --tasks."

_Members = tuple[Spec, ...]  # a stage's tasks; none for mlm
_NAMES = Spec(NAMES, "memory", "")  # among them, it stands for the word


@dataclass(frozen=True)
class TaskSpecs:
    """All the tasks and stages of a command."""

    tasks: list[Spec]  # the target, or a multi-task run's
    test: Spec | None
    unlabelled: Spec | None
    sources: list[Spec]
    stages: tuple[Stage, ...]  # the graph's in a search, else the curriculum

    @property
    def has_mlm(self) -> bool:
        return any(stage.name == MLM for stage in self.stages)

    @property
    def grown(self) -> list[str]:
        """The grown nodes that the curriculum names: its first stage, or none."""
        return [stage.name for stage in self.stages if stage.is_grown]

    def paths(self) -> list[Path]:
        """List the files and folders that the tasks are read from."""
        specs = filter(None, (*self.tasks, self.test, self.unlabelled, *self.sources))
        return [path for spec in specs for path in spec.paths()]

    def is_against_names(self, stage: Stage) -> bool:
        return NAMES in stage.tasks and all(s.name != NAMES for s in self.tasks + self.sources)

    def is_optional(self, stage: Stage) -> bool:
        """Say whether a stage is one that the group `default` brings, and the user did not name."""
        tasks = stage.tasks[1:] if self.is_against_names(stage) else (stage.name,)
        return set(tasks) <= {spec.name for spec in self.sources if spec.optional}

    def without_optional(self) -> "TaskSpecs":
        """Drop the group `default`."""
        stages = tuple(stage for stage in self.stages if not self.is_optional(stage))
        return replace(self, sources=[s for s in self.sources if not s.optional], stages=stages)


def for_search(config: Config, parser: Parser) -> TaskSpecs:
    given = config.tasks or (TaskConfig(task=PUBLIC + DEFAULT_GROUP),)
    target, listed = _resolve(parser, config.target, given)
    sources = _others(listed, target)
    stages: list[_Members] = [(spec,) for spec in sources]
    defaults = [spec for spec in sources if spec.optional and _has_useful_names(spec)]
    if defaults and all(spec.name != NAMES for spec in (target, *listed)):
        stages.append((_NAMES, *defaults))
    stages += [_members(parser, task, listed, target) for task in given if _is_composed(task.task)]
    if config.unlabelled:
        stages.append(())
    if not stages:
        raise InputError(
            f"--tasks names only the target, {target.name}, so there is nothing to search. "
            "Leave --tasks out, or use the train command for direct fine-tuning."
        )
    specs = _named(config, target, list(dict.fromkeys(stages)))
    known = [ROOT, *(spec.name for spec in (*specs.tasks, *listed))]
    known += [stage.name for stage in specs.stages]
    for name in (name for edge in config.edges or () for name in edge):
        if name not in known:
            raise InputError(
                f"edges names {name!r}, which is not in tasks. "
                + suggest(name, dict.fromkeys(known))
            )
    if config.edges is not None and known.count(ROOT) > 1:
        raise InputError(f"In edges, {ROOT!r} is the base model. Rename that task with NAME=TASK.")
    return specs


def for_train(config: Config, parser: Parser) -> TaskSpecs:
    return _with_curriculum(config, parser, *_resolve(parser, config.target, config.tasks))


def for_target_alone(config: Config) -> TaskSpecs:
    """Give the target and its test rows. It does not matter if a source's file has gone."""
    parser, present = Parser(config.local), []
    for task in config.tasks:
        with suppress(InputError):
            _listed(parser, [task])
            present.append(task)
    target, _ = _resolve(parser, config.target, present)
    return _named(config.model_copy(update={"unlabelled": None}), target, [])


def for_multitask(config: Config, parser: Parser) -> TaskSpecs:
    if config.target or config.test:
        raise InputError("multitask has no target or test. List all the tasks under `tasks`.")
    for key in "describe", "other":
        if getattr(config, key) is not None:
            raise InputError(f"{key} is for the target of search and train. Leave it out.")
    if composed := [t.task for t in config.tasks if _is_composed(t.task)]:
        raise InputError(
            f"{composed[0]!r} is a stage, and no task. Put it in --curriculum, or list its tasks."
        )
    tasks = _listed(parser, config.tasks)
    if len(tasks) < 2:
        raise InputError(
            f"multitask needs at least two tasks, and found {tasks[0].name if tasks else 'none'}. "
            "Try --tasks sst5,quora,sts, or the train command for a single task."
        )
    before = _with_curriculum(config, parser, None, [])
    for task in tasks:
        if any(task.name == source.name or task.same_data(source) for source in before.sources):
            raise InputError(_ONLY_BEFORE.format(task.name))
    check_known("variant", config.multitask.variant, VARIANTS)
    check_known("sampler", config.multitask.sampler, SAMPLERS)
    if config.multitask.sampler == "round-robin" and config.batch_size < (count := len(tasks)):
        raise InputError(
            f"The sampler round-robin puts each of the {count} tasks into every batch, and "
            f"batch_size is {config.batch_size}. Try --set batch_size={count}, or --sampler looped."
        )
    return replace(before, tasks=tasks)


def for_grow(config: Config, parser: Parser) -> TaskSpecs:
    """Give a stage for each of `tasks`, and then the stages of `curriculum`."""
    listed = _listed(parser, config.tasks)
    written = [task for task in config.tasks if _is_composed(task.task)]
    written += [TaskConfig(task=text) for text in config.curriculum]
    stages = [(spec,) for spec in listed] + [_members(parser, t, listed, None) for t in written]
    if () in stages:
        raise InputError(f"{MLM} trains on a target's texts, and grow has no target. Leave it out.")
    return _named(config, None, stages)


SPECS_FOR = {"search": for_search, "train": for_train, "multitask": for_multitask}


def _with_curriculum(
    config: Config, parser: Parser, target: Spec | None, listed: Sequence[Spec]
) -> TaskSpecs:
    if config.curriculum and config.stages:
        raise InputError("The config has both curriculum and stages. Keep one of them.")
    texts = config.curriculum or ["+".join(stage.tasks) for stage in config.stages]
    has_grown = bool(target and texts and texts[0].startswith(GROWN))
    stages = [_members(parser, TaskConfig(task=t), listed, target) for t in texts[has_grown:]]
    if config.unlabelled and not target and () not in stages:
        raise InputError(f"--unlabelled serves the stage {MLM}. Add that to --curriculum.")
    specs = _named(config, target, stages)
    fixed = tuple(
        Stage(stage.tasks, given.steps, given.rows, given.first_row)
        for stage, given in zip(specs.stages, config.stages[has_grown:], strict=False)
    )
    grown = [Stage((texts[0],))] if has_grown else []
    return replace(specs, stages=(*grown, *(fixed or specs.stages)))


def _listed(parser: Parser, written: Sequence[TaskConfig]) -> list[Spec]:
    """Give the tasks that `written` list on their own."""
    specs = [spec for task in written if not _is_composed(task.task) for spec in parser.parse(task)]
    # A task that is named on its own takes the place of its copy in a group.
    single = [spec for spec in specs if not spec.in_group]
    kept = [spec for spec in specs if not (spec.in_group and any(map(spec.same_data, single)))]
    return named_apart(list(dict.fromkeys(kept)))


def _resolve(
    parser: Parser, given: TaskConfig | None, written: Sequence[TaskConfig]
) -> tuple[Spec, list[Spec]]:
    """Give the target, and the tasks that `written` list on their own."""
    if given is None:
        raise InputError(
            "No target was given. Try --target tickets.csv, or --target rte@128. With no labels "
            "yet, give both --describe labels.csv and --unlabelled inbox.csv."
        )
    listed = _listed(parser, written)
    target = _look_up(parser, given, listed)
    if same := next(filter(target.same_data, listed), None):
        hints = same.hints if target.hints == Hints() else target.hints
        target = replace(target, limit=target.limit or same.limit, hints=hints)
    return target, listed


def _look_up(parser: Parser, given: TaskConfig, listed: Sequence[Spec]) -> Spec:
    """Give the spec of one task. A name from `tasks` stands for what is listed there."""
    name, rest, limit = split(given.task)
    for spec in listed:
        if spec.name == rest and name is None:
            hints = given.model_dump(exclude={"task"}, exclude_none=True)
            return replace(spec, limit=limit or spec.limit, hints=replace(spec.hints, **hints))
    return parser.parse_one(given)


def _others(listed: Sequence[Spec], target: Spec) -> list[Spec]:
    """Take the target out of the sources, and its twins too unless they alone were asked for."""
    # A user's own copy of a public task goes by that task's name.
    public = Spec(target.name, "catalogue", target.name) if target.name in CATALOGUE else target
    lists_target = any(map(target.same_data, listed))
    others = []
    for spec in listed:
        related = any(spec.is_twin_of(task) or spec.same_data(task) for task in (target, public))
        if spec.same_data(target):
            continue
        if related and (spec.in_group or lists_target):
            log.debug(f"Left out {spec.name}: it comes from the same corpus as {target.name}.")
            continue
        if related:
            log.warning(
                f"{spec.name} comes from the same corpus as {target.name}, and may flatter it."
            )
        others.append(spec)
    return others


def _is_composed(text: str) -> bool:
    return text.strip() == MLM or len(_words(text)) > 1


def _words(text: str) -> list[str]:
    """Split `a+b` into two tasks, unless it is a file."""
    words = [word.strip() for word in text.split("+")]
    # Whatever @N or NAME= stands around it.
    bare = re.sub(r"@\d+$", "", text.strip())
    is_file = any(Path(name).expanduser().exists() for name in (text, bare, bare.split("=", 1)[-1]))
    return words if all(words) and not is_file else [text]


def _members(
    parser: Parser, given: TaskConfig, listed: Sequence[Spec], target: Spec | None
) -> _Members:
    words = _words(given.task)
    if MLM in words:
        if len(words) > 1:
            raise InputError(f"In {given.task!r}, {MLM} has to be a stage of its own.")
        return ()
    if NAMES in words and all(spec.name != NAMES for spec in (target, *listed) if spec):
        return _against_names(parser, given, listed, target)
    members: list[Spec] = []
    for word in words:
        member = given.model_copy(update={"task": word})
        if target and word in (_TARGET, target.name):
            members.append(target)
        elif word == _TARGET:
            raise InputError(_ONLY_BEFORE.format(word))
        elif len(words) > 1 and not any(spec.name == split(word)[1] for spec in listed):
            specs = parser.parse(member)
            members += _others(specs, target) if target and specs[0].in_group else specs
        else:
            members.append(_look_up(parser, member, listed))
    if not target:
        return tuple(dict.fromkeys(members))
    distinct = tuple(dict.fromkeys(target if spec.same_data(target) else spec for spec in members))
    if distinct in ((), (target,)):
        raise InputError(
            f"The curriculum names the target, {target.name}. List only what comes before it, "
            f"or join it to a source, as in mnli+{_TARGET}."
        )
    return distinct


def _against_names(
    parser: Parser, given: TaskConfig, listed: Sequence[Spec], target: Spec | None
) -> _Members:
    members: list[Spec] = []
    for word in (word for word in _words(given.task) if word != NAMES):
        member = given.model_copy(update={"task": word})
        if word == _TARGET or (target and word == target.name):
            raise InputError(f"In {given.task!r}, {NAMES} is for sources. Leave the target out.")
        is_listed = any(spec.name == split(word)[1] for spec in listed)
        specs = [_look_up(parser, member, listed)] if is_listed else parser.parse(member)
        members += [s for s in specs if not s.in_group or is_listed or _has_useful_names(s)]
    if not (members := _others(members, target) if target else members):
        raise InputError(f"{given.task!r} has no source of single texts. Try {NAMES}+clinc.")
    return _NAMES, *dict.fromkeys(members)


def _has_useful_names(spec: Spec) -> bool:
    """Say whether a group's task serves a stage against names. `entailment` describes no text."""
    return not spec.public or (len(spec.public.text_columns) == 1 and bool(spec.public.labels))


def _named(config: Config, target: Spec | None, stages: Sequence[_Members]) -> TaskSpecs:
    targets = [target] if target else []
    specs = list(dict.fromkeys([*targets, *(spec for members in stages for spec in members)]))
    named = dict(zip(specs, named_apart(specs), strict=True))  # so no task shares the word NAMES
    if any(spec.name == MLM for spec in named.values()):
        raise InputError(
            f"{MLM!r} names the masked-language stage. Rename that task with NAME=TASK."
        )
    parse_one = Parser(config.local).parse_one
    unlabelled = parse_one(config.unlabelled) if config.unlabelled else None
    if unlabelled and target and target.origin == "none":  # the flags have no other file to settle
        flags = {key: getattr(target.hints, key) for key in ("sheet", "header")}
        given = {key: value for key, value in flags.items() if value is not None}
        unlabelled = replace(unlabelled, hints=replace(unlabelled.hints, **given))
    return TaskSpecs(
        tasks=[named[spec] for spec in targets],
        test=parse_one(config.test) if config.test else None,
        unlabelled=unlabelled,
        sources=[spec for spec in named.values() if spec is not _NAMES][len(targets) :],
        stages=tuple(Stage(tuple(named[s].name for s in members) or (MLM,)) for members in stages),
    )
