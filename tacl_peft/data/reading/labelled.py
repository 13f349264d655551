"""From a table to a task and its labelled rows."""

from dataclasses import replace

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.kinds import Classification, Kind, Multilabel, Regression
from tacl_peft.data.metrics import choose_metric, is_constant
from tacl_peft.data.reading import columns
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.label_kind import (
    classes_in,
    holds_lists,
    infer_kind,
    label_lines,
    refuse_spaced_tags,
    with_gathered_columns,
    with_points,
)
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.data.spellings import LabelColumn, class_key, number_in
from tacl_peft.data.task import Rows, Task, Texts
from tacl_peft.errors import InputError, NeedsHintError, some_of

_WITHHELD = "-1"
_TOTALS = ("total", "grand total", "sum")
_FAILED_FORMULAS = frozenset({"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!"})


def read_task(name: str, table: Table, hints: Hints) -> tuple[Task, Rows]:
    """Work out the task that a training table holds."""
    table, hints = with_gathered_columns(table, hints)
    label = columns.label_column(table, hints)
    texts = columns.text_columns(table, hints.text, label)
    if label in texts:
        raise InputError(f"The column {label!r} of {table.source} cannot be both text and label.")
    if not hints.kind and holds_lists(table.columns[label]):
        hints = replace(hints, kind="multilabel")
    named = () if hints.kind == "regression" else tuple(table.classes.get(label, hints.classes))
    rows, column, lines = _complete_rows(table, texts, label, named, hints)
    kind: Kind
    if hints.kind == "multilabel":
        kind = _multilabel(column, named)
    elif hints.kind == "classification" or named:
        kind = Classification(named or classes_in(column))
    else:
        column = replace(column, cells=with_points(column.cells, hints.kind == "regression"))
        kind = Regression() if hints.kind else infer_kind(column)
        refuse_spaced_tags(column)
    metric = choose_metric(name, hints.metric, kind.metrics())
    task = Task(name, kind, metric, texts, label, _joining_order(texts, rows))
    found = _labelled(task, rows, column, lines)
    if is_constant(found.labels):
        only = column.cells[0].replace("\n", "; ")
        raise NeedsHintError(
            f"{table.source} has one class only: every {label!r} is {only!r}. "
            "Add rows with other labels, or name another column with --label."
        )
    return task, found


def _multilabel(column: LabelColumn, named: tuple[str, ...]) -> Multilabel:
    _, each = column.one_by_one()
    if not any("\n" in cell for cell in column.cells):  # else the labels are parted already
        refuse_spaced_tags(each)
    occurring, known = classes_in(each), set(map(class_key, named))
    kind = Multilabel((*named, *(own for own in occurring if class_key(own) not in known)))
    if len(occurring) < 2:
        raise NeedsHintError(
            f"Several labels a row need at least two that occur, and {column.name!r} of "
            f"{column.source} has {some_of(list(map(repr, occurring))) or 'none'}. "
            "For one that a row has or lacks, write yes or no, and give --kind classification."
        )
    keys = set(map(class_key, occurring))
    if absent := [repr(own) for own in named if class_key(own) not in keys]:
        log.warning(
            f"In {column.source}, the label {some_of(absent)} never occurs, so it is not learnt."
        )
    return kind


def read_test(task: Task, table: Table, hints: Hints) -> Rows:
    """Read rows to score on, under the classes that `task` was trained with."""
    if not hints.label and _has_label(table, task):
        hints = replace(hints, label=task.label_column)
    hints = replace(hints, kind=task.kind.name)
    table, hints = with_gathered_columns(table, hints)
    label = columns.label_column(table, hints)
    texts = texts_for(task, table, hints.text, label)
    classes = task.kind.classes
    named = tuple(table.classes.get(label, hints.classes)) if classes else ()
    rows, column, lines = _complete_rows(table, texts, label, named, hints)
    if None not in map(number_in, classes) and not task.kind.several:
        column = replace(column, cells=with_points(column.cells, not classes))
    found = _labelled(task, rows, column, lines)
    _check_unseen(task, found, table.source)
    return found


def _has_label(table: Table, task: Task) -> bool:
    """Say whether a table has the task's label column, or all of its columns of 0 and 1."""
    parted = task.label_column.split(",") if task.kind.several else []
    return bool(
        columns.find(table, [task.label_column]) or (parted and columns.find(table, parted))
    )


def _check_unseen(task: Task, rows: Rows, source: str) -> None:
    other, in_scope = task.other_among(rows.unseen), len(task.in_scope(rows))
    if not (unseen := [name for place, name in enumerate(rows.unseen) if place != other]):
        return
    names, known = ", ".join(map(repr, unseen[:10])), task.kind.counts(rows.labels).sum()
    if not known:
        raise InputError(
            f"{source} has the labels {names}, and none of those of {task.name}: "
            f"{', '.join(task.kind.classes[:10])}. Use the same labels in both."
        )
    fate = f"Their {in_scope - known} rows count as wrong"
    if task.kind.several:
        fate = "They count as missed"
    elif not task.other:
        fate += ". If one stands for rows that are out of scope, name it with --other"
    log.warning(f"{source} has labels that training never saw: {names}. {fate}.")


def texts_for(task: Task, table: Table, named: tuple[str, ...], label: str | None) -> Texts:
    """Give the columns of another table that stand for the task's texts."""
    wanted, same = task.text_columns, columns.find(table, task.text_columns)
    given = set(map(str.casefold, named))
    if given and given < set(map(str.casefold, wanted)):
        # The user has said which columns there are. No column has the empty name.
        return tuple(columns.require(table, n) if n.casefold() in given else "" for n in wanted)
    absent = [name for name in wanted if not columns.find(table, [name])]
    if not named and absent and len(absent) < len(wanted):
        raise NeedsHintError(
            f"{table.source} lacks {', '.join(absent)}, which the model reads. Name the columns "
            f"that stand for {', '.join(wanted)} with --text. Or add it, or give "
            f"--text {','.join(name for name in wanted if name not in absent)} to read it as empty."
        )
    texts = same if same and not named else columns.text_columns(table, named, label)
    if len(texts) != len(wanted):
        raise InputError(
            f"{task.name} has the text columns {', '.join(wanted)}, but in "
            f"{table.source} found {', '.join(texts)}. Name {len(wanted)} with --text."
        )
    return texts


def _joining_order(names: Texts, rows: list[Texts]) -> tuple[str, ...]:
    """Put the shortest columns first, so that a long one does not push them past the cut."""
    if len(names) < 3:
        return ()
    longest = {name: max(len(row[n]) for row in rows) for n, name in enumerate(names)}
    return tuple(sorted(names, key=longest.__getitem__))


def _complete_rows(
    table: Table, texts: Texts, label: str, named: tuple[str, ...], hints: Hints
) -> tuple[list[Texts], LabelColumn, np.ndarray]:
    """Give the rows that have a text and a label, those labels, and their lines."""
    several, names = hints.kind == "multilabel", _names_of_cells(named)
    cells = (
        label_lines(table.columns[label], names) if several else _label_cells(table, label, names)
    )
    rows = table.texts(texts)
    has_label = several or np.fromiter(map(bool, cells), bool)  # of several, none is an answer too
    complete = np.fromiter(map(hints.has_text, rows), bool) & has_label
    if not complete.any():
        raise InputError(
            f"No row of {table.source} has both a text ({', '.join(texts)}) and a label ({label})."
        )
    if not complete.all():
        skipped = table.place(np.flatnonzero(~complete).tolist())
        log.warning(f"Skipped {skipped} of {table.source}: a text or the label is missing.")
    if _is_total(rows, cells):
        complete[-1] = False
        log.warning(f"Skipped {table.place([len(rows) - 1])} of {table.source}: it is a total.")
    kept = np.flatnonzero(complete)
    if not complete.all():
        rows, cells = [rows[row] for row in kept], [cells[row] for row in kept]
    column = LabelColumn(label, table.source, cells, lambda row: table.place([int(kept[row])]))
    return rows, column, table.numbers()[kept]


def _is_total(rows: list[Texts], cells: list[str]) -> bool:
    """Say whether the last row sums up a spreadsheet."""
    is_named = rows[-1][0].casefold().rstrip(":") in _TOTALS
    is_number = number_in(cells[-1].replace(",", ".")) is not None
    return is_named and is_number and len(rows) > 2 and cells.count(cells[-1]) == 1


def _names_of_cells(named: tuple[str, ...]) -> dict[str, str]:
    """Give the label that a cell stands for, where that is not the cell itself."""
    names = dict.fromkeys(_FAILED_FORMULAS, "")
    if named:
        names |= {_WITHHELD: ""} | {str(number): name for number, name in enumerate(named)}
    return names


def _label_cells(table: Table, label: str, names: dict[str, str]) -> list[str]:
    """Give each row's label as text, which is empty where it has none."""
    cells = []
    for row, cell in enumerate(table.columns[label]):
        if isinstance(cell, list | dict | np.ndarray):
            if isinstance(cell, dict) or len(cell) > 1:
                raise InputError(
                    f"{table.source}, {table.place([row])}, column {label!r}: {cell!r} holds "
                    "several labels. Give each row one, or train with --kind multilabel."
                )
            cell = next(iter(cell), None)
        cells.append(text_of(cell))
    if all(class_key(cell) == _WITHHELD for cell in set(cells)):
        raise InputError(
            f"Every label in {table.source} is -1: they are withheld, as in GLUE's test sets. "
            "Such rows serve for predict alone."
        )
    return [names.get(cell, cell) for cell in cells]


def _labelled(task: Task, cells: list[Texts], column: LabelColumn, lines: np.ndarray) -> Rows:
    labels, unseen = task.kind.encode(column)
    return Rows(list(map(task.texts_of, cells)), labels, task.kind, unseen, lines)
