"""Turn a table into a task and its labelled rows, for training or for testing."""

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
    merge_flag_columns,
    refuse_spaced_tags,
    with_decimal_points,
)
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.data.reading.tools import from_annotations, with_plain_labels
from tacl_peft.data.spellings import LabelColumn, class_key, number_in
from tacl_peft.data.task import Rows, Task, Texts
from tacl_peft.errors import InputError, NeedsHintError, some_of

_WITHHELD = "-1"  # the label that public data sets give their hidden test rows
_TOTALS = ("total", "grand total", "sum")
_FAILED_FORMULAS = frozenset({"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!"})


def read_task(name: str, table: Table, hints: Hints) -> tuple[Task, Rows]:
    """Infer the task from a training table, and return it with the labelled rows."""
    table, label, hints = _with_label_column(*from_annotations(table, hints))
    texts = columns.text_columns(table, hints.text, label)
    if label in texts:
        raise InputError(f"The column {label!r} of {table.source} cannot be both text and label.")
    if not hints.kind and holds_lists(table.columns[label]):
        hints = replace(hints, kind="multilabel")
    classes = () if hints.kind == "regression" else tuple(table.classes.get(label, hints.classes))
    rows, column, lines = _complete_rows(table, texts, label, classes, hints)
    kind: Kind
    if hints.kind == "multilabel":
        kind = _multilabel_kind(column, classes)
    elif hints.kind == "classification" or classes:
        kind = Classification(classes or classes_in(column))
    else:
        column = replace(
            column, cells=with_decimal_points(column.cells, hints.kind == "regression")
        )
        kind = Regression() if hints.kind else infer_kind(column)
        refuse_spaced_tags(column)
    metric = choose_metric(name, hints.metric, kind.metrics())
    task = Task(name, kind, metric, texts, label, _join_order(texts, rows))
    labelled = _encode_rows(task, rows, column, lines)
    if is_constant(labelled.labels):
        only_label = column.cells[0].replace("\n", "; ")
        raise NeedsHintError(
            f"{table.source} has one class only: every {label!r} is {only_label!r}. "
            "Add rows with other labels, or name another column with --label."
        )
    return task, labelled


def _with_label_column(table: Table, hints: Hints) -> tuple[Table, str, Hints]:
    """Find the label column, and give it plain labels or lists of them."""
    table, hints = merge_flag_columns(table, hints)
    label = columns.label_column(table, hints)
    table, hints = with_plain_labels(table, label, hints)
    return table, label, hints


def _multilabel_kind(column: LabelColumn, declared: tuple[str, ...]) -> Multilabel:
    _, single_labels = column.one_by_one()
    if not any("\n" in cell for cell in column.cells):  # otherwise they are already split
        refuse_spaced_tags(single_labels)
    occurring, known = classes_in(single_labels), set(map(class_key, declared))
    kind = Multilabel((*declared, *(name for name in occurring if class_key(name) not in known)))
    if len(occurring) < 2:
        raise NeedsHintError(
            f"Several labels a row need at least two that occur, and {column.name!r} of "
            f"{column.source} has {some_of(list(map(repr, occurring))) or 'none'}. "
            "For one that a row has or lacks, write yes or no, and give --kind classification."
        )
    keys = set(map(class_key, occurring))
    if absent := [repr(name) for name in declared if class_key(name) not in keys]:
        log.warning(
            f"In {column.source}, the label {some_of(absent)} never occurs, so it is not learnt."
        )
    return kind


def read_test(task: Task, table: Table, hints: Hints) -> Rows:
    """Read test rows, and warn of labels that training never saw."""
    rows = read_like(task, table, hints)
    _check_unseen(task, rows, table.source)
    return rows


def read_like(task: Task, table: Table, hints: Hints) -> Rows:
    """Read more rows of a task, and encode their labels with its classes."""
    if not hints.label and _has_label(table, task):
        hints = replace(hints, label=task.label_column)
    table, label, hints = _with_label_column(table, replace(hints, kind=task.kind.name))
    texts = texts_for(task, table, hints.text, label)
    classes = task.kind.classes
    declared = tuple(table.classes.get(label, hints.classes)) if classes else ()
    rows, column, lines = _complete_rows(table, texts, label, declared, hints)
    if None not in map(number_in, classes) and not task.kind.several:
        column = replace(column, cells=with_decimal_points(column.cells, not classes))
    return _encode_rows(task, rows, column, lines)


def _has_label(table: Table, task: Task) -> bool:
    """Say whether a table has the task's label column, or all of its 0/1 label columns."""
    if columns.find(table, [task.label_column]):
        return True
    return task.kind.several and bool(columns.find(table, task.label_column.split(",")))


def _check_unseen(task: Task, rows: Rows, source: str) -> None:
    """Warn about test labels that training never saw. Raise if there are no others."""
    other, in_scope = task.other_among(rows.unseen), len(task.in_scope(rows))
    if not (unseen := [name for index, name in enumerate(rows.unseen) if index != other]):
        return
    names, known = ", ".join(map(repr, unseen[:10])), task.kind.counts(rows.labels).sum()
    if not known:
        raise InputError(
            f"{source} has the labels {names}, and none of those of {task.name}: "
            f"{', '.join(task.kind.classes[:10])}. Use the same labels in both."
        )
    consequence = f"Their {in_scope - known} rows count as wrong"
    if task.kind.several:
        consequence = "They count as missed"
    elif not task.other:
        consequence += ". If one stands for rows that are out of scope, name it with --other"
    log.warning(f"{source} has labels that training never saw: {names}. {consequence}.")


def texts_for(task: Task, table: Table, named: tuple[str, ...], label: str | None) -> Texts:
    """Match the task's text columns to those of another table. `named` comes from --text."""
    wanted, matches = task.text_columns, columns.find(table, task.text_columns)
    keys = set(map(str.casefold, named))
    if keys and keys < set(map(str.casefold, wanted)):
        # The user named a subset. The others become "", which `Table.texts` reads as empty.
        return tuple(columns.require(table, n) if n.casefold() in keys else "" for n in wanted)
    absent = [name for name in wanted if not columns.find(table, [name])]
    if not named and absent and len(absent) < len(wanted):
        raise NeedsHintError(
            f"{table.source} lacks {', '.join(absent)}, which the model reads. Name the columns "
            f"that stand for {', '.join(wanted)} with --text. Or add it, or give "
            f"--text {','.join(name for name in wanted if name not in absent)} to read it as empty."
        )
    texts = matches if matches and not named else columns.text_columns(table, named, label)
    if len(texts) != len(wanted):
        raise InputError(
            f"{task.name} has the text columns {', '.join(wanted)}, but in "
            f"{table.source} found {', '.join(texts)}. Name {len(wanted)} with --text."
        )
    return texts


def _join_order(names: Texts, rows: list[Texts]) -> tuple[str, ...]:
    """Order three or more text columns shortest first, so truncation cuts only the long ones."""
    if len(names) < 3:
        return ()
    longest = {name: max(len(row[n]) for row in rows) for n, name in enumerate(names)}
    return tuple(sorted(names, key=longest.__getitem__))


def _complete_rows(
    table: Table, texts: Texts, label: str, classes: tuple[str, ...], hints: Hints
) -> tuple[list[Texts], LabelColumn, np.ndarray]:
    """Keep the rows that have a text and a label. Return their texts, labels and line numbers."""
    several, names = hints.kind == "multilabel", _cell_to_label(classes)
    cells = (
        label_lines(table.columns[label], names) if several else _label_cells(table, label, names)
    )
    rows = table.texts(texts)
    has_label = several or np.fromiter(map(bool, cells), bool)  # a multilabel row may have none
    complete = np.fromiter(map(hints.has_text, rows), bool) & has_label
    if not complete.any():
        raise InputError(
            f"No row of {table.source} has both a text ({', '.join(texts)}) and a label ({label})."
        )
    if not complete.all():
        skipped = table.place(np.flatnonzero(~complete).tolist())
        log.warning(f"Skipped {skipped} of {table.source}: a text or the label is missing.")
    if _ends_in_total(rows, cells):
        complete[-1] = False
        log.warning(f"Skipped {table.place([len(rows) - 1])} of {table.source}: it is a total.")
    kept = np.flatnonzero(complete)
    if not complete.all():
        rows, cells = [rows[row] for row in kept], [cells[row] for row in kept]
    column = LabelColumn(label, table.source, cells, lambda row: table.place([int(kept[row])]))
    return rows, column, table.numbers()[kept]


def _ends_in_total(rows: list[Texts], cells: list[str]) -> bool:
    """Say whether the last row is the "Total" row of a spreadsheet."""
    is_named = rows[-1][0].casefold().rstrip(":") in _TOTALS
    is_number = number_in(cells[-1].replace(",", ".")) is not None
    return is_named and is_number and len(rows) > 2 and cells.count(cells[-1]) == 1


def _cell_to_label(classes: tuple[str, ...]) -> dict[str, str]:
    """Map class ids to the names in `classes`, and cells that mean "no label" to ""."""
    names = dict.fromkeys(_FAILED_FORMULAS, "")
    if classes:
        names |= {_WITHHELD: ""} | {str(number): name for number, name in enumerate(classes)}
    return names


def _label_cells(table: Table, label: str, names: dict[str, str]) -> list[str]:
    """Return each row's single label as text, or "" if it has none."""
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


def _encode_rows(task: Task, cells: list[Texts], column: LabelColumn, lines: np.ndarray) -> Rows:
    labels, unseen = task.kind.encode(column)
    return Rows(list(map(task.texts_of, cells)), labels, task.kind, unseen, lines)
