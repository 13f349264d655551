"""The rows that `review` lists, as a table for a terminal, as JSON Lines, or in a file."""

import json
from collections.abc import Sequence

from tacl_peft.data.task import Task
from tacl_peft.outputs import Reviewed
from tacl_peft.views.table_files import TableWriter
from tacl_peft.views.tables import aligned, labels_cell

_SHOWN_CHARACTERS = 80


def as_table(rows: Sequence[Reviewed]) -> str:
    if not rows:
        return "The model doubts no label."
    table = [["Line", "Label", "Suggested", "Score", "Text"]]
    for row in rows:
        text, score = _cell(row.text, " | "), "" if row.score is None else f"{row.score:.2f}"
        shown = text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."
        table.append([str(row.line), _cell(row.label), _cell(row.suggested), score, shown])
    return aligned(table)


def as_json_lines(rows: Sequence[Reviewed]) -> str:
    return "".join(json.dumps(vars(row)) + "\n" for row in rows)


def write_reviewed(writer: TableWriter, rows: Sequence[Reviewed], task: Task) -> None:
    """Write the rows as a task's file has them, with a column for each half of a pair."""
    texts = ["text", "text_pair"] if task.is_pair else ["text"]
    columns = ["line", *texts, "label", "suggested", "score"]
    records = []
    for row in rows:
        labels = [
            labels_cell(label, task.kind.classes)
            if isinstance(label, tuple) and not writer.has_lists
            else label
            for label in (row.label, row.suggested)
        ]
        halves = row.text if task.is_pair else [row.text]
        records.append(dict(zip(columns, [row.line, *halves, *labels, row.score], strict=True)))
    writer.begin(columns)
    writer.write(records)


def _cell(value: str | float | tuple[str, ...] | None, between: str = "; ") -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return between.join(value) if isinstance(value, tuple) else value or ""
