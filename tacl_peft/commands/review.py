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

from tacl_peft.commands.text_input import open_rows
from tacl_peft.console import log, status
from tacl_peft.data.kinds import Kind
from tacl_peft.data.labels import label_texts, read_descriptions
from tacl_peft.data.leaks import has_hash, row_hash
from tacl_peft.data.reading.labelled import texts_for
from tacl_peft.data.reading.table import Table, joined
from tacl_peft.data.splits import draw, split_groups
from tacl_peft.data.task import Rows, Texts, as_shown
from tacl_peft.engine.hardware import choose_device, fresh_torch
from tacl_peft.engine.job import Weights
from tacl_peft.engine.loop import Engine
from tacl_peft.errors import InputError, TaclError
from tacl_peft.experiment.inputs import read_again, trained_on
from tacl_peft.model.predictors import Unmerged
from tacl_peft.model.run_model import RunModel
from tacl_peft.outputs import Reviewed
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.result import Result, stages_behind
from tacl_peft.training.fold import Fold, halves_of, splits_of
from tacl_peft.training.scoring import calibrated, fit_calibration, row_losses
from tacl_peft.views.rows import write_doubted, write_to_label
from tacl_peft.views.table_files import new_table_file

_MOST_UNLABELLED = 50_000
_FOLDS = 4
_SHARPNESS, _LEAST_SHARE, _ROWS_AT_ONCE = 10, 1e-3, 512  # of the neighbours' vote
_SHORTLIST = 4  # times the rows that are wanted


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
    has_seen = unlabelled is None and any(result.target in stage.tasks for stage in result.stages)
    pick = "direct" if has_seen and stages_behind(result, result.verdict.ship) else None
    model, place = RunModel(path, pick, None, base), choose_device(device)
    if unlabelled is None:
        labelled, paths = read_again(run, target, test)
        choose = partial(_doubted, model, result, labelled)
        write = partial(write_doubted, model.task)
    else:
        opened = open_rows(unlabelled, hints, lines, model.task)
        table, paths = joined(opened.chunks), list(opened.paths)
        columns = texts_for(model.task, table, opened.text_columns, model.task.label_column)
        choose = partial(_to_label, model, _new_rows(model, table, columns))
        write = partial(write_to_label, model.task, table, columns)
    with new_table_file(output, paths + run.files(), force) if output else nullcontext() as writer:
        reviewed = choose(count, place)
        if writer:
            write(writer, reviewed)
    return reviewed


def _doubted(
    model: RunModel, result: Result, labelled: Rows, count: int, device: torch.device
) -> list[Reviewed]:
    """List the rows that are most likely mislabelled, by models that trained without them."""
    config = model.run.config()
    if not (labelled and halves_of(labelled, config.seed)):
        raise InputError(
            f"{result.target} has too few labelled rows of each class to hold any out. For the "
            "texts to label next, give --unlabelled."
        )
    names = label_texts(model.task, _descriptions(model))
    engine = Engine(model.load_training_base(), replace(model.recipe, head="fitted"), device)
    rows = draw(labelled, None, config.seed)  # a head is fitted to the first rows
    fold = Fold(config, model.task, rows, names, lambda: engine)
    status().phase = "Training without each quarter of the rows"
    rate = result.rates["curriculum" if stages_behind(result, model.pick) else "direct"]
    held, logits = unseen_logits(fold, model.node(), rate)
    if len(held) < len(rows):
        log.info(
            f"{len(rows) - len(held)} rows are not reviewed: their classes are too small to split."
        )
    doubted = most_doubted(rows.kind, logits, rows.labels[held])[:count]
    listed = rows.take(held[doubted])
    return _reviewed(model, listed, logits[doubted], list(rows.kind.decode(listed.labels)))


def _descriptions(model: RunModel) -> dict[str, str] | None:
    """Give the run's label descriptions. Some runs of format 1 kept only their file's name."""
    describe = model.run.config().describe
    if isinstance(describe, Path) and not describe.expanduser().exists():
        describe = None
    return model.run.identity().descriptions or read_descriptions(model.task, describe)


def _to_label(model: RunModel, rows: Rows, count: int, device: torch.device) -> list[Reviewed]:
    """List the texts whose labels would teach the run's model most."""
    status().phase = "Reading the texts"
    logits, vectors = Unmerged(model, device).encode(rows.texts)
    chosen = most_informative(model.task.kind, logits, vectors, count)
    return _reviewed(model, rows.take(chosen), logits[chosen], [None] * len(chosen))


def _new_rows(model: RunModel, table: Table, columns: Texts) -> Rows:
    """Read the texts, less those that are empty, repeated, or labelled in the run."""
    task, tested = model.task, model.tested
    texts = list(map(task.texts_of, table.texts(columns)))
    rows = replace(Rows.unlabelled(texts), lines=table.numbers())
    is_known = has_hash(texts, map(row_hash, tested.texts))
    if (is_trained := trained_on(model, rows)) is not None:
        is_known |= is_trained
    if not (new := [n for n in np.unique(rows.duplicates) if any(texts[n]) and not is_known[n]]):
        raise InputError(
            f"{table.source} has no text that {model.run.path} has not had a label for."
        )
    if len(new) > _MOST_UNLABELLED:
        log.info(f"Choosing among a draw of {_MOST_UNLABELLED:,} of the {len(new):,} texts.")
    return draw(rows.take(new), _MOST_UNLABELLED, seed=0)


def _reviewed(model: RunModel, rows: Rows, logits: np.ndarray, labels: list[Any]) -> list[Reviewed]:
    kind, texts = model.task.kind, list(map(as_shown, rows.texts))
    suggested, lines = kind.decode(kind.decide(logits)), np.asarray(rows.lines).tolist()
    return list(map(Reviewed, lines, texts, labels, suggested, confidence(kind, logits)))


def unseen_logits(fold: Fold, start: Weights, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the rows that can be held out, and their logits when they were."""
    task, splits = fold.task, splits_of(fold.pool, _FOLDS, fold.config.seed)
    rows = np.concatenate([split.held for split in splits])
    (tuned,) = fold.held_out(splits, lambda s: [fold.final_job(start, s, rate, fold.config.seed)])
    if not np.isfinite(tuned).all():
        raise TaclError("Training diverged without some of the rows, so there is no review.")
    labels, (vectors,) = fold.pool.labels[rows], fold.features({None: start})
    # Fine-tuning also learns the wrong labels of other rows, where a vote of many outweighs them.
    voted = _neighbours_vote(fold.pool, vectors)[rows]
    both = [x / fit_calibration(task, x, labels).temperature for x in (tuned, voted)]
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
        rows = rows[: _SHORTLIST * count]
    distances = KMeans(count, random_state=0).fit_transform(vectors[rows])
    return rows[np.sort(linear_sum_assignment(distances)[0])]


def confidence(kind: Kind, logits: np.ndarray) -> list[float | None]:
    """Give the probability of each row's answer. Of several labels, the least sure one's."""
    if (shares := kind.probabilities(logits)) is None:
        return [None] * len(logits)
    scores = np.maximum(shares, 1 - shares).min(1) if kind.several else shares.max(1)
    return list(scores.astype(float).round(4).tolist())


def _margins(kind: Kind, logits: np.ndarray) -> np.ndarray:
    """Measure how far each row is from getting another answer."""
    if (shares := kind.probabilities(logits)) is None:
        return np.zeros(len(logits))
    if kind.several:
        return np.abs(shares - 0.5).min(1)
    second, best = np.sort(shares)[:, -2:].T
    return best - second
