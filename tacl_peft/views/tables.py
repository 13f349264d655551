"""Tables for a terminal, Markdown or CSV, and the table of scores by class."""

import html
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tacl_peft.console import one_line
from tacl_peft.data.metrics import widened
from tacl_peft.data.reading.formulas import escape_formula
from tacl_peft.data.reading.label_kind import SEPARATORS
from tacl_peft.outputs import ClassScore


def aligned(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def plain(text: object) -> str:
    """Give Markdown that shows just this text. Inside a word, an underscore is no markup."""
    escaped = html.escape(one_line(str(text)), quote=False).replace(" &gt; ", " > ")  # as in paths
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", escaped)


def markdown(rows: Sequence[Sequence[object]], cell: Callable[[object], str] = plain) -> str:
    header, *body = (list(map(cell, row)) for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def cell_text(value: object) -> str:
    """Write a value as the text of one cell."""
    if isinstance(value, list | tuple | dict):
        value = json.dumps(value, default=str, ensure_ascii=False)
    text = "" if value is None else str(value)
    return text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")


def csv_cell(value: object) -> str:
    """Write a value as text. An apostrophe keeps a spreadsheet from running it as a formula."""
    return escape_formula(cell_text(value).replace("\0", ""))


def labels_cell(labels: Sequence[str], classes: Iterable[str]) -> str:
    """Write several labels as `bug; billing`, or as a JSON list if a class has such marks."""
    is_ambiguous = any(
        SEPARATORS.search(name) or re.search(r"^[\[{]|\S#", name) for name in classes
    )
    return cell_text(labels) if is_ambiguous else "; ".join(labels)


@dataclass(frozen=True)
class MixUp:
    label: str
    predicted: str
    rows: int


def break_down(
    names: Sequence[str], labels: np.ndarray, predictions: np.ndarray
) -> tuple[list[ClassScore], list[list[int]]]:
    """Give each class's scores, and the confusion matrix. With no `names`, both are empty.

    With several labels a row there is no matrix.
    """
    if not names:
        return [], []
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    numbers, predictions = np.arange(len(names)), widened(predictions, labels)
    columns = precision_recall_fscore_support(labels, predictions, labels=numbers, zero_division=0)
    scores = [
        ClassScore(name, float(precision), float(recall), float(f1), int(rows))
        for name, precision, recall, f1, rows in zip(names, *columns, strict=True)
    ]
    if labels.ndim > 1:
        return scores, []
    return scores, confusion_matrix(labels, predictions, labels=numbers).tolist()


def mix_ups(classes: Sequence[ClassScore], confusion: Sequence[Sequence[int]]) -> list[MixUp]:
    """List the confusions, the commonest first. With many classes they beat the matrix."""
    pairs = [
        MixUp(classes[true].label, classes[predicted].label, rows)
        for true, line in enumerate(confusion)
        for predicted, rows in enumerate(line)
        if rows and true != predicted
    ]
    return sorted(pairs, key=lambda pair: -pair.rows)
