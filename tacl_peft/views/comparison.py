"""A comparison's tables, for the terminal and as Markdown, CSV and HTML files."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from tacl_peft.console import duration, one_line
from tacl_peft.files import FORMAT, shareable, write_text
from tacl_peft.runs.journal import Trial
from tacl_peft.runs.result import Cell, Comparison, Figures, Interval, Standings
from tacl_peft.views.tables import aligned, csv_cell, markdown, plain
from tacl_peft.views.templating import render
from tacl_peft.views.wording import points

RECORD = "comparison.json"
_TRIAL_COLUMNS = ("fold", "probe", "reward", "noise", "constant", "node")
_UNFINISHED = "unfinished"
NOTE = (
    "Scores are in points, on the test rows, with 95% intervals over rows and seeds. A gain is "
    "over direct fine-tuning with the same settings. Costs are for one seed, on an empty store."
)


def shown(value: object) -> str:
    """Write a target or a setting with no absolute path in it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    name, equals, path = str(value).rpartition("=")
    return name + equals + shareable(path)


def title(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{key} = {shown(value)}" for key, value in settings.items())


def progress(comparison: Comparison) -> str:
    done = sum(cell.finished for cell in comparison.cells)
    return f"{done} of {len(comparison.cells)} cells have finished."


def scores(table: Standings) -> list[list[str]]:
    targets = list(table.lines[0].targets)
    is_partial = table.finished and table.finished != targets
    rows = [
        [
            "Strategy",
            *map(shown, targets),
            f"Mean of {shown(table.finished)}" if is_partial else "Mean",
        ]
    ]
    for line in table.lines:
        means = [
            *(figures.score if figures else None for figures in line.targets.values()),
            line.mean,
        ]
        rows.append([line.strategy, *(_points(mean) or _UNFINISHED for mean in means)])
    return rows


def details(table: Standings) -> list[list[str]]:
    """List the cells that have finished, less the columns that are empty."""
    records = [
        {
            "Target": shown(target),
            "Strategy": line.strategy,
            **_facts(figures, line.published.get(target)),
        }
        for target in table.lines[0].targets
        for line in table.lines
        if (figures := line.targets[target])
    ]
    names = [name for name in (records[0] if records else ()) if any(r[name] for r in records)]
    return [names, *([record[name] for name in names] for record in records)] if names else []


def _facts(figures: Figures, published: float | None) -> dict[str, str]:
    charge, paths = figures.charge, (" > ".join(path) or "direct" for path in figures.curricula)
    accuracy = None if figures.metric == "accuracy" else figures.accuracy
    return {
        "Model": ", ".join(Path(model).name for model in figures.models),
        "Metric": figures.metric,
        "Score": _number(figures.score.mean),
        "Accuracy": _number(accuracy),
        "Best constant": _number(figures.majority),
        "Test rows": f"{figures.rows:,}",
        "Gain": _points(figures.gain, "+") if any(figures.curricula) else "",
        "Published": _number(published),
        "Above it": _points(figures.above_published, "+"),
        "Paths": "; ".join(paths),
        "Time": duration(charge.seconds),
        "Tokens": f"{charge.train_tokens:,.0f}",
        "Store": f"{charge.store_bytes / 1e6:,.0f} MB",
    }


def _number(score: float | None) -> str:
    return "" if score is None else points(score)


def _points(score: Interval | None, sign: str = "") -> str:
    if score is None:
        return ""
    mean, low, high = (points(x, sign) for x in (score.mean, score.low, score.high))
    return f"{mean} ({low} to {high})"


def summary(comparison: Comparison) -> str:
    parts = [f"{title(t.settings)}\n{aligned(scores(t))}".lstrip() for t in comparison.tables]
    return "\n\n".join([*parts, progress(comparison)])


def plan(comparison: Comparison) -> str:
    planned = {c.name: c.planned_seconds for c in comparison.cells if c.planned_seconds is not None}
    rows = [["Cell", "Time"], *([name, duration(seconds)] for name, seconds in planned.items())]
    return (
        f"{aligned(rows)}\n\n{progress(comparison)} These {len(planned)} take up to "
        f"{duration(sum(planned.values()))}, and less where they share nodes."
    )


def write_views(folder: Path, comparison: Comparison, trials: Mapping[str, list[Trial]]) -> None:
    """Write the JSON, Markdown, CSV and HTML. `trials` has each finished cell's, by its name."""
    write_text(folder / RECORD, comparison.to_json() + "\n")
    write_text(folder / "table.md", _markdown(comparison))
    write_text(folder / "trials.csv", _trials(comparison.cells, trials))
    helpers = {"note": NOTE, "progress": progress, "title": title, "scores": scores}
    helpers |= {"details": details, "charts": _charts(comparison)}
    page = render("comparison.html", comparison=comparison, **helpers)
    write_text(folder / "report.html", page)


def _markdown(comparison: Comparison) -> str:
    parts = [f"<!-- format {FORMAT} -->", f"{progress(comparison)} {NOTE}"]
    for table in comparison.tables:
        if table.settings:
            parts.append(f"## {plain(title(table.settings))}")
        parts += [markdown(rows) for rows in (scores(table), details(table)) if rows]
    return "\n\n".join(parts) + "\n"


def _trials(cells: Sequence[Cell], trials: Mapping[str, list[Trial]]) -> str:
    header = ["format", "cell", "target", "strategy", *cells[0].settings, "seed", "trial"]
    rows: list[list[object]] = [[*header, "curriculum", "steps", *_TRIAL_COLUMNS]]
    for cell in cells:
        about_cell = [
            FORMAT,
            cell.name,
            cell.target,
            cell.strategy,
            *cell.settings.values(),
            cell.seed,
        ]
        for number, trial in enumerate(trials.get(cell.name, ()), 1):
            path = " > ".join(stage.name for stage in trial.stages) or "direct"
            steps = " > ".join(str(stage.steps) for stage in trial.stages)
            rows.append(
                [*about_cell, number, path, steps, *(getattr(trial, key) for key in _TRIAL_COLUMNS)]
            )
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
    return file.getvalue()


def _charts(comparison: Comparison) -> dict[str, Markup]:
    """Draw a chart for each target, with each strategy's settings side by side."""
    from tacl_peft.views.plots import interval_chart  # matplotlib would slow `--help`

    charts, tables = {}, comparison.tables
    for target in tables[0].lines[0].targets:
        marks, metric = [], ""
        for lines in zip(*(table.lines for table in tables), strict=True):
            for table, line in zip(tables, lines, strict=True):
                if figures := line.targets[target]:
                    name = ", ".join(map(shown, [line.strategy, *table.settings.values()]))
                    score, metric = figures.score, figures.metric
                    ends = score.mean, score.low, score.high
                    marks.append((one_line(name), *ends, line.published.get(target)))
        if marks:
            charts[shown(target)] = interval_chart(metric, marks)
    return charts
