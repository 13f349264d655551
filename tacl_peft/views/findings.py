"""What a model's test predictions show: its accuracy, its weak classes and its worst errors."""

import shlex
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from tacl_peft.data.kinds import FEWEST_TO_SPLIT
from tacl_peft.data.metrics import accuracy, widened
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.predictions import TestedRows
from tacl_peft.runs.result import Result
from tacl_peft.runs.rows import read_rows
from tacl_peft.views.tables import MixUp, break_down, mix_ups
from tacl_peft.views.wording import points

_WORST_ERRORS = 15
_FEW_ROWS = 5  # to train a class on


@dataclass(frozen=True)
class ClassFinding:
    label: str
    precision: float
    recall: float
    f1: float
    test_rows: int
    training_rows: int | None  # None for a run of format 1, which kept no rows

    @property
    def has_few_rows(self) -> bool:
        return self.training_rows is not None and self.training_rows < _FEW_ROWS

    @property
    def is_weak(self) -> bool:
        """Whether it has errors, or was too small to have any row tested."""
        return self.f1 < 1 if self.test_rows else 0 < (self.training_rows or 0) < FEWEST_TO_SPLIT


@dataclass(frozen=True)
class Mistake:
    texts: list[str]
    label: str
    predicted: str
    confidence: float | None = None


@dataclass(frozen=True)
class Findings:
    accuracy: float | None = None  # a mean over the seeds; the rest are of the first
    classes: list[ClassFinding] = field(default_factory=list)
    confusion: list[list[int]] = field(default_factory=list)  # none with several labels a row
    mix_ups: list[MixUp] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)  # the worst first

    @property
    def weakest(self) -> list[ClassFinding]:
        """The weak classes, by their F1 and then by their training rows."""
        weak = (entry for entry in self.classes if entry.is_weak)
        return sorted(weak, key=lambda entry: (entry.f1, entry.training_rows or 0))


def findings_of(run: RunFolder, result: Result, candidate: str) -> Findings:
    if not result.test:
        return Findings()
    rows = run.tested_rows()
    if not rows.texts:  # as in a copy of an estimator, which keeps none
        rows = replace(rows, texts=[[] for _ in rows.labels])
    texts, labels, by_candidate = rows.to_score()
    seeds = by_candidate[candidate]
    if not rows.classes:
        return Findings(mistakes=_largest_errors(texts, labels, seeds[0]))
    scores, confusion = break_down(rows.classes, labels, seeds[0])
    counts = _training_rows(run)
    classes = [
        ClassFinding(
            c.label, c.precision, c.recall, c.f1, c.rows, counts[c.label] if counts else None
        )
        for c in scores
    ]
    if labels.ndim > 1:
        mistakes = _most_wrong_labels(rows.classes, texts, labels, widened(seeds[0], labels))
    else:
        mistakes = _surest_errors(rows, candidate)
    right = float(np.mean([accuracy(labels, predictions) for predictions in seeds]))
    return Findings(right, classes, confusion, mix_ups(scores, confusion), mistakes)


def class_rows(classes: list[ClassFinding]) -> list[list[str]]:
    rows = [["Class", "F1", "Training rows", "Test rows", "Precision", "Recall"]]
    for c in classes:
        scores = c.f1, c.precision, c.recall
        f1, *others = map(points, scores) if c.test_rows else ("untested", "", "")
        trained = "" if c.training_rows is None else f"{c.training_rows:,}"
        rows.append([c.label, f1, trained, f"{c.test_rows:,}", *others])
    return rows


def next_steps(run: str, result: Result, findings: Findings) -> list[tuple[str, str]]:
    """List what is worth doing with this run, and the command for each."""
    run = shlex.quote(run)
    steps = [("Export the model", f"tacl-peft export {run} -o model")]
    if findings.mistakes and result.trained_rows != 0:
        steps.append(("Look for wrong labels", f"tacl-peft review {run}"))
    aim = "Label more texts"
    if few := sum(entry.has_few_rows for entry in findings.classes if result.trained_rows):
        aim += f" ({few} {'class has' if few == 1 else 'classes have'} under {_FEW_ROWS})"
    if few or findings.mistakes or not result.test:
        steps.append((aim, f"tacl-peft review {run} --unlabelled FILE -o next.xlsx"))
        steps.append(("Then train on them", f"tacl-peft train --from {run} --add next.xlsx -o NEW"))
    return steps


def _training_rows(run: RunFolder) -> Counter[object]:
    labels = (row.label for row in read_rows(run.rows)) if run.rows.exists() else ()
    return Counter(name for x in labels for name in (x if isinstance(x, tuple) else [x]))


def _largest_errors(
    texts: list[list[str]], labels: np.ndarray, predicted: np.ndarray
) -> list[Mistake]:
    worst = np.argsort(-np.abs(labels - predicted), kind="stable")[:_WORST_ERRORS]
    return [Mistake(texts[n], f"{labels[n]:g}", f"{predicted[n]:.3g}") for n in worst]


def _most_wrong_labels(
    classes: list[str], texts: list[list[str]], labels: np.ndarray, predicted: np.ndarray
) -> list[Mistake]:
    def named(marks: np.ndarray) -> str:
        return "; ".join(compress(classes, marks)) or "(none)"

    wrong = (labels != predicted).sum(1)
    worst = np.argsort(-wrong, kind="stable")[:_WORST_ERRORS]
    return [Mistake(texts[n], named(labels[n]), named(predicted[n])) for n in worst if wrong[n]]


def _surest_errors(rows: TestedRows, candidate: str) -> list[Mistake]:
    replies, names = rows.replies(candidate), rows.classes
    labels, predicted = replies.labels, replies.predictions
    surest = np.argsort(-replies.scores, kind="stable")
    return [
        Mistake(rows.texts[n], names[labels[n]], names[predicted[n]], replies.scores[n])
        for n in surest[(labels != predicted)[surest]][:_WORST_ERRORS]
    ]
