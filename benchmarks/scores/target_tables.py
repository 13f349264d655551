"""The tables of `targets.py`."""

from statistics import fmean

from benchmarks.common import cells
from benchmarks.common.figures import Figure, gain_of, points, score_of, verdicts_gain
from benchmarks.scores.targets import PAIRS, SINGLES

GROUPS = {f"`{target}`": [target] for target in PAIRS + SINGLES}
GROUPS |= {"Pairs": PAIRS, "Single texts": SINGLES, "All": PAIRS + SINGLES}


def mean_of(figure, found, targets):
    """None unless every one of them has finished."""
    if set(targets) <= found.keys():
        return Figure.mean([figure(found[target]) for target in targets])
    return None


def release_searches(model="all-MiniLM-L6-v2"):
    """The first release's search for each target, which later tables compare with."""
    return cells.by_target(cells.of_model("targets", model), "halving")


def searches(model):
    found = release_searches(model)
    for name, targets in GROUPS.items():
        row = {"Target": name}
        if gain := mean_of(gain_of, found, targets):
            for column, arm in ("Majority class", "majority"), ("Direct", "direct"):
                row[column] = points(fmean(found[t]["result"]["test"][arm] for t in targets))
            row |= {"Search": points(mean_of(score_of, found, targets).value), "Gain": f"{gain:+}"}
            if len(targets) == 1:
                result = found[targets[0]]["result"]
                stages = (f"{entry['tasks'][0]}@{entry['rows']}" for entry in result["stages"])
                row |= {"Gain": verdicts_gain(found[targets[0]])}
                row |= {"Verdict": f"`{result['verdict']['outcome']}`", "Path": " > ".join(stages)}
        yield row


def fixed_curricula(model):
    found = cells.of_model("targets", model)
    for name, targets in GROUPS.items():
        row, ours = {"Target": name}, mean_of(score_of, cells.by_target(found, "halving"), targets)
        for method, title in ("mnli", "MNLI"), ("joint", "joint"):
            theirs = mean_of(score_of, cells.by_target(found, method), targets)
            row[f"Always {title}"] = points(theirs and theirs.value)
            row[f"Search less {title}"] = f"{ours - theirs:+}" if ours and theirs else ""
        yield row


TABLES = searches, fixed_curricula
