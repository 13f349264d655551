"""The README's plot, as SVG."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.common import cells


def score_against_time():
    """For each target, the model that a run could export at each moment, and the rivals'."""
    found = {
        t: by_method
        for t, by_method in cells.by_target_and_method("minutes").items()
        if "setfit" in by_method
    }
    figure = Figure(figsize=(8, 2.8), layout="constrained", facecolor="white")
    for axes, (target, by_method) in zip(
        figure.subplots(1, len(found)), found.items(), strict=True
    ):
        seconds, scores = np.array(by_method["default"]["drafts"]).T
        ours = [*seconds, by_method["default"]["seconds"]], 100 * np.append(scores, scores[-1])
        axes.step(*ours, where="post", label="tacl-peft")
        for method, name, mark in ("setfit", "SetFit", "s"), ("logistic", "frozen encoder", "o"):
            axes.plot(
                by_method[method]["seconds"], 100 * by_method[method]["score"], mark, label=name
            )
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
