"""The files of a comparison: its JSON, a Markdown table, a CSV of the trials and an HTML page."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from tacl_peft.console import one_line
from tacl_peft.files import FORMAT, write_text
from tacl_peft.runs.comparison import Cell, Comparison
from tacl_peft.runs.entries import Trial
from tacl_peft.views import comparison_text as text
from tacl_peft.views.plots import interval_chart
from tacl_peft.views.rendering import render
from tacl_peft.views.tables import csv_cell, markdown, plain

RECORD = "comparison.json"
_OF_A_TRIAL = ("fold", "probe", "reward", "noise", "constant", "node")


def write_views(folder: Path, comparison: Comparison, trials: Mapping[str, list[Trial]]) -> None:
    """Write all four. `trials` has those of each finished cell, by its name."""
    write_text(folder / RECORD, comparison.to_json() + "\n")
    write_text(folder / "table.md", _markdown(comparison))
    write_text(folder / "trials.csv", _trials(comparison.cells, trials))
    page = render("comparison.html", comparison=comparison, charts=_charts(comparison))
    write_text(folder / "report.html", page)


def _markdown(comparison: Comparison) -> str:
    parts = [f"<!-- format {FORMAT} -->", f"{text.progress(comparison)} {text.NOTE}"]
    for table in comparison.tables:
        if table.settings:
            parts.append(f"## {plain(text.title(table.settings))}")
        parts += [markdown(rows) for rows in (text.scores(table), text.details(table)) if rows]
    return "\n\n".join(parts) + "\n"


def _trials(cells: Sequence[Cell], trials: Mapping[str, list[Trial]]) -> str:
    header = ["format", "cell", "target", "strategy", *cells[0].settings, "seed", "trial"]
    rows: list[list[object]] = [[*header, "curriculum", "steps", *_OF_A_TRIAL]]
    for cell in cells:
        own = [FORMAT, cell.name, cell.target, cell.strategy, *cell.settings.values(), cell.seed]
        for number, trial in enumerate(trials.get(cell.name, ()), 1):
            path = " > ".join(stage.name for stage in trial.stages) or "direct"
            steps = " > ".join(str(stage.steps) for stage in trial.stages)
            rows.append([*own, number, path, steps, *(getattr(trial, key) for key in _OF_A_TRIAL)])
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
    return file.getvalue()


def _charts(comparison: Comparison) -> dict[str, Markup]:
    """Draw one for each target, in which a strategy's settings stand together."""
    charts, tables = {}, comparison.tables
    for target in tables[0].lines[0].targets:
        marks, metric = [], ""
        for lines in zip(*(table.lines for table in tables), strict=True):
            for table, line in zip(tables, lines, strict=True):
                if own := line.targets[target]:
                    name = ", ".join(map(text.shown, [line.strategy, *table.settings.values()]))
                    score, metric = (own.score.mean, own.score.low, own.score.high), own.metric
                    marks.append((one_line(name), *score, line.published.get(target)))
        if marks:
            charts[text.shown(target)] = interval_chart(metric, marks)
    return charts
