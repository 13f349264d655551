"""The command `evaluate`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tacl_peft.commands.predict import warn_of_cut_rows
from tacl_peft.commands.trained_rows import trained_on
from tacl_peft.console import log
from tacl_peft.data.labels import check_occurs, with_other
from tacl_peft.data.leaks import row_hash
from tacl_peft.data.loading import Origin
from tacl_peft.data.metrics import Replies, choose_metric
from tacl_peft.data.reading.labelled import read_test
from tacl_peft.data.spec import spec_of
from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows, Task
from tacl_peft.errors import InputError
from tacl_peft.model.loaded import Answers
from tacl_peft.model.manifest import digest_of_rows
from tacl_peft.model.opening import is_run, manifest_of, open_classifier, own_min_score, task_of
from tacl_peft.model.run_model import RunModel
from tacl_peft.outputs import Evaluation
from tacl_peft.views.tables import break_down


def evaluate_rows(
    model: Path,
    name: str | None,
    data: Any,
    hints: Mapping[str, Any],
    other: str | None,
    min_score: float | None,
    device: str,
    base: str | None,
) -> Evaluation:
    task, (spec, objects) = with_other(task_of(model, name), other), spec_of(data, hints)
    answers = Answers(None, min_score).with_default(own_min_score(model))
    answers.check(task)
    origin = Origin(spec, objects, like=task)
    metric = choose_metric(task.name, spec.hints.metric or task.metric, task.kind.metrics())
    task = replace(task, metric=metric)
    read = read_test(task, origin.to_score(), origin.hints)
    unseen = _unseen_rows(model, task, read, spec.name)
    rows = draw(unseen, spec.limit, seed=0)
    if other is not None:
        check_occurs(task, rows)
    classifier = open_classifier(model, task, device, base)
    warn_of_cut_rows(classifier.count_cut(rows.texts))
    found = _scored(spec.name, task, rows, classifier.logits(rows.texts), answers)
    return replace(found, left_out=len(read) - len(unseen))


def _unseen_rows(model: Path, task: Task, rows: Rows, name: str) -> Rows:
    """Leave out the rows that the model trained on. An export knows only its run's whole file."""
    if not is_run(model):
        if digest_of_rows(map(row_hash, rows.texts)) in manifest_of(model).training_files:
            raise InputError(
                f"{model} was trained on {name}, so a score on it would be too high. Give it other "
                "rows. Its card has its test score, and evaluate on its run leaves such rows out."
            )
        return rows
    if (is_trained := trained_on(RunModel(model, None, task.name), rows)) is None:
        log.warning(
            f"{model} is too old to record its rows. Any that it trained on are scored too."
        )
        return rows
    if is_trained.all():
        raise InputError(
            f"{model} trained on every row of {name}, so none can score it. Give it other rows. "
            f"For its test score: tacl-peft show {model}"
        )
    return rows.take(np.flatnonzero(~is_trained))


def _scored(name: str, task: Task, rows: Rows, logits: np.ndarray, answers: Answers) -> Evaluation:
    if task.kind.several:
        return _evaluation(name, task, rows, answers.labels_given(task, logits))
    if task.other is None and answers.min_score is None:
        return _evaluation(name, task, rows, task.kind.decide(logits))
    return _with_abstentions(name, task, rows, logits, answers.min_score or 0)


def _with_abstentions(
    name: str, task: Task, rows: Rows, logits: np.ndarray, min_score: float
) -> Evaluation:
    """Score an abstention as the out-of-scope label. With no such label, the best guess counts."""
    if task.other and task.other_among(rows.classes) is None:
        rows = replace(rows, unseen=(*rows.unseen, task.other))
    other, said = task.other_among(rows.classes), task.kind.decide(logits)
    scores, _ = task.kind.claims(logits.astype(float), rows.labels)
    replies = Replies(rows.labels, said, scores, other)
    if other is not None:
        said = np.where(replies.answered(min_score), said, other)
    found = _evaluation(name, task, rows, said)
    return replace(found, threshold=replies.at(min_score), auroc=replies.auroc())


def _evaluation(name: str, task: Task, rows: Rows, predictions: np.ndarray) -> Evaluation:
    return Evaluation(
        name,
        task.metric,
        task.score(rows.labels, predictions),
        task.majority_score(rows.labels, rows.labels),
        len(rows),
        *break_down(rows.classes, rows.labels, predictions),
    )
