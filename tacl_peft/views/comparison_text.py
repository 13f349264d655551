"""A comparison's tables as rows of text, for the terminal, Markdown and HTML alike."""

from collections.abc import Mapping
from pathlib import Path

from tacl_peft.console import duration
from tacl_peft.files import shareable
from tacl_peft.runs.comparison import Comparison, Figures, Interval, Standings
from tacl_peft.views.tables import aligned
from tacl_peft.views.wording import points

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
        found = [own.score if own else None for own in line.targets.values()]
        rows.append([line.strategy, *(_points(own) or _UNFINISHED for own in (*found, line.mean))])
    return rows


def details(table: Standings) -> list[list[str]]:
    """List the cells that have finished, less the columns that are empty."""
    records = [
        {
            "Target": shown(target),
            "Strategy": line.strategy,
            **_facts(own, line.published.get(target)),
        }
        for target in table.lines[0].targets
        for line in table.lines
        if (own := line.targets[target])
    ]
    names = [name for name in (records[0] if records else ()) if any(r[name] for r in records)]
    return [names, *([record[name] for name in names] for record in records)] if names else []


def _facts(figures: Figures, published: float | None) -> dict[str, str]:
    charge, paths = figures.charge, (" > ".join(own) or "direct" for own in figures.curricula)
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


def _points(found: Interval | None, sign: str = "") -> str:
    if found is None:
        return ""
    mean, low, high = (points(own, sign) for own in (found.mean, found.low, found.high))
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
