"""`report.html`: one file with no script and no link out, made from a run's folder alone."""

import shlex
from pathlib import Path
from typing import Any

from tacl_peft.destination import new_output
from tacl_peft.files import shareable, write_text
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import read_entries
from tacl_peft.runs.multitask import MultitaskResult
from tacl_peft.runs.result import Result
from tacl_peft.views import plots
from tacl_peft.views.answers import account_of
from tacl_peft.views.rendering import render
from tacl_peft.views.search_tree import SearchTree, best_over_time


def write_report(run: RunFolder, output: Path | None = None, force: bool = False) -> Path:
    result = run.result()
    if isinstance(result, Result):
        name, parts = "search.html", _search(run, result)
        parts |= account_of(run.tested_rows(), result.verdict.ship)
    else:
        name, parts = "multitask.html", _multitask(result)
    page = render(name, result=result, run=shlex.quote(shareable(run.path)), **parts)
    if output is None or output.resolve() == run.report.resolve():
        write_text(run.report, page)  # it is the run's own, and made from its files alone
    else:
        with new_output(output, run.files(), force) as temporary:
            temporary.write_text(page, encoding="utf-8")
    return output or run.report


def _search(run: RunFolder, result: Result) -> dict[str, Any]:
    journal = read_entries(run.journal)
    tree = SearchTree(journal, result.curriculum)
    progress = [
        plots.progress_chart(points, probe, tree.root.rewards.get(probe))
        for probe in tree.probes[::-1]
        if (points := best_over_time(journal, probe))
    ]
    curve = result.learning_curve and plots.learning_chart(result.metric, result.learning_curve)
    return {"tree": tree, "progress": progress, "learning": curve}


def _multitask(result: MultitaskResult) -> dict[str, Any]:
    curves = [("The mean", "score", [epoch.score for epoch in result.epochs])]
    for name, own in result.details.items():
        curves.append((name, own.metric, [epoch.tasks[name] for epoch in result.epochs]))
    charts = [
        (name, plots.epoch_chart(metric, scores, result.best_epoch))
        for name, metric, scores in curves
    ]
    return {"curves": charts, "task": shlex.quote(next(iter(result.tasks)))}
