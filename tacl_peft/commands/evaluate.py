"""The command `evaluate`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tacl_peft.commands.predict import warn_of_cut_rows
from tacl_peft.commands.unseen_rows import unseen_rows
from tacl_peft.console import RowCount, status
from tacl_peft.data.kinds import with_classes
from tacl_peft.data.labels import check_occurs, in_classes, with_other
from tacl_peft.data.loading import Origin
from tacl_peft.data.metrics import METRICS, Replies, choose_metric, differ
from tacl_peft.data.reading.labelled import read_like, read_test
from tacl_peft.data.reading.tools import from_annotations
from tacl_peft.data.spec import spec_of
from tacl_peft.data.spellings import class_key
from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows, Task, as_shown
from tacl_peft.errors import InputError
from tacl_peft.experiment.verdict import Clusters, gain, interval, outcome, resampled_scores
from tacl_peft.model.loaded import AnswerOptions
from tacl_peft.model.opening import SavedModel
from tacl_peft.outputs import Against, Changed, Evaluation
from tacl_peft.views.tables import break_down


def evaluate_rows(
    model: SavedModel,
    data: Any,
    hints: Mapping[str, Any],
    other: str | None,
    min_score: float | None,
    device: str,
    older: SavedModel | None,
) -> Evaluation:
    """Score a model, and any `older` one, on the rows that neither has trained on."""
    task, (spec, objects) = with_other(model.task, other), spec_of(data, hints)
    answers = AnswerOptions(None, min_score)
    answers.check(task)
    origin = Origin(spec, objects, like=task)
    metric = choose_metric(task.name, spec.hints.metric or task.metric, task.kind.metrics())
    task = replace(task, metric=metric)
    table, reading = from_annotations(origin.to_score(), origin.hints)
    read = read_test(task, table, reading)
    unseen = unseen_rows(model, read, spec.name)
    if older:
        if older.task.kind.name != task.kind.name:
            raise InputError(
                f"{older.path} is a {older.task.kind.name} and {model.path} a {task.kind.name}, "
                "so their answers cannot be compared. Evaluate each by itself."
            )
        # It may read other columns, so it reads the file for itself.
        old_task = with_other(older.task, task.other)
        old_rows = unseen_rows(older, read_like(old_task, table, reading), spec.name)
        unseen = unseen.take(np.flatnonzero(np.isin(_lines(unseen), _lines(old_rows))))
        if not unseen:
            raise InputError(f"Between them, the two models trained on every row of {spec.name}.")
    rows = draw(unseen, spec.limit, seed=0)
    if other is not None:
        check_occurs(task, rows)
    rows, predictions, replies = _answers(model, task, rows, answers, device)
    threshold = answers.with_default(model.min_score).min_score or 0
    evaluation = Evaluation(
        spec.name,
        task.metric,
        task.score(rows.labels, predictions),
        task.majority_score(rows.labels, rows.labels),
        len(rows),
        *break_down(rows.classes, rows.labels, predictions),
        threshold=replies.at(threshold) if replies else None,
        auroc=replies.auroc() if replies else None,
        left_out=len(read) - len(unseen),
    )
    if not older:
        return evaluation
    old_rows = old_rows.take(np.searchsorted(_lines(old_rows), _lines(rows)))
    old_rows, old_predictions, _ = _answers(older, old_task, old_rows, answers, device)
    against = _against(str(older.path), task, rows, predictions, old_rows, old_predictions)
    return replace(evaluation, against=against)


def _lines(rows: Rows) -> np.ndarray:
    return np.asarray(rows.lines)


def _answers(
    model: SavedModel, task: Task, rows: Rows, answers: AnswerOptions, device: str
) -> tuple[Rows, np.ndarray, Replies | None]:
    """Predict the rows. An abstention is the out-of-scope label, which joins the rows' classes.

    With no such label, the best guess counts.
    """
    classifier, answers = model.load(device), answers.with_default(model.min_score)
    warn_of_cut_rows(classifier.count_cut(rows.texts))
    status().rows = RowCount(len(rows))
    logits = classifier.logits(rows.texts)
    if task.kind.several:
        return rows, answers.labels_given(task, logits), None
    predicted = task.kind.decide(logits)
    if task.other is None and answers.min_score is None:
        return rows, predicted, None
    if task.other and task.other_among(rows.classes) is None:
        rows = replace(rows, unseen=(*rows.unseen, task.other))
    other = task.other_among(rows.classes)
    scores, _ = task.kind.claims(logits.astype(float), rows.labels)
    replies = Replies(rows.labels, predicted, scores, other)
    if other is not None:
        predicted = np.where(replies.answered(answers.min_score or 0), predicted, other)
    return rows, predicted, replies


def _against(
    model: str, task: Task, rows: Rows, new: np.ndarray, old_rows: Rows, old: np.ndarray
) -> Against:
    """Compare two models' answers, each in its own classes, with a paired bootstrap."""
    known, labels, shown = set(map(class_key, rows.classes)), rows.labels, len(rows.classes)
    classes = (*rows.classes, *(name for name in old_rows.classes if class_key(name) not in known))
    if classes:
        labels, new = (in_classes(side, rows.classes, classes) for side in (labels, new))
        old = in_classes(old, old_rows.classes, classes)
    metric, clusters = METRICS[task.metric], Clusters.of(rows.texts, [])
    low, high = interval(
        gain(*(resampled_scores(metric, labels, p[None], clusters) for p in (new, old)))
    )
    old_score = metric(labels, old)
    delta = float(gain(metric(labels, new), old_score))
    changed = np.flatnonzero(differ(new, old))
    if not classes:
        changed = changed[np.argsort(-np.abs(new - old)[changed], kind="stable")]
    kind, lines = with_classes(task.kind, classes), _lines(rows)[changed].tolist()
    answers = (kind.decode(side[changed]) for side in (labels, old, new))
    texts = [as_shown(rows.texts[row]) for row in changed]
    return Against(
        model,
        old_score,
        delta,
        low,
        high,
        outcome(delta, low, high),
        len(changed),
        break_down(classes, labels, old)[0][:shown],
        list(map(Changed, lines, texts, *answers)),
    )
