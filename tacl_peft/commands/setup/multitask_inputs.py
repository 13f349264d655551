"""Reading and checking the rows that `multitask` names."""

from dataclasses import dataclass, replace

import numpy as np

from tacl_peft.commands.setup.inputs import Inputs
from tacl_peft.commands.setup.request import Request
from tacl_peft.data.kinds import Levels
from tacl_peft.data.labels import class_weights
from tacl_peft.data.sources import Sources, less_test_text, read_unlabelled
from tacl_peft.data.splits import Grouping, draw, split_groups
from tacl_peft.data.target import SplitTask, load_split_tasks
from tacl_peft.data.task import Rows, Task
from tacl_peft.errors import InputError
from tacl_peft.model.variants import VARIANTS
from tacl_peft.runs.identity import Start
from tacl_peft.training.starts import Contest

MLM_TEXT = "the unlabelled text"  # among a run's digests


@dataclass(frozen=True)
class MultitaskInputs(Inputs):
    splits: list[SplitTask]
    row_weights: np.ndarray  # of all the pools' rows, end to end
    text_for_mlm: Rows

    def choose_starts(self, contest: Contest) -> list[Start]:
        return [contest.for_all(self.pools)]


def read_multitask_inputs(request: Request, sources: Sources) -> MultitaskInputs:
    config, lineup, objects = request.config, request.lineup, request.objects
    splits, keys = split_tasks(request, split_groups)
    tasks, weights, named = [], [], named_splits(splits)
    for own in splits:
        task, labels, setting = own.task, own.train.labels, config.class_weights
        if task.kind.several or not task.kind.classes:
            setting = "none"  # class weights are for the other tasks
            if VARIANTS[config.multitask.variant].shared_head:
                task = _in_one_softmax(task, labels, config.multitask.variant)
        tasks.append(task)
        weights.append(class_weights(setting, task, labels))
    tested = [texts for split in splits for texts in split.test.texts]
    for spec in lineup.sources:
        sources.add(spec, objects, keys, tested, config.seed)
        if spec.name not in sources.by_name:
            raise InputError(f"Every row of {spec.name} repeats one of --tasks. Try other stages.")
    text = _text_for_mlm(request, splits) if lineup.has_mlm else Rows.unlabelled([])
    named[MLM_TEXT] = text
    common = tasks, [own.train for own in splits], named, sources, lineup.stages
    return MultitaskInputs(*common, splits, np.concatenate(weights), text)


def split_tasks(request: Request, grouping: Grouping) -> tuple[list[SplitTask], set[str]]:
    config = request.config
    return load_split_tasks(
        request.lineup.tasks,
        request.objects,
        config.test_rows,
        config.multitask.validation_rows,
        config.seed,
        config.multitask.one_split,
        grouping,
    )


def named_splits(splits: list[SplitTask]) -> dict[str, Rows]:
    return {
        f"the {part} rows of {split.task.name}": getattr(split, part)
        for split in splits
        for part in ("train", "validation", "test")
    }


def _in_one_softmax(task: Task, labels: np.ndarray, variant: str) -> Task:
    if task.kind.several:
        raise InputError(
            f"The variant {variant} gives each row one class, and {task.name} has several labels "
            "a row. Try --variant heads."
        )
    return replace(task, kind=Levels.spanning(labels))


def _text_for_mlm(request: Request, splits: list[SplitTask]) -> Rows:
    seed = request.config.seed
    if spec := request.lineup.unlabelled:
        rows = read_unlabelled(spec, request.objects, splits[0].task, seed)
    else:
        texts = {(text,): None for own in splits for row in own.train.texts for text in row}
        rows = draw(Rows.unlabelled(list(texts)), None, seed)
    scored = [row for own in splits for row in own.test.texts + own.validation.texts]
    if not (rows := less_test_text(rows, scored)):
        raise InputError("Every text for mlm is one that a task is scored on. Give --unlabelled.")
    return rows
