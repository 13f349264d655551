"""The rows that `review` lists, as a table for a terminal, as CSV or as JSON Lines."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import fields

from tacl_peft.outputs import Reviewed
from tacl_peft.views.tables import aligned, csv_cell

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


def as_csv(rows: Sequence[Reviewed]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(own.name for own in fields(Reviewed))
    for row in rows:
        cells = row.line, _cell(row.text, "\n"), _cell(row.label), _cell(row.suggested), row.score
        writer.writerow(map(csv_cell, cells))
    return text.getvalue()


def _cell(value: str | float | tuple[str, ...] | None, between: str = "; ") -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return between.join(value) if isinstance(value, tuple) else value or ""
