"""Several tasks for one model: each one's training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tacl_peft.console import log, progress
from tacl_peft.data.leaks import keys_of, without
from tacl_peft.data.loading import Objects
from tacl_peft.data.metrics import is_constant
from tacl_peft.data.spec import Spec
from tacl_peft.data.splits import Grouping, SharedSplit, hold_out
from tacl_peft.data.target import Splitting, load_target
from tacl_peft.data.task import Rows, Task
from tacl_peft.errors import InputError

_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class SplitTask:
    task: Task
    train: Rows
    validation: Rows
    test: Rows
    leaks: int  # rows left out, since another task is scored on their texts
    licence: str


def load_split_tasks(
    specs: Sequence[Spec],
    objects: Objects,
    test_rows: int | None,
    validation_rows: int,
    seed: int,
    one_split: bool,
    grouping: Grouping,
) -> tuple[list[SplitTask], set[str]]:
    """Read and split each task. Also give the keys of all their rows, for the leak filter."""
    for_test, for_validation = (
        SharedSplit(grouping) if one_split else partial(hold_out, grouping=grouping)
        for _ in range(2)
    )
    unfolded = Splitting(1, test_rows, seed, hold_out=for_test)
    loaded = [load_target(s, None, objects, unfolded) for s in progress(specs, "Reading", "task")]
    tested = set().union(*(keys_of(target.test) for target, _ in loaded))
    tasks = []
    for spec, (target, _) in zip(specs, loaded, strict=True):
        pool = without(target.whole.pool, tested)
        _check(spec.name, pool, pool)
        share = min(_VALIDATION_SHARE, validation_rows / len(pool))
        train, validation = map(pool.take, for_validation(pool, share, seed))
        leaks = len(target.whole.pool) - len(pool)
        tasks.append(SplitTask(target.task, train, validation, target.test, leaks, spec.licence))
    validated = set().union(*(keys_of(own.validation) for own in tasks))
    return [_less(own, validated) for own in tasks], set().union(*(keys for _, keys in loaded))


def _less(own: SplitTask, keys: set[str]) -> SplitTask:
    task, train = own.task, without(own.train, keys)
    _check(task.name, train, own.validation)
    leaks = own.leaks + len(own.train) - len(train)
    log.info(
        f"Task {task.name}: {len(train):,} training, {len(own.validation):,} validation and "
        f"{len(own.test):,} test rows; text {', '.join(task.text_columns)}; "
        f"label {task.label_column}; metric {task.metric}."
    )
    if leaks:
        log.info(f"Dropped {leaks:,} rows of {task.name} that another task is scored on.")
    return replace(own, train=train, leaks=leaks)


def _check(name: str, train: Rows, validation: Rows) -> None:
    if len(train) < 2 or len(validation) < 2 or is_constant(train.labels):
        raise InputError(
            f"{name} has {len(train)} rows to train on and {len(validation)} to stop early on, "
            "once those that any task is scored on are left out. Each needs at least 2, and "
            "training needs different labels. Add rows."
        )
