"""The command `predict`."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from tacl_peft.config.resolve import checked
from tacl_peft.config.schema import TaskConfig
from tacl_peft.console import RowCount, log, muted, status
from tacl_peft.data.loading import Origin
from tacl_peft.data.reading.files import read_stream
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.data.reading.table import CHUNK_ROWS, Table, is_table, table_of
from tacl_peft.data.spec import hints_of, spec_of
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError
from tacl_peft.model.loaded import AnswerOptions, predict_table
from tacl_peft.model.opening import SavedModel
from tacl_peft.outputs import SIMILAR_ROWS, Prediction
from tacl_peft.views.rows import PredictionWriter
from tacl_peft.views.table_files import CsvWriter, JsonLinesWriter, TableWriter, new_table_file

STDIN = "-"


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


@dataclass(frozen=True)
class OpenRows:
    chunks: Iterator[Table]
    text_columns: tuple[str, ...]  # those that the user or the catalogue names
    paths: Sequence[Path] = ()  # that are read
    again: Callable[[], Iterator[Table]] | None = None  # reads the chunks anew
    is_piped: bool = False

    def count(self, first: Table) -> int | None:
        """Count all the rows, given the first chunk. Reading is quick beside predicting."""
        if self.again and len(first) >= CHUNK_ROWS:
            with muted():  # or the readers would say everything twice
                return sum(map(len, self.again()))
        return None if self.is_piped else len(first)


def open_rows(data: Any, hints: Mapping[str, Any], lines: bool, task: Task) -> OpenRows:
    """Open texts to label: stdin, a file, a task or a Python container."""
    reading = hints_of(checked(TaskConfig, {"task": STDIN, **hints}))
    if isinstance(data, str) and data == STDIN:
        if sys.stdin.isatty() and not lines:
            raise InputError("Give predict a file, or pipe rows into it. To type texts: --lines")
        reading = replace(reading, lines=lines, keeps_blanks=True, expected=task.text_columns)
        return OpenRows(
            read_stream(sys.stdin.buffer, "stdin", "", reading), reading.text, is_piped=True
        )
    is_split = isinstance(data, Mapping) and all(map(is_table, data.values()))
    if not (isinstance(data, str | os.PathLike) or is_split):
        return OpenRows(iter([table_of(data, task.text_columns)]), reading.text)
    spec, objects = spec_of(data, hints)
    if spec.limit:
        raise InputError(f"predict answers for every row, in order. Leave out @{spec.limit}.")
    reading = replace(spec.hints, lines=lines, keeps_blanks=True)
    origin = Origin(replace(spec, hints=reading), objects, like=task)
    if any(path.is_fifo() for path in spec.paths()):
        return OpenRows(origin.chunks(), origin.hints.text, spec.paths(), is_piped=True)
    return OpenRows(origin.chunks(), origin.hints.text, spec.paths(), origin.chunks)
