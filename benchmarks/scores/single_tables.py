"""The tables of `defaults.py` and `singles.py`."""

from statistics import fmean

from benchmarks.common import cells
from benchmarks.common.figures import points
from benchmarks.scores.defaults import PAIRS
from benchmarks.scores.singles import ROWS

CANDIDATES = {"frozen": "Frozen", "direct": "Direct", "after curriculum": "Curriculum"}
CANDIDATES |= {"score": "Shipped"}


def _cells(folder, target, method):
    """A cell for each draw."""
    return [c for c in cells.load(folder) if (c["target"], c["method"]) == (target, method)]


def _mean(draws, key="score"):
    return fmean(cell[key] for cell in draws)


def _with_mean(scores, notes):
    """Write each target's scores in points, beside its notes, and then their means."""
    for target, row in scores.items():
        yield (
            {"Target": f"`{target}`"}
            | {k: points(x) for k, x in row.items()}
            | notes.get(target, {})
        )
    yield {"Target": "Mean"} | {k: points(fmean(r[k] for r in scores.values())) for k in row}


def _candidates(draws):
    return {title: _mean(draws, key) for key, title in CANDIDATES.items()}


def _choices(draws):
    return {"Ships": ", ".join(cell["ship"] for cell in draws)}


def singles():
    scores, notes = {}, {}
    for target in ROWS:
        ours, release = (_cells("defaults", target, method) for method in ("ours", "release"))
        setfit = _cells("singles", target, "setfit-balanced") or _cells("singles", target, "setfit")
        rivals = {"SetFit": _mean(setfit), "Training its sources": _mean(release)}
        scores[target], notes[target] = rivals | _candidates(ours), _choices(ours)
    return _with_mean(scores, notes)


def pairs():
    scores, notes = {}, {}
    for target in PAIRS:
        ours, theirs = (_cells("defaults", target, method) for method in ("pairs", "checkpoint"))
        scores[target] = {"Checkpoint": _mean(theirs)} | _candidates(ours)
        notes[target] = _choices(ours)
    return _with_mean(scores, notes)


def few_rows():
    titles = {"names": "Names", "codes": "Codes", "shuffled": "Shuffled names"}
    scores = {t: {titles[m]: _mean(_cells("singles", t, m)) for m in titles} for t in ROWS}
    return _with_mean(scores, {})


TABLES = singles, pairs, few_rows
