"""The command `evaluate`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tacl_peft.data.abstaining import Replies
from tacl_peft.data.loading import Origin
from tacl_peft.data.out_of_scope import check_occurs, with_other
from tacl_peft.data.reading.labelled import choose_metric, read_test
from tacl_peft.data.spec import spec_of
from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows, Task
from tacl_peft.inference.answers import Answers
from tacl_peft.inference.model import open_classifier, own_min_score, task_of
from tacl_peft.outputs import Evaluation
from tacl_peft.views.breakdown import break_down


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
    task = replace(
        task, metric=choose_metric(task.name, spec.hints.metric or task.metric, task.kind)
    )
    rows = draw(read_test(task, origin.to_score(), origin.hints), spec.limit, seed=0)
    if other is not None:
        check_occurs(task, rows)
    logits = open_classifier(model, task, device, base).logits(rows.texts)
    if task.kind.several:
        return _evaluation(spec.name, task, rows, answers.labels_given(task, logits))
    if task.other is None and answers.min_score is None:
        return _evaluation(spec.name, task, rows, task.kind.decide(logits))
    return _with_abstentions(spec.name, task, rows, logits, answers.min_score or 0)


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
