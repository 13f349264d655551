"""From a table to a task and its labelled rows."""

from dataclasses import replace

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.kinds import Classification, Kind, Regression
from tacl_peft.data.metrics import METRICS, is_constant
from tacl_peft.data.reading import columns
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.label_kind import classes_in, infer_kind, with_points
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.data.spellings import LabelColumn, class_key, number_in
from tacl_peft.data.task import Rows, Task, Texts
from tacl_peft.errors import InputError, NeedsHintError, suggest

_WITHHELD = "-1"
_TOTALS = ("total", "grand total", "sum")
_FAILED_FORMULAS = frozenset({"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!"})


def read_task(name: str, table: Table, hints: Hints) -> tuple[Task, Rows]:
    """Work out the task that a training table holds."""
    label = columns.label_column(table, hints)
    texts = columns.text_columns(table, hints.text, label)
    if label in texts:
        raise InputError(f"The column {label!r} of {table.source} cannot be both text and label.")
    named = tuple(table.classes.get(label, hints.classes))
    rows, column = _complete_rows(table, texts, label, () if hints.kind == "regression" else named)
    kind: Kind
    if hints.kind == "classification" or (named and not hints.kind):
        kind = Classification(named or classes_in(column))
    else:
        if not named:
            column = replace(column, cells=with_points(column.cells, hints.kind == "regression"))
        kind = Regression() if hints.kind else infer_kind(column)
    task = Task(name, kind, choose_metric(name, hints.metric, kind), texts, label)
    found = _labelled(kind, rows, column)
    if is_constant(found.labels):
        raise NeedsHintError(
            f"{table.source} has one class only: every {label!r} is {column.cells[0]!r}. "
            "Add rows with other labels, or name another column with --label."
        )
    return task, found


def read_test(task: Task, table: Table, hints: Hints) -> Rows:
    """Read rows to score on, under the classes that `task` was trained with."""
    if not hints.label and columns.find(table, [task.label_column]):
        hints = replace(hints, label=task.label_column)
    label = columns.label_column(table, hints)
    texts = texts_for(task, table, hints.text, label)
    classes = task.kind.classes
    named = tuple(table.classes.get(label, hints.classes)) if classes else ()
    rows, column = _complete_rows(table, texts, label, named)
    if None not in map(number_in, classes):
        column = replace(column, cells=with_points(column.cells, not classes))
    found = _labelled(task.kind, rows, column)
    if found.unseen:
        names, wrong = ", ".join(map(repr, found.unseen[:10])), found.labels >= len(classes)
        if wrong.all():
            raise InputError(
                f"{table.source} has the labels {names}, and none of those of {task.name}: "
                f"{', '.join(classes[:10])}. Use the same labels in both."
            )
        log.warning(
            f"{table.source} has labels that training never saw: {names}. "
            f"Their {wrong.sum()} rows count as wrong."
        )
    return found


def texts_for(task: Task, table: Table, named: tuple[str, ...], label: str | None) -> Texts:
    """Give the columns of another table that stand for the task's texts."""
    same = None if named else columns.find(table, task.text_columns)
    texts = same or columns.text_columns(table, named, label)
    if len(texts) != len(task.text_columns):
        raise InputError(
            f"{task.name} has the text columns {', '.join(task.text_columns)}, but in "
            f"{table.source} found {', '.join(texts)}. Name {len(task.text_columns)} with --text."
        )
    return texts


def _complete_rows(
    table: Table, texts: Texts, label: str, named: tuple[str, ...]
) -> tuple[list[Texts], LabelColumn]:
    """Give the rows that have their texts and a label, and those labels."""
    cells = _label_cells(table, label, named)
    rows = list(zip(*(map(text_of, table.columns[name]) for name in texts), strict=True))
    complete = np.fromiter(map(all, rows), bool) & np.fromiter(map(bool, cells), bool)
    if not complete.any():
        raise InputError(f"No row of {table.source} has all of {', '.join([*texts, label])}.")
    if not complete.all():
        skipped = table.place(np.flatnonzero(~complete).tolist())
        log.warning(f"Skipped {skipped} of {table.source}: a text or the label is missing.")
    if _is_total(rows, cells):
        complete[-1] = False
        log.warning(f"Skipped {table.place([len(rows) - 1])} of {table.source}: it is a total.")
    kept = np.flatnonzero(complete)
    if not complete.all():
        rows, cells = [rows[row] for row in kept], [cells[row] for row in kept]
    return rows, LabelColumn(label, table.source, cells, lambda row: table.place([int(kept[row])]))


def _is_total(rows: list[Texts], cells: list[str]) -> bool:
    """Say whether the last row sums up a spreadsheet."""
    is_named = rows[-1][0].casefold().rstrip(":") in _TOTALS
    return is_named and number_in(cells[-1].replace(",", ".")) is not None and len(rows) > 2


def _label_cells(table: Table, label: str, named: tuple[str, ...]) -> list[str]:
    """Give each row's label as text, which is empty where it has none."""
    cells = []
    for row, cell in enumerate(table.columns[label]):
        if isinstance(cell, list | dict | np.ndarray):
            if isinstance(cell, dict) or len(cell) > 1:
                raise InputError(
                    f"{table.source}, {table.place([row])}, column {label!r}: {cell!r} holds "
                    "several labels. Give each row one label."
                )
            cell = next(iter(cell), None)
        cells.append(text_of(cell))
    if all(class_key(cell) == _WITHHELD for cell in set(cells)):
        raise InputError(
            f"Every label in {table.source} is -1: they are withheld, as in GLUE's test sets. "
            "Such rows serve for predict alone."
        )
    names = dict.fromkeys(_FAILED_FORMULAS, "")
    if named:
        names |= {_WITHHELD: ""} | {str(number): name for number, name in enumerate(named)}
    return [names.get(cell, cell) for cell in cells]


def choose_metric(name: str, chosen: str | None, kind: Kind) -> str:
    fitting = kind.metrics()
    if chosen and chosen not in fitting:
        cause = f"does not fit {name}" if chosen in METRICS else "is unknown"
        raise InputError(f"The metric {chosen!r} {cause}. {suggest(chosen, fitting)}")
    return chosen or fitting[0]


def _labelled(kind: Kind, texts: list[Texts], column: LabelColumn) -> Rows:
    labels, unseen = kind.encode(column)
    return Rows(texts, labels, kind, unseen)
