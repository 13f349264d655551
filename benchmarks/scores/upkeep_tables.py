"""The tables of `upkeep.py`."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from benchmarks.common import cells
from benchmarks.common.figures import how_often_higher, mean_with_error, points


def _of(method):
    return [cell for cell in cells.load("upkeep") if cell["method"] == method]


def _named(cell):
    return {"Target": f"`{cell['target']}`", "Base": Path(cell["model"]).name}


def wrong_labels():
    for cell in _of("wrong-labels"):
        yield _named(cell) | {
            "Found": str(cell["found"]),
            "With the old label": str(cell["mended"]),
        }


def next_rows():
    groups = defaultdict(list)
    for cell in _of("next-rows"):
        groups[f"`{cell['target']}`"].append(cell["scores"])
    groups["Mean"] = [scores for own in groups.values() for scores in own]
    for name, own in groups.items():
        gains = [scores["review"] - scores["random"] for scores in own]
        yield {
            "Target": name,
            "Before": points(fmean(scores["before"] for scores in own)),
            "At random": points(fmean(scores["random"] for scores in own)),
            "By `review`": points(fmean(scores["review"] for scores in own)),
            "Gain": mean_with_error(gains),
            "Higher in": how_often_higher(gains),
        }


def exports():
    for cell in _of("exports"):
        int8, times = cell["int8"], cell["milliseconds"]
        yield _named(cell) | {
            "ONNX: largest difference": f"{cell['difference']:.0e}",
            "Other labels": str(cell["other labels"]),
            "int8: other labels": f"{int8['changed']} of {int8['rows']:,}",
            "Score": " to ".join(map(points, int8["scores"])),
            "MB": " to ".join(f"{size / 1e6:.0f}" for size in int8["bytes"]),
            "ms: pipeline / `load` / ONNX / int8": " / ".join(
                f"{times[name]:.1f}" for name in ("pipeline", "merged", "onnx", "onnx-int8")
            ),
        }


TABLES = wrong_labels, next_rows, exports
