"""The commands `inspect` and `tasks --check`: tasks as a run would read them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tacl_peft.config.schema import Config, TaskConfig
from tacl_peft.console import log, progress
from tacl_peft.data.catalogue.public_tasks import Listing, listing
from tacl_peft.data.leaks import row_key
from tacl_peft.data.loading import Objects, Origin
from tacl_peft.data.metrics import differ
from tacl_peft.data.reading.labelled import read_task, read_test
from tacl_peft.data.spec import PUBLIC, Parser
from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows, Task, Texts
from tacl_peft.engine.text_fit import check_language, measure_lengths
from tacl_peft.errors import InputError, first_line
from tacl_peft.experiment.request import effort_for
from tacl_peft.outputs import Inspection, Row

_MOST_TOKENIZED, _CHECKED_ROWS = 20_000, 200


def read_rows(config: Config, objects: Objects) -> list[Row]:
    task, rows, _ = _read(config, objects)
    return list(map(Row, rows.texts, task.kind.decode(rows.labels)))


def inspect_task(load: Callable[..., Config], objects: Objects, names_model: bool) -> Inspection:
    """Describe a task. `load` gives the config, under any further settings."""
    # The rows are let go before the tokenizer loads, which takes as much memory as a million.
    inspection, sample = _counted(config := load(), objects)
    tokenizer = _tokenizer(inspection.model, names_model)
    if tokenizer is None:
        return inspection
    config = load(effort_for=effort_for)  # the effort decides how long a text may be
    lengths = measure_lengths(tokenizer, sample)
    length = min(config.most_tokens(), tokenizer.model_max_length)
    if config.max_length == "auto":
        length = min(length, lengths.needed())
    return replace(
        inspection,
        max_length=length,
        cut=replace(lengths, rows=inspection.rows).over(length),
        fits_language=check_language(tokenizer, sample, inspection.model),
    )


def _read(config: Config, objects: Objects) -> tuple[Task, Rows, dict[str, Any]]:
    """Read the task and its rows, and say how their table was read."""
    assert config.target is not None
    spec = Parser(config.local).parse_one(config.target)
    origin = Origin(spec, objects)
    task, rows = read_task(spec.name, origin.train(), origin.hints)
    table = origin.train()
    how = {
        "skipped": len(table) - len(rows),
        "encoding": table.encoding,
        "separator": table.separator,
    }
    return task, draw(rows, spec.limit, config.seed) if spec.limit else rows, how


def _counted(config: Config, objects: Objects) -> tuple[Inspection, list[Texts]]:
    task, rows, how = _read(config, objects)
    keys = np.fromiter((hash(row_key(texts)) for texts in rows.texts), np.int64)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    chosen = np.random.default_rng(0).permutation(len(rows))[:_MOST_TOKENIZED]
    inspection = Inspection(
        task=task.name,
        rows=len(rows),
        kind=task.kind.name,
        metric=task.metric,
        text_columns=list(task.text_columns),
        label_column=task.label_column,
        labels=dict(zip(task.kind.classes, task.kind.counts(rows.labels).tolist(), strict=True)),
        duplicates=len(rows) - len(firsts),
        conflicts=int(differ(rows.labels, rows.labels[firsts[groups]]).sum()),
        model=config.models()[0],
        max_length=config.most_tokens(),
        cut=None,
        sampled=len(chosen) < len(rows),
        fits_language=None,
        **how,
    )
    return inspection, rows.take(chosen).texts


def _tokenizer(model: str, is_named: bool) -> Any:
    from transformers import AutoTokenizer

    folder = Path(model).expanduser()
    try:
        return AutoTokenizer.from_pretrained(
            str(folder) if folder.is_dir() else model, trust_remote_code=False
        )
    except Exception as error:  # the Hub client and each file format raise their own kinds
        message = f"Cannot load the tokenizer of {model!r}: {first_line(error)}"
        if is_named:
            raise InputError(
                f"{message}\nCheck the name and your connection to the Hub."
            ) from error
        log.warning(f"{message}\nSo the lengths and the language were not checked.")
        return None


def checked_listing() -> list[Listing]:
    return list(map(_checked, progress(listing(), "Checking", "task")))


def _checked(line: Listing) -> Listing:
    """Read some rows of each split, from where a run would take them."""
    try:
        spec = Parser().parse_one(TaskConfig(task=PUBLIC + line.name))
        origin = Origin(spec, {})
        task, _ = read_task(spec.name, origin.train().sample(_CHECKED_ROWS), origin.hints)
        if validation := origin.validation():
            read_test(task, validation.sample(_CHECKED_ROWS), origin.hints)
    except InputError as error:
        return replace(line, fault=first_line(error))
    return replace(line, loaded_from="a local copy" if spec.copy else line.repository)
