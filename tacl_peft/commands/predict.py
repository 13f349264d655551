"""The command `predict`."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from tacl_peft.config import TaskConfig
from tacl_peft.console import log, progress
from tacl_peft.data.loading import Origin
from tacl_peft.data.reading.files import read_stream
from tacl_peft.data.reading.in_memory import is_table, table_of
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.data.reading.table import Table
from tacl_peft.data.spec import hints_of, spec_of
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError
from tacl_peft.files import written_whole
from tacl_peft.inference.answers import Answers, predict_table
from tacl_peft.inference.model import open_classifier, own_min_score, task_of
from tacl_peft.inference.writing import PredictionWriter, check_output
from tacl_peft.outputs import Prediction
from tacl_peft.settings import checked

STDIN = "-"


def predict_rows(
    model: Path,
    name: str | None,
    data: Any,
    output: Path | TextIO | None,
    as_json: bool,
    hints: Mapping[str, Any],
    lines: bool,
    answers: Answers,
    device: str,
    base: str | None,
) -> Iterator[Prediction]:
    """Predict a chunk of rows at a time. An output file appears only once it is whole."""
    task, answers = task_of(model, name), answers.with_default(own_min_score(model))
    answers.check(task)
    if isinstance(output, Path):
        check_output(output, data)
    chunks, named = open_rows(data, hints, lines, task)
    first = next(chunks)
    columns = texts_for(task, first, named, task.label_column)
    log.info(f"Reading the text from {', '.join(map(repr, columns))} of {first.origin()}.")
    classifier = open_classifier(model, task, device, base)
    with ExitStack() as held:
        if isinstance(output, Path):
            as_json, path = output.suffix.lower() == ".jsonl", output
            temporary = held.enter_context(written_whole(path))
            output = held.enter_context(temporary.open("w", encoding="utf-8", newline=""))
        top_k = min(answers.top_k or 0, len(task.kind.classes))
        several = task.kind.classes if task.kind.several else ()
        writer = PredictionWriter(output, as_json, top_k, several) if output else None
        for chunk in progress(chain([first], chunks), "Predicting", "chunk"):
            predictions = predict_table(classifier, chunk, columns, answers)
            if writer:
                writer.write(predictions)
            yield from predictions


def open_rows(
    data: Any, hints: Mapping[str, Any], lines: bool, task: Task
) -> tuple[Iterator[Table], tuple[str, ...]]:
    """Open the rows, and give the text columns that the user or the catalogue names."""
    own = hints_of(checked(TaskConfig, {"task": STDIN, **hints}))
    if isinstance(data, str) and data == STDIN:
        if sys.stdin.isatty() and not lines:
            raise InputError("Give predict a file, or pipe rows into it. To type texts: --lines")
        own = replace(own, lines=lines, keeps_blanks=True, expected=task.text_columns)
        return read_stream(sys.stdin.buffer, "stdin", "", own), own.text
    is_split = isinstance(data, Mapping) and all(map(is_table, data.values()))
    if not (isinstance(data, str | os.PathLike) or is_split):
        return iter([table_of(data, task.text_columns)]), own.text
    spec, objects = spec_of(data, hints)
    if spec.limit:
        raise InputError(f"predict answers for every row, in order. Leave out @{spec.limit}.")
    own = replace(spec.hints, lines=lines, keeps_blanks=True)
    origin = Origin(replace(spec, hints=own), objects, like=task)
    return origin.chunks(), origin.hints.text
