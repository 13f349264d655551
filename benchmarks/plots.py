"""The docs' plots of the curriculum paper's cells, as SVG."""

import io

import cells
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
    depth, svg = max(map(len, found.values())), io.StringIO()
    figure = Figure(figsize=(6, 0.6 + 0.3 * len(found)), layout="constrained")
    axes = figure.add_subplot(xlabel="stage", xticks=range(1, depth + 1), frame_on=False)
    for name, path in found.items():
        for stage, source in enumerate(path, 1):
            box = axes.barh(name, 0.94, left=stage - 0.47, color=colours[source])
            axes.bar_label(box, [source], label_type="center")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": config}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def plot(name):
    """`CONFIG` for its scores, or `CONFIG-paths`."""
    config = name.removesuffix("-paths")
    return scores(config) if config == name else paths(config)
