"""The report's charts, as SVG. None holds any of the user's rows or labels."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tacl_peft.runs.predictions import Reliability
from tacl_peft.runs.result import CurvePoint
from tacl_peft.views.rewards import RewardScale

_BLUE, _GREY = "#1f5fa8", "#8a929c"
_MOST_POINTS, _LONGEST_NAME = 2000, 32


@contextmanager
def _chart(
    x_label: str, y_label: str, height: float = 3, margin: float = 0.16
) -> Iterator[tuple[Axes, io.StringIO]]:
    """Yield axes to draw on, and a buffer that holds their SVG once the block ends."""
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": y_label, "text.parse_math": False}):
        figure, svg = Figure(figsize=(6, height)), io.StringIO()
        box = margin, 0.5 / height, 0.98 - margin, 1 - 0.6 / height
        axes = figure.add_axes(box, xlabel=x_label, ylabel=y_label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=5)
        yield axes, svg
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(svg, format="svg", metadata=blank)


def _inline(svg: io.StringIO) -> Markup:
    text = svg.getvalue()
    return Markup(text[text.index("<svg") :])


def progress_chart(points: Sequence[tuple[float, float, float]], scale: RewardScale) -> Markup:
    seconds, rewards, best = np.array([(t, scale.value(r), scale.value(b)) for t, r, b in points]).T
    unit, length = ("minutes", 60) if seconds.max() > 300 else ("seconds", 1)
    with _chart(unit, scale.unit) as (axes, svg):
        axes.plot(seconds / length, rewards, ".", color=_GREY, label="a trial")
        axes.step(seconds / length, best, where="post", color=_BLUE, label="the best so far")
        if scale.direct is not None:
            direct = scale.value(scale.direct)
            axes.axhline(direct, color="black", linestyle=":", linewidth=1, label="direct")
        axes.set_xlim(left=0)
        axes.legend(frameon=False, title=scale.name)
    return _inline(svg)


def epoch_chart(metric: str, scores: Sequence[float], best: int) -> Markup:
    with _chart("epoch", metric) as (axes, svg):
        axes.plot(range(1, len(scores) + 1), 100 * np.array(scores), "o-", color=_BLUE)
        axes.axvline(best, color="black", linestyle=":", linewidth=1)
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return _inline(svg)


def learning_chart(metric: str, curve: Sequence[CurvePoint]) -> Markup:
    rows, scores, lows, highs = np.array([astuple(point) for point in curve]).T
    with _chart("labelled rows", f"{metric}, estimated") as (axes, svg):
        axes.fill_between(rows, 100 * lows, 100 * highs, color=_BLUE, alpha=0.15, linewidth=0)
        axes.plot(rows, 100 * scores, "o-", color=_BLUE)
        axes.set_xlim(left=0)
    return _inline(svg)


def interval_chart(
    metric: str, marks: Sequence[tuple[str, float, float, float, float | None]]
) -> Markup:
    """Plot marks, each a name, a score, the ends of its interval, and any published score."""
    names = [name[-_LONGEST_NAME:] for name, *_ in marks]
    scores, lows, highs, published = 100 * np.array([mark[1:] for mark in marks], float).T
    places, margin = np.arange(len(marks)), 0.04 + 0.015 * max(map(len, names))
    with _chart(metric, "", 1.1 + 0.3 * len(marks), margin) as (axes, svg):
        axes.hlines(places, lows, highs, color=_BLUE)
        axes.plot(scores, places, "o", color=_BLUE)
        axes.set_yticks(places, names)
        axes.set_ylim(len(marks) - 0.5, -1.3)
        if np.isfinite(published).any():
            axes.plot(published, places, "x", color="black", label="published")
            axes.legend(loc="upper right", borderaxespad=0.1)
    return _inline(svg)


def reliability_chart(before: Reliability, after: Reliability) -> Markup:
    with _chart("the model's probability", "how often it is right") as (axes, svg):
        axes.plot([0, 1], [0, 1], color="black", linestyle=":", linewidth=1)
        for bins, colour, name in (before, _GREY, "without"), (after, _BLUE, "with"):
            claims, expected, true = np.array([bins.claims, bins.expected, bins.true])
            x, y = (sums[claims > 0] / claims[claims > 0] for sums in (expected, true))
            axes.plot(x, y, color=colour, linewidth=1, label=f"{name} the temperature")
            axes.scatter(x, y, 8 + 120 * np.sqrt(claims[claims > 0] / claims.sum()), colour)
        axes.legend(frameon=False)
    return _inline(svg)


def coverage_chart(answered: np.ndarray, accuracies: np.ndarray) -> Markup:
    shown = np.unique(np.linspace(0, len(answered), _MOST_POINTS, endpoint=False).astype(int))
    with _chart("share of rows answered", "accuracy") as (axes, svg):
        if len(answered):
            axes.plot(answered[shown], accuracies[shown], color=_BLUE)
        axes.set_xlim(0, 1.03)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(PercentFormatter(1))
    return _inline(svg)


def regression_chart(labels: np.ndarray, predictions: np.ndarray) -> Markup:
    shown = slice(None, None, -(-len(labels) // _MOST_POINTS))
    with _chart("label", "prediction") as (axes, svg):
        axes.plot(labels[shown], predictions[shown], ".", color=_BLUE, alpha=0.5)
        axes.axline((labels.mean(), labels.mean()), slope=1, color=_GREY, linewidth=1)
    return _inline(svg)
