"""The command `predict`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from tacl_peft.commands.text_input import open_rows
from tacl_peft.console import RowCount, log, status
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.model.loaded import AnswerOptions, predict_table
from tacl_peft.model.opening import SavedModel
from tacl_peft.outputs import SIMILAR_ROWS, Prediction
from tacl_peft.views.rows import PredictionWriter
from tacl_peft.views.table_files import CsvWriter, JsonLinesWriter, TableWriter, new_table_file


def predict_rows(
    model: SavedModel,
    data: Any,
    output: Path | TextIO | None,
    as_json: bool,
    hints: Mapping[str, Any],
    lines: bool,
    answers: AnswerOptions,
    device: str,
    force: bool,
    explain: bool,
) -> Iterator[Prediction]:
    """Predict a chunk of rows at a time. An output file appears only once it is whole."""
    task, answers = model.task, answers.with_default(model.min_score)
    answers.check(task)
    rows = open_rows(data, hints, lines, task)
    first = next(rows.chunks)
    columns = texts_for(task, first, rows.text_columns, task.label_column)
    with ExitStack() as held:
        table: TableWriter | None = None
        if isinstance(output, Path):
            inputs = [*rows.paths, *model.files]
            table = held.enter_context(new_table_file(output, inputs, force))
        elif output:
            table = JsonLinesWriter(output) if as_json else CsvWriter(output)
        if table:
            table.repeats = first.repeats
        names = ", ".join(map(repr, filter(None, columns)))
        log.info(f"Reading the text from {names} of {first.origin()}.")
        explainer = None
        if explain:
            from tacl_peft.commands.explain import Explainer  # and so torch

            explainer = Explainer(model, device)
        classifier, cut = explainer.predictor if explainer else model.load(device), 0
        top_k = min(answers.top_k or 0, len(task.kind.classes))
        several = task.kind.classes if task.kind.several else ()
        writer = PredictionWriter(table, top_k, several, SIMILAR_ROWS * explain) if table else None
        if status().is_shown and not (rows.is_piped and sys.stdin.isatty()):
            status().rows = RowCount(rows.count(first))
        for chunk in chain([first], rows.chunks):
            texts = list(map(task.texts_of, chunk.texts(columns)))
            logits, similar = (
                explainer.answer(texts) if explainer else (classifier.logits(texts), [])
            )
            predictions = predict_table(task, chunk, texts, logits, answers)
            for row in (row for row in range(len(similar)) if any(texts[row])):
                predictions[row] = replace(predictions[row], similar=similar[row])
            cut += classifier.count_cut(texts)
            if writer:
                writer.write(predictions)
            yield from predictions
    warn_of_cut_rows(cut)


def warn_of_cut_rows(count: int) -> None:
    if count:
        rows = "1 row is" if count == 1 else f"{count:,} rows are"
        log.warning(f"{rows} longer than the model can read, and cut: only the start counts.")
