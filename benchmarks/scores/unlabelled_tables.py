"""The table of `unlabelled.py`."""

from collections import defaultdict
from statistics import fmean

from benchmarks.common import cells
from benchmarks.common.figures import points

# For each method: its column, and how to read the baseline's score and ours from a cell.
COLUMNS = {
    "day-zero": ("No labels", lambda cell: (cell["nearest name"], cell["score"])),
    "self-training": ("Beside labels", lambda cell: (cell["without"], cell["with"])),
    "loop": ("The loop", lambda cell: (cell["random"], cell["rounds"][-1])),
}


def _means(pairs):
    return tuple(map(fmean, zip(*pairs, strict=True)))


def unlabelled():
    found, rows = cells.load("unlabelled"), defaultdict(dict)
    for method, (title, read) in COLUMNS.items():
        by_target = defaultdict(list)
        for cell in (cell for cell in found if cell["method"] == method):
            by_target[f"`{cell['target']}`"].append(read(cell))
        means = {target: _means(draws) for target, draws in by_target.items()}
        for target, (baseline, ours) in (means | {"Mean": _means(means.values())}).items():
            gain = points(ours - baseline, "+")
            rows[target][title] = f"{points(baseline)} to {points(ours)} ({gain})"
    return [{"Target": target, **row} for target, row in rows.items()]


TABLES = (unlabelled,)
