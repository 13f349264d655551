"""The tables of `singles.py`. A draw counts for a method once every target has it."""

from collections import Counter
from functools import cache
from pathlib import Path
from statistics import fmean

from benchmarks.common import cells
from benchmarks.common.figures import (
    Figure,
    how_often_higher,
    mean_with_error,
    path_of,
    points,
    score_of,
    verdicts_gain,
)
from benchmarks.scores.singles import DRAWS, ROWS
from benchmarks.scores.target_tables import release_searches
from benchmarks.scores.targets import PAIRS

FEW = {"names": "Names", "codes": "Codes", "shuffled": "Shuffled names"}
GAINS = [
    ("search", "release", "The search, over the first release's direct fine-tuning on MiniLM"),
    ("search", "frozen", "The search, over the frozen base with names"),
    ("search", "setfit-balanced", "The search, over SetFit on the same base"),
    ("search", "setfit", "The search, over SetFit with its plain head on every target"),
    ("search", "direct", "The search, over our own direct fine-tuning"),
    ("names", "codes", "At 3 rows a class: names, over codes"),
    ("shuffled", "codes", "At 3 rows a class: shuffled names, over codes"),
]


@cache
def _cells(method):
    found = cells.load("singles")
    return {(cell["target"], cell["draw"]): cell for cell in found if cell["method"] == method}


def _scores(method):
    """By target and draw. The search's cells have direct fine-tuning too."""
    if name := {"search": "curriculum", "direct": "direct"}.get(method):
        return {key: cell["result"]["test"][name] for key, cell in _cells("search").items()}
    found = _cells(method)
    if method == "setfit-balanced":  # where that has not been run, the plain head stands in
        found = _cells("setfit") | found
    return {key: cell["score"] for key, cell in found.items()}


def _keys(targets, method):
    together = FEW if method in FEW else [method]  # the spellings stand side by side
    done = Counter(draw for own in together for _, draw in _scores(own))
    draws = [draw for draw in range(DRAWS) if done[draw] == len(ROWS) * len(together)]
    return [(target, draw) for target in targets for draw in draws]


def _means(columns):
    scores = {method: _scores(method) for method in columns}
    for name, targets in [*((f"`{target}`", [target]) for target in ROWS), ("Mean", ROWS)]:
        row = {"Target": name}
        for method, title in columns.items():
            own = [scores[method][key] for key in _keys(targets, method)]
            row[title] = points(fmean(own)) if own else ""
        yield row


def _counted(words):
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def singles():
    columns = {"release": "First release", "frozen": "Frozen base", "setfit-balanced": "SetFit"}
    searches = _cells("search")
    rows = _means(columns | {"direct": "Direct", "search": "Search"})
    for row, target in zip(rows, [*ROWS, None], strict=True):
        results = [searches[key]["result"] for key in _keys([target] if target else ROWS, "search")]
        yield row | {
            "Verdicts": _counted(f"`{entry['verdict']['outcome']}`" for entry in results),
            "Bases": _counted(Path(entry["model"]).name for entry in results) if target else "",
        }


def few_rows():
    return _means(FEW)


def shipped():
    """Each candidate's test score, and that of the one that the pool chose."""
    rows = {}
    for (target, _), cell in _cells("ships").items():
        scores = {name: scores["test"] for name, scores in cell["candidates"].items()}
        scores.setdefault("curriculum", scores["direct"])  # where the search found none
        rows[target] = scores | {"shipped": scores[cell["ship"]]}
        titled = {name.title(): points(score) for name, score in rows[target].items()}
        yield {"Target": f"`{target}`", **titled, "The pool chose": cell["ship"]}
    means = {name: fmean(row[name] for row in rows.values()) for name in rows[target]}
    yield {"Target": "Mean"} | {name.title(): points(mean) for name, mean in means.items()}


def single_gains():
    for ours, theirs, title in GAINS:
        keys, above, below = _keys(ROWS, theirs), _scores(ours), _scores(theirs)
        if keys and set(keys) <= above.keys():
            gains = {key: above[key] - below[key] for key in keys}
            # A target's draws share its test rows, so only the targets are independent.
            by_target = [fmean(gains[key] for key in _keys([own], theirs)) for own in ROWS]
            yield {
                "Gain of": title,
                "Points": mean_with_error(by_target),
                "Higher in": how_often_higher(list(gains.values())),
            }


def pairs(method):
    release = release_searches()
    rows = []
    for (target, _), cell in _cells(method).items():
        rows.append((score_of(cell, "direct"), score_of(cell), score_of(release[target])))
        yield {
            "Target": f"`{target}`",
            "Base": Path(cell["result"]["model"]).name,
            "Path": path_of(cell),
        } | _pair_scores(*rows[-1], verdicts_gain(cell))
    if len(rows) == len(PAIRS):
        direct, search, old = map(Figure.mean, zip(*rows, strict=True))
        yield {"Target": "Mean"} | _pair_scores(direct, search, old, f"{search - direct:+}")


def _pair_scores(direct, search, release, gain):
    return {
        "Direct": points(direct.value),
        "Search": points(search.value),
        "Gain": gain,
        "Less the first release": f"{search - release:+}",
    }


TABLES = singles, shipped, few_rows, single_gains, pairs
