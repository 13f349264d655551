"""Splitting a target into its pool and its test rows, or into outer folds."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.added import with_added
from tacl_peft.data.kinds import FEWEST_TO_SPLIT
from tacl_peft.data.labels import check_occurs, with_other
from tacl_peft.data.leaks import has_near_copy, keys_of, without
from tacl_peft.data.loading import Objects, Origin
from tacl_peft.data.metrics import is_constant
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.labelled import read_like, read_task, read_test
from tacl_peft.data.reading.table import Table
from tacl_peft.data.reading.tools import from_annotations
from tacl_peft.data.spec import Spec
from tacl_peft.data.splits import HoldOut, draw, fold_numbers, hold_out
from tacl_peft.data.task import LabelledRow, Rows, Task, Texts
from tacl_peft.errors import InputError, some_of

_TEST_SHARE, _VALIDATION_SHARE = 0.25, 0.1
_FOLDS, _FEWEST_ROWS_UNFOLDED = 4, 1000


@dataclass(frozen=True)
class Splitting:
    """How a target's test rows are set aside."""

    folds: int | None  # else 4 for a small target
    test_rows: int | None  # the most
    seed: int
    hold_out: HoldOut = hold_out


@dataclass(frozen=True)
class Part:
    """The rows of one search, and those that test it."""

    pool: Rows
    test: Rows  # empty for the search on all rows, where outer folds do the testing
    fold: int | None = None


@dataclass(frozen=True)
class Target:
    task: Task
    rows: Rows  # all of its training table
    limit: int | None  # the user's `@N`
    whole: Part  # the one that chooses what ships
    final_rows: Rows  # that the shipped model trains on: the pool, and any that we held out
    folds: tuple[Part, ...] = ()
    has_separate_test: bool = False  # from --test or a validation split

    @property
    def is_tested(self) -> bool:
        """Whether there are rows to test on. With one or two rows a class, there are none."""
        return bool(self.folds or self.whole.test)

    @property
    def labelled_rows(self) -> Rows:
        """The `final_rows`, less the labels' names that stand in for rows."""
        rows = self.final_rows
        return rows.take(n for n, texts in enumerate(rows.texts) if texts not in self.rows.seen)

    @property
    def split_rows(self) -> Rows:
        """The rows whose near-copies were kept together."""
        return self.whole.pool if self.folds else self.rows

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.whole, *self.folds)

    @property
    def test(self) -> Rows:
        tests = [part.test for part in self.parts]
        texts = [texts for rows in tests for texts in rows.texts]
        labels = np.concatenate([rows.labels for rows in tests])
        return replace(tests[0], texts=texts, labels=labels, lines=None)

    @cached_property
    def near_copies(self) -> int:
        """The number of test rows that have a near-copy among the rows that train their model."""
        if self.has_separate_test:
            return int(has_near_copy(self.whole.test.texts, self.whole.pool.texts).sum())
        groups = dict(zip(self.split_rows.texts, self.split_rows.near_copies, strict=True))
        count = 0
        for part in self.parts:
            trained = {groups[texts] for texts in part.pool.texts}
            count += sum(groups[texts] in trained for texts in part.test.texts)
        return count

    def without_scoring(self, seen: Set[Texts]) -> "Target":
        """Give the same target, where no score counts these rows. A pool still trains on them."""

        def marked(rows: Rows) -> Rows:
            return replace(rows, seen=rows.seen | seen)

        whole, *folds = (
            Part(marked(p.pool), p.test.take(np.flatnonzero(marked(p.test).may_score)), p.fold)
            for p in self.parts
        )
        final_rows = whole.pool if self.final_rows is self.whole.pool else marked(self.final_rows)
        return replace(self, whole=whole, folds=tuple(folds), final_rows=final_rows)


def load_target(
    spec: Spec,
    test_spec: Spec | None,
    objects: Objects,
    splitting: Splitting,
    other: str | None = None,
    described: tuple[Task, Rows] | None = None,
    added: Sequence[LabelledRow] = (),
) -> tuple[Target, set[str]]:
    """Read and split the target. Also give the keys of all its rows, for the leak filter.

    A target that is only `described` has no table to read. `added` rows come on top of any `@N`.
    """
    tests: list[tuple[Table, Hints]] = []  # the last of them serves
    if described:
        task, rows = described
    else:
        origin = Origin(spec, objects)
        task, rows = read_task(spec.name, origin.train(), origin.hints)
        tests = [from_annotations(table, origin.hints) for table in [origin.validation()] if table]
    if test_spec:
        given = Origin(test_spec, objects, like=task)
        tests.append(from_annotations(given.to_score(), given.hints))
    keys, limit = keys_of(rows), spec.limit
    if added and limit:
        test = read_like(task, *tests[-1]) if tests else None
        rows, limit = _split(task, rows, test, limit, splitting).final_rows, None
    if added:
        task, rows = with_added(task, rows, added)
    _check_scale(task, rows)
    task = with_other(task, other)
    test_sets = [read_test(task, *source) for source in tests]
    test = test_sets[-1] if tests else None
    check_occurs(task, rows, test or rows)
    if test and (splitting.folds or 1) > 1:
        log.warning(f"{task.name} has test rows of its own, so it gets no outer folds.")
    caps = splitting.test_rows, test_spec.limit if test_spec else None
    splitting = replace(splitting, test_rows=min(filter(None, caps), default=None))
    target = _split(task, rows, test, limit, splitting)
    _check(target)
    _warn_of_scores(target)
    return target, keys.union(*map(keys_of, [rows, *test_sets]))


def _split(
    task: Task, rows: Rows, test: Rows | None, limit: int | None, splitting: Splitting
) -> Target:
    """Use the given `test` rows, or else outer folds or a quarter. Too few rows all train."""
    if test:
        pool = _without_test_rows(task, rows, test)
        whole = _part(pool, test, limit, splitting.test_rows, splitting.seed)
        return Target(task, rows, limit, whole, whole.pool, has_separate_test=True)
    pool = draw(rows, limit, splitting.seed)
    untested = Target(task, rows, limit, Part(pool, pool.take([])), pool)
    if (folds := splitting.folds or (_FOLDS if len(rows) < _FEWEST_ROWS_UNFOLDED else 1)) > 1:
        target = replace(untested, folds=_outer_folds(pool, folds, splitting))
    else:
        whole = with_quarter_held(rows, limit, splitting)
        target = Target(task, rows, limit, whole, whole.pool if len(whole.pool) == limit else pool)
        target = target.without_scoring(rows.seen) if rows.seen else target
    # Any score flatters a model that is tested on one class.
    return untested if len(target.test) < 2 or is_constant(target.test.labels) else target


def with_quarter_held(rows: Rows, limit: int | None, splitting: Splitting) -> Part:
    """Hold a quarter of the rows out to test on, and draw the pool from the others."""
    pool, test = map(rows.take, splitting.hold_out(rows, _TEST_SHARE, splitting.seed))
    return _part(pool, test, limit, splitting.test_rows, splitting.seed)


def _without_test_rows(task: Task, rows: Rows, test: Rows) -> Rows:
    pool = without(rows, keys_of(test))
    if len(pool) < len(rows):
        log.warning(
            f"Left out {len(rows) - len(pool)} of {len(rows):,} training rows of {task.name}: "
            "the test rows have the same texts."
        )
    return pool


def _part(pool: Rows, test: Rows, limit: int | None, cap: int | None, seed: int) -> Part:
    return Part(draw(pool, limit, seed), draw(test, cap, seed) if cap and cap < len(test) else test)


def _outer_folds(rows: Rows, count: int, splitting: Splitting) -> tuple[Part, ...]:
    numbers = fold_numbers(rows, count, splitting.seed)
    # The rows are in the order of a stratified draw, so the first ones are such a draw too.
    tested = np.flatnonzero(numbers >= 0)[: splitting.test_rows]
    return tuple(
        Part(rows.take(np.flatnonzero(numbers != n)), rows.take(tested[numbers[tested] == n]), n)
        for n in np.unique(numbers[tested]).tolist()
    )


def _check(target: Target) -> None:
    name, pools = target.task.name, [part.pool for part in target.parts]
    fewest, tested = min(map(len, pools)), len(target.task.in_scope(target.test))
    is_trainable = fewest >= 2 and not any(is_constant(pool.labels) for pool in pools)
    if not is_trainable or (target.is_tested and tested < 2):
        raise InputError(
            f"{name} has {fewest} rows to train on and {tested} to test on. Each needs "
            "at least 2, and training needs different labels. Add rows, or give others with --test."
        )
    if target.limit and target.limit > len(pools[0]):
        log.warning(f"{name}@{target.limit}: its pool has only {len(pools[0])} rows.")


def _warn_of_scores(target: Target) -> None:
    task, test = target.task, target.test
    if not target.is_tested:
        # With no labelled row at all, nobody expects a score.
        (log.debug if target.rows.are_all_seen else log.warning)(
            f"{task.name} will get no score, since that takes {FEWEST_TO_SPLIT} different labelled "
            "rows in each of two classes. To have one, give test rows with --test."
        )
        return
    if task.kind.classes and is_constant(test.labels):
        log.warning(f"Every test row of {task.name} has the same label, so its scores say little.")
    _warn_of_rare_classes(target)
    if target.near_copies:
        log.warning(
            f"{target.near_copies:,} of the {len(test):,} test rows of {task.name} have a "
            "near-copy in training, so rows that are new to the model may score lower."
        )


def _check_scale(task: Task, rows: Rows) -> None:
    """Refuse scores that a model's 32-bit output could not tell apart."""
    if task.kind.classes:
        return
    largest = np.abs(rows.labels).max()
    if not 1e-30 < largest < 1e30:
        advice = "Scale them"
    elif rows.labels.std() < 1e-5 * abs(rows.labels.mean()):
        advice = f"Subtract {rows.labels.min():.10g} from each"
    else:
        return
    raise InputError(
        f"The scores of {task.name} run from {rows.labels.min():.10g} to {rows.labels.max():.10g}, "
        f"which a model's 32-bit output cannot tell apart. {advice}, so that they are nearer to 1."
    )


def _warn_of_rare_classes(target: Target) -> None:
    kind = target.task.kind
    trained, tested = kind.counts(target.whole.pool.labels), kind.counts(target.test.labels)
    is_few = trained < FEWEST_TO_SPLIT
    if not target.has_separate_test:
        rows = target.split_rows
        is_few |= kind.counts(rows.labels[np.unique(rows.near_copies)]) < 2
    untested = np.flatnonzero((trained > 0) & is_few & (tested == 0))
    untrained = np.flatnonzero((trained == 0) & (tested > 0))
    for numbers, fate in (
        (
            untested,
            f"have under {FEWEST_TO_SPLIT} rows, or only near-copies of one, so they are trained "
            "on and never tested",
        ),
        (untrained, "are tested, but training never saw them"),
    ):
        if len(numbers):
            names = some_of([repr(kind.classes[number]) for number in numbers])
            log.warning(f"In {target.task.name}, the labels {names} {fate}.")


@dataclass(frozen=True)
class SplitTask:
    """One task of a multi-task run."""

    task: Task
    train: Rows
    validation: Rows
    test: Rows
    leaks: int  # rows left out, since another task is scored on their texts


def split_tasks(
    tasks: Sequence[Task], parts: Sequence[Part], most_held: int, seed: int, hold_out: HoldOut
) -> list[SplitTask]:
    """Hold validation rows out of each pool, and drop the rows that any task is scored on."""
    tested = set().union(*(keys_of(part.test) for part in parts))
    splits = []
    for task, part in zip(tasks, parts, strict=True):
        pool = without(part.pool, tested)
        _check_split(task.name, pool, pool if part.test else part.test)
        share = min(_VALIDATION_SHARE, most_held / len(pool))
        splits.append(list(map(pool.take, hold_out(pool, share, seed))))
    validated = set().union(*(keys_of(validation) for _, validation in splits))
    split = []
    for task, part, (train, validation) in zip(tasks, parts, splits, strict=True):
        train = without(train, validated)
        _check_split(task.name, train, validation)
        leaks = len(part.pool) - len(train) - len(validation)
        split.append(SplitTask(task, train, validation, part.test, leaks))
    return split


def _check_split(name: str, train: Rows, validation: Rows) -> None:
    if len(train) < 2 or len(validation) < 2 or is_constant(train.labels):
        raise InputError(
            f"{name} has {len(train)} rows to train on and {len(validation)} to stop early on, "
            "once those that any task is scored on are left out. Each needs at least 2, and "
            "training needs different labels. Add rows."
        )
