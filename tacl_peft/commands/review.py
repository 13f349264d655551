"""The command `review`: labels that may be wrong, and texts to label next."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.special import logit, softmax
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from tacl_peft.commands.predict import OpenRows, open_rows
from tacl_peft.commands.setup.stored_target import StoredTarget, read_again
from tacl_peft.commands.setup.wiring import tuner_settings
from tacl_peft.console import log, status
from tacl_peft.data.kinds import Kind
from tacl_peft.data.labels import label_texts, read_descriptions
from tacl_peft.data.leaks import has_hash, row_hash
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.data.reading.table import joined
from tacl_peft.data.splits import draw, split_groups
from tacl_peft.data.task import Rows
from tacl_peft.engine.hardware import choose_device, fresh_torch
from tacl_peft.engine.heads import logits_of
from tacl_peft.engine.job import Weights
from tacl_peft.engine.loop import Engine
from tacl_peft.errors import InputError, TaclError
from tacl_peft.model.predictors import Unmerged
from tacl_peft.model.run_model import RunModel
from tacl_peft.outputs import Reviewed
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.result import Result
from tacl_peft.training.calibration import calibrated, fit_calibration, row_losses
from tacl_peft.training.tuner import Tuner, splits_of
from tacl_peft.views.rows import write_reviewed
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


_FOLDS = 4
_SHARPNESS, _LEAST_SHARE, _ROWS_AT_ONCE = 10, 1e-3, 512  # of the neighbours' vote
_CANDIDATES = 4  # times the rows that are wanted


def unseen_logits(tuner: Tuner, start: Weights, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the rows that can be held out, and their logits when they were."""
    task, splits = tuner.task, splits_of(tuner.pool, _FOLDS, tuner.settings.seed)
    rows = np.concatenate([split.held for split in splits])
    (tuned,) = tuner.held_logits([(own, [start]) for own in splits], [tuner.final_tuning(rate)])
    if not np.isfinite(tuned).all():
        raise TaclError("Training diverged without some of the rows, so there is no review.")
    labels, (vectors,) = tuner.pool.labels[rows], tuner.features([start])
    # Fine-tuning also learns the wrong labels of other rows, where a vote of many outweighs them.
    voted = _neighbours_vote(tuner.pool, vectors)[rows]
    both = [own / fit_calibration(task, own, labels).temperature for own in (tuned, voted)]
    mean = np.mean(both, axis=0)
    return rows, calibrated(mean, fit_calibration(task, mean, labels))


def _neighbours_vote(pool: Rows, vectors: np.ndarray) -> np.ndarray:
    """Give each row logits from the labels outside its group, of which the nearest count most."""
    kind, labels, groups = pool.kind, pool.labels, split_groups(pool)
    vectors = normalize(vectors - vectors.mean(0))
    is_one_class = kind.classes and not kind.several
    columns = np.eye(kind.outputs)[labels] if is_one_class else kind.as_columns(labels)
    means = []
    for rows in gen_batches(len(vectors), _ROWS_AT_ONCE):
        cosines = vectors[rows] @ vectors.T
        cosines[groups[rows, None] == groups] = -np.inf
        means.append(softmax(_SHARPNESS * cosines, axis=1) @ columns)
    mean = np.concatenate(means)
    if not kind.classes:
        return mean
    return (np.log if is_one_class else logit)(mean.clip(_LEAST_SHARE, 1 - _LEAST_SHARE))


def most_doubted(kind: Kind, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Order the rows that the model would label otherwise, by how unlikely it finds their label."""
    order = np.argsort(-row_losses(kind, logits, labels), kind="stable")
    differs = (kind.decide(logits) != labels).reshape(len(labels), -1).any(1)
    return order[differs[order]]


def most_informative(kind: Kind, logits: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Choose uncertain rows that are unlike each other, after Zhdanov (2019).

    The least certain rows are clustered, and each cluster gives the row nearest to its centre.
    """
    margins = _margins(kind, logits)
    rows = np.argsort(margins, kind="stable")
    if len(rows) <= count:
        return rows
    if kind.classes:  # a regression says nothing of its certainty
        rows = rows[: _CANDIDATES * count]
    distances = KMeans(count, random_state=0).fit_transform(vectors[rows])
    return rows[np.sort(linear_sum_assignment(distances)[0])]


def confidence(kind: Kind, logits: np.ndarray) -> list[float | None]:
    """Give the probability of each row's answer. Of several labels, the least sure one's."""
    if (shares := kind.probabilities(logits)) is None:
        return [None] * len(logits)
    found = np.maximum(shares, 1 - shares).min(1) if kind.several else shares.max(1)
    return list(found.astype(float).round(4).tolist())


def _margins(kind: Kind, logits: np.ndarray) -> np.ndarray:
    """Measure how far each row is from getting another answer."""
    if (shares := kind.probabilities(logits)) is None:
        return np.zeros(len(logits))
    if kind.several:
        return np.abs(shares - 0.5).min(1)
    second, best = np.sort(shares)[:, -2:].T
    return best - second
