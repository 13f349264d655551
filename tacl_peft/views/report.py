"""`report.html`: one file with no script and no link out, made from a run's folder alone."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from tacl_peft.data.metrics import Replies
from tacl_peft.files import new_output, shareable, write_text
from tacl_peft.outputs import Threshold
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import read_entries
from tacl_peft.runs.predictions import TestedRows
from tacl_peft.runs.result import MultitaskResult, Result
from tacl_peft.views import plots
from tacl_peft.views.findings import class_rows, findings_of, next_steps
from tacl_peft.views.search_tree import SearchTree, best_over_time
from tacl_peft.views.templating import render

_SHARES_ANSWERED = (1, 0.9, 0.75, 0.5, 0.25)


def write_report(run: RunFolder, output: Path | None = None, force: bool = False) -> Path:
    result = run.result()
    if isinstance(result, MultitaskResult):
        name, parts = "multitask.html", _multitask(result)
    else:
        findings = findings_of(run, result, result.verdict.ship)
        steps = next_steps(shareable(run.path), result, findings)
        name, parts = "untested.html", {"findings": findings, "steps": steps}
        if result.test:
            name, parts = "search.html", parts | _search(run, result)
            parts |= _prediction_charts(run.tested_rows(), result.verdict.ship)
    page = render(
        name, result=result, class_rows=class_rows, run=shlex.quote(shareable(run.path)), **parts
    )
    if output is None or output.resolve() == run.report.resolve():
        write_text(run.report, page)  # it is the run's own, and made from its files alone
    else:
        with new_output(output, run.files(), force) as temporary:
            temporary.write_text(page, encoding="utf-8")
    return output or run.report


def _search(run: RunFolder, result: Result) -> dict[str, Any]:
    journal = read_entries(run.journal)
    tree = SearchTree.of(journal, result)
    by_probe = {probe: best_over_time(journal, probe) for probe in tree.probes[::-1]}
    progress = [
        plots.progress_chart(points, tree.scales[probe])
        for probe, points in by_probe.items()
        if len({seconds for seconds, _, _ in points}) > 1
    ]
    curve = result.learning_curve and plots.learning_chart(result.metric, result.learning_curve)
    return {"tree": tree, "progress": progress, "learning": curve}


def _multitask(result: MultitaskResult) -> dict[str, Any]:
    curves = [("The mean", "score", [epoch.score for epoch in result.epochs])]
    for name, task in result.details.items():
        curves.append((name, task.metric, [epoch.tasks[name] for epoch in result.epochs]))
    charts = [
        (name, plots.epoch_chart(metric, scores, result.best_epoch))
        for name, metric, scores in curves
    ]
    return {"curves": charts, "task": shlex.quote(next(iter(result.tasks)))}


def _prediction_charts(rows: TestedRows, candidate: str) -> dict[str, Any]:
    """Chart a candidate's test predictions, as suits their kind."""
    _, labels, by_candidate = rows.to_score()
    reliability = rows.reliability.get(candidate)
    parts: dict[str, Any] = {"reliability": reliability and plots.reliability_chart(*reliability)}
    if not rows.classes:
        return parts | {"chart": plots.regression_chart(labels, by_candidate[candidate][0])}
    if labels.ndim > 1:
        return parts
    replies = rows.replies(candidate)
    _, answered, right = replies.curve()
    return parts | {
        "chart": plots.coverage_chart(answered / len(replies.labels), right / answered),
        "thresholds": _thresholds(replies),
        "is_optimistic": not replies.out_of_scope.any(),
    }


def _thresholds(replies: Replies) -> list[Threshold]:
    """Try some values of `--min-score`, each rounded first, as a user would type it."""
    cuts = np.floor(1000 * np.quantile(replies.scores, 1 - np.array(_SHARES_ANSWERED))) / 1000
    tried = map(replies.at, dict.fromkeys([0.0, *cuts[1:]]))
    return [threshold for threshold in tried if threshold.answered]
