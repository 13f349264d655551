"""Predictions and reviewed rows, laid out for a terminal or a file."""

import json
from collections.abc import Sequence

from tacl_peft.data.reading.table import is_missing
from tacl_peft.data.task import Task
from tacl_peft.outputs import Prediction, Reviewed
from tacl_peft.views.table_files import JsonLinesWriter, TableWriter
from tacl_peft.views.tables import aligned, labels_cell

_SHOWN_CHARACTERS = 80


class PredictionWriter:
    """Lays predictions out for a format: nested in JSON, and one value a column in the others."""

    def __init__(self, writer: TableWriter, top_k: int, several: Sequence[str]) -> None:
        """`several` are the classes, if a row may have several."""
        self._writer, self._top_k, self._several = writer, top_k, several
        self._as_json = isinstance(writer, JsonLinesWriter)

    def write(self, predictions: Sequence[Prediction]) -> None:
        self._writer.write(list(map(self._record, predictions)))

    def _record(self, prediction: Prediction) -> dict[str, object]:
        """Put the answer after the input, whose own `label` or `score` gets `input_` before it."""
        answer, record = self._answer(prediction), {}
        for column, cell in prediction.row.items():
            name = column
            while name in answer or (name != column and name in prediction.row):
                name = f"input_{name}"
            record[name] = None if is_missing(cell) else cell  # NaN is not JSON
        return record | answer

    def _answer(self, prediction: Prediction) -> dict[str, object]:
        answer: dict[str, object] = {"label": prediction.label, "score": prediction.score}
        if self._several and self._as_json:
            answer = {"labels": prediction.labels, "scores": prediction.scores}
        elif self._several:
            labels, has_lists = prediction.labels or (), self._writer.has_lists
            answer = {"labels": labels if has_lists else labels_cell(labels, self._several)}
            answer |= {
                f"score:{name}": (prediction.scores or {}).get(name) for name in self._several
            }
        if self._top_k and self._as_json:
            return answer | {"top": [{"label": a, "score": b} for a, b in prediction.top]}
        for rank, (label, score) in enumerate(prediction.top or [(None, None)] * self._top_k, 1):
            answer |= {f"label_{rank}": label, f"score_{rank}": score}
        return answer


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
