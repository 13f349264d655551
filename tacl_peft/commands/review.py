"""The command `review`."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tacl_peft.commands.predict import OpenRows, open_rows
from tacl_peft.commands.setup.stored_target import StoredTarget, read_again
from tacl_peft.commands.setup.wiring import tuner_settings
from tacl_peft.console import log, status
from tacl_peft.data.label_names import label_texts, read_descriptions
from tacl_peft.data.leaks import has_hash, row_hash
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.data.reading.table import joined
from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows
from tacl_peft.engine.hardware import choose_device
from tacl_peft.engine.heads.forward import logits_of
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.torch_state import fresh_torch
from tacl_peft.errors import InputError
from tacl_peft.evaluation.doubts import confidence, most_doubted, most_informative, unseen_logits
from tacl_peft.exporting.classifiers import Unmerged
from tacl_peft.exporting.run_model import RunModel
from tacl_peft.outputs import Reviewed
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.result import Result
from tacl_peft.training.tuner import Tuner
from tacl_peft.views.reviewing import write_reviewed
from tacl_peft.views.table_files import new_table_file

_MOST_UNLABELLED = 50_000


@fresh_torch()
def review_run(
    path: Path,
    count: int,
    unlabelled: Any,
    target: Any,
    test: Any,
    output: Path | None,
    hints: Mapping[str, Any],
    lines: bool,
    device: str,
    base: str | None,
    force: bool,
) -> list[Reviewed]:
    run = RunFolder(path)
    result = run.target_result("review")
    if count < 1:
        raise InputError(f"-n needs a number above 0, found {count}.")
    # A curriculum that has seen the labels could not doubt them.
    has_seen = unlabelled is None and any(result.target in own.tasks for own in result.stages)
    model, place = RunModel(path, "direct" if has_seen else None, None, base), choose_device(device)
    if unlabelled is None:
        stored = read_again(run, target, test)
        paths, choose = stored.paths, partial(_doubted, model, result, stored)
    else:
        opened = open_rows(unlabelled, hints, lines, model.task)
        paths, choose = list(opened.paths), partial(_to_label, model, _new_rows(model, opened))
    with new_table_file(output, paths + run.files(), force) if output else nullcontext() as writer:
        found = choose(count, place)
        if writer:
            write_reviewed(writer, found, model.task)
    return found


def _doubted(
    model: RunModel, result: Result, stored: StoredTarget, count: int, device: torch.device
) -> list[Reviewed]:
    """List the rows that are most likely mislabelled, by models that trained without them."""
    config = model.run.config()
    tuning = tuner_settings(config, False, label_texts(stored.task, _descriptions(model)))
    engine = Engine(model.load_training_base(), replace(model.recipe, head="fitted"), device)
    rows = draw(stored.rows, None, config.seed)  # a head is fitted to the first rows
    tuner = Tuner(tuning, engine, stored.task, rows)
    if not tuner.halves:
        raise InputError(f"{result.target} has too few rows of each class to hold any out.")
    status().phase = "Training without each quarter of the rows"
    held, logits = unseen_logits(tuner, model.node(), result.rates[model.pick or "direct"])
    if len(held) < len(rows):
        log.info(
            f"{len(rows) - len(held)} rows are not reviewed: their classes are too small to split."
        )
    doubted = most_doubted(rows.kind, logits, rows.labels[held])[:count]
    listed = rows.take(held[doubted])
    return _reviewed(model, listed, logits[doubted], list(rows.kind.decode(listed.labels)))


def _descriptions(model: RunModel) -> dict[str, str] | None:
    """Give the run's descriptions. An older one kept only their file's name."""
    describe = model.run.config().describe
    if isinstance(describe, Path) and not describe.expanduser().exists():
        describe = None
    return model.run.identity().descriptions or read_descriptions(model.task, describe)


def _to_label(model: RunModel, rows: Rows, count: int, device: torch.device) -> list[Reviewed]:
    """List the texts whose labels would teach the run's model most."""
    own = Unmerged(model, device)
    status().phase = "Reading the texts"
    (vectors,) = own.engine.features([own.weights], own.engine.base.tokenize(rows.texts))
    logits = logits_of(own.engine.base.head, own.weights, vectors)
    chosen = most_informative(model.task.kind, logits, vectors.numpy(), count)
    return _reviewed(model, rows.take(chosen), logits[chosen], [None] * len(chosen))


def _new_rows(model: RunModel, opened: OpenRows) -> Rows:
    """Read the texts, less those that are empty, repeated, or labelled in the run."""
    task, tested = model.task, model.tested
    table = joined(opened.chunks)
    columns = texts_for(task, table, opened.text_columns, task.label_column)
    texts = list(map(task.texts_of, table.texts(columns)))
    rows = replace(Rows.unlabelled(texts), lines=table.numbers())
    is_known = has_hash(texts, {*(tested.pool or ()), *map(row_hash, tested.texts)})
    if not (new := [n for n in np.unique(rows.duplicates) if any(texts[n]) and not is_known[n]]):
        raise InputError(
            f"{table.source} has no text that {model.run.path} has not had a label for."
        )
    if len(new) > _MOST_UNLABELLED:
        log.info(f"Choosing among a draw of {_MOST_UNLABELLED:,} of the {len(new):,} texts.")
    return draw(rows.take(new), _MOST_UNLABELLED, seed=0)


def _reviewed(model: RunModel, rows: Rows, logits: np.ndarray, labels: list[Any]) -> list[Reviewed]:
    kind, texts = model.task.kind, [own if len(own) > 1 else own[0] for own in rows.texts]
    suggested, lines = kind.decode(kind.decide(logits)), np.asarray(rows.lines).tolist()
    return list(map(Reviewed, lines, texts, labels, suggested, confidence(kind, logits)))
