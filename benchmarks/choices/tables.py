"""The tables of `grown.py`, `heads.py` and `verdicts.py`."""

from collections import Counter
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.choices.grown import BASELINES
from benchmarks.choices.heads import PENALTY_FACTORS
from benchmarks.choices.verdicts import recorded
from benchmarks.common import cells
from benchmarks.common.figures import Figure, mean_with_error, points
from tacl_peft.config.published import E5, MINILM, NLI

CASES = {
    "shuffled": "Shuffled, so that nothing can help",
    "planted": "True, so that the planted source should",
}


def verdicts():
    for case, title in CASES.items():
        found = recorded(case).values()
        outcomes = Counter(entry["outcome"] for entry in found)
        row = {"The target's labels": title}
        row |= {
            f"`{name}`": str(outcomes[name]) for name in ("better", "unclear", "direct", "worse")
        }
        row["Mean gain"] = points(fmean(entry["delta"] for entry in found), "+")
        yield row | {"The curriculum ships": str(sum(e["ship"] == "curriculum" for e in found))}


def grown():
    """Each variant's gain over its baseline, for each group of cells that all have both."""
    groups = {}
    for model, rows in product((MINILM, E5, NLI), ("", "@400")):
        draws = cells.of_model("grown", Path(model).name)
        scores = [cell["scores"] for cell in draws if ("@" in cell["target"]) == bool(rows)]
        groups[Path(model).name + (rows and ", 400 rows")] = scores
    for variant, baseline in BASELINES.items():
        row = {"Variant": variant, "Against": baseline}
        for name, scores in groups.items():
            if scores and all({variant, baseline} <= score.keys() for score in scores):
                gains = [score[variant]["score"] - score[baseline]["score"] for score in scores]
                row[name] = mean_with_error(gains)
        yield row


def heads():
    def order(cell):
        task, rows = cell["target"].split("@")
        return Path(cell["model"]).name, task, int(rows)

    for cell in sorted(cells.load("heads"), key=order):
        fitted, weak = (Figure.of(cell[k]["score"], cell[k]["resampled"]) for k in PENALTY_FACTORS)
        yield {
            "Base": f"`{Path(cell['model']).name}`",
            "Target": f"`{cell['target']}`",
            "From the fitted head": points(fitted.value),
            "The weak head's gain": f"{weak - fitted:+}",
        }


TABLES = grown, heads, verdicts
