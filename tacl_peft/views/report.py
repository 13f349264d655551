"""`report.html`: one file with no script and no link out, made from a run's folder alone."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tacl_peft.files import write_text
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import read_entries
from tacl_peft.runs.multitask import MultitaskResult
from tacl_peft.runs.predictions import TestedRows
from tacl_peft.runs.result import Arm, Result
from tacl_peft.views import plots
from tacl_peft.views.breakdown import break_down, mix_ups
from tacl_peft.views.rendering import render
from tacl_peft.views.search_tree import SearchTree, best_over_time

_WORST_ERRORS = 15
_SHARES_ANSWERED = (1, 0.9, 0.75, 0.5, 0.25)


@dataclass(frozen=True)
class _Error:
    texts: list[str]
    label: str
    predicted: str
    confidence: float | None


@dataclass(frozen=True)
class _Threshold:
    min_score: float
    answered: float
    accuracy: float


def write_report(run: RunFolder, output: Path | None = None) -> Path:
    result = run.result()
    if isinstance(result, Result):
        name, parts = "search.html", _search(run, result)
        parts |= _answers(run.tested_rows(), result.verdict.ship)
    else:
        name, parts = "multitask.html", _multitask(result)
    folder = shlex.quote(run.path.as_posix())
    write_text(output or run.report, render(name, result=result, run=folder, **parts))
    return output or run.report


def _search(run: RunFolder, result: Result) -> dict[str, Any]:
    journal = read_entries(run.journal)
    tree = SearchTree(journal, result.curriculum)
    progress = [
        plots.progress_chart(points, probe, tree.root.rewards.get(probe))
        for probe in tree.probes[::-1]
        if (points := best_over_time(journal, probe))
    ]
    return {"tree": tree, "progress": progress}


def _multitask(result: MultitaskResult) -> dict[str, Any]:
    curves = [("The mean", "score", [epoch.score for epoch in result.epochs])]
    for name, own in result.details.items():
        curves.append((name, own.metric, [epoch.tasks[name] for epoch in result.epochs]))
    charts = [
        (name, plots.epoch_chart(metric, scores, result.best_epoch))
        for name, metric, scores in curves
    ]
    return {"curves": charts, "task": shlex.quote(next(iter(result.tasks)))}


def _answers(rows: TestedRows, arm: Arm) -> dict[str, Any]:
    """Break down the answers of the shipped arm's first seed."""
    labels, predictions = np.array(rows.labels), np.array(getattr(rows, arm)[0])
    classes, confusion = break_down(rows.classes, labels, predictions)
    found = {"classes": classes, "confusion": confusion, "mix_ups": mix_ups(classes, confusion)}
    if not classes:
        worst = np.argsort(-np.abs(labels - predictions), kind="stable")[:_WORST_ERRORS]
        errors = [
            _Error(rows.texts[n], f"{labels[n]:g}", f"{predictions[n]:g}", None) for n in worst
        ]
        return found | {"errors": errors, "chart": plots.regression_chart(labels, predictions)}
    confidence = np.array(rows.confidence[arm])
    surest = np.argsort(-confidence, kind="stable")
    right = labels == predictions
    errors = [
        _Error(rows.texts[n], rows.classes[labels[n]], rows.classes[predictions[n]], confidence[n])
        for n in surest[~right[surest]][:_WORST_ERRORS]
    ]
    accuracies = np.cumsum(right[surest]) / np.arange(1, len(right) + 1)
    return found | {
        "errors": errors,
        "chart": plots.coverage_chart(accuracies),
        "thresholds": _thresholds(confidence, right),
    }


def _thresholds(confidence: np.ndarray, right: np.ndarray) -> list[_Threshold]:
    """Try some values of `--min-score`, each rounded first, as a user would type it."""
    cuts = np.floor(1000 * np.quantile(confidence, 1 - np.array(_SHARES_ANSWERED))) / 1000
    kept = {cut: confidence >= cut for cut in [0.0, *cuts[1:]]}
    return [
        _Threshold(cut, own.mean(), right[own].mean()) for cut, own in kept.items() if own.any()
    ]
