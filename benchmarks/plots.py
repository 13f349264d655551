"""The docs' plots, as SVG."""

import io

import cells
import numpy as np
from figures import label, score_of
from matplotlib import color_sequences, rc_context
from matplotlib.figure import Figure

from tacl_peft.views.plots import interval_chart


def name_of(cell):
    return f"{cell['target']}: {label(cell)}"


def scores(config):
    marks = [
        (name_of(cell), score_of(cell).value, *score_of(cell).interval, cell["published"])
        for cell in cells.of_config(config)
    ]
    return interval_chart("score", marks)


def paths(config):
    """A row for each search, and a box for each stage, coloured by its source."""
    found = {name_of(cell): cell["result"]["curriculum"] for cell in cells.of_config(config)}
    sources = sorted({source for path in found.values() for source in path})
    colours = dict(zip(sources, color_sequences["Set3"], strict=False))
    depth = max(map(len, found.values()))
    figure = Figure(figsize=(6, 0.6 + 0.3 * len(found)), layout="constrained")
    axes = figure.add_subplot(xlabel="stage", xticks=range(1, depth + 1), frame_on=False)
    for name, path in found.items():
        for stage, source in enumerate(path, 1):
            box = axes.barh(name, 0.94, left=stage - 0.47, color=colours[source])
            axes.bar_label(box, [source], label_type="center")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    return as_svg(figure, config)


def score_against_time():
    """For each target, the model that a run could export at each moment, and the rivals'."""
    found = {t: own for t, own in cells.by_target_and_method("minutes").items() if "setfit" in own}
    figure = Figure(figsize=(8, 2.8), layout="constrained", facecolor="white")
    for axes, (target, own) in zip(figure.subplots(1, len(found)), found.items(), strict=True):
        seconds, scores = np.array(own["minilm"]["drafts"]).T
        ours = [*seconds, own["minilm"]["seconds"]], 100 * np.append(scores, scores[-1])
        axes.step(*ours, where="post", label="tacl-peft")
        for method, name, mark in ("setfit", "SetFit", "s"), ("logistic", "frozen encoder", "o"):
            axes.plot(own[method]["seconds"], 100 * own[method]["score"], mark, label=name)
        axes.set(title=target, xlabel="seconds", xscale="log", xlim=(5, 1500))
        axes.xaxis.set_major_formatter("{x:.0f}")
    figure.axes[0].set_ylabel("accuracy")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return as_svg(figure, "score-against-time")


def as_svg(figure, salt):
    svg = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": salt}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def plot(name):
    """`CONFIG` for its scores, `CONFIG-paths`, or `score-against-time`."""
    if name == "score-against-time":
        return score_against_time()
    config = name.removesuffix("-paths")
    return scores(config) if config == name else paths(config)
