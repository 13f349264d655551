"""The tables of `minutes.py` and `classes.py`."""

from pathlib import Path

from benchmarks.common import cells
from benchmarks.common.figures import Figure, points, score_of
from benchmarks.scores.target_tables import release_searches
from tacl_peft.curriculum import brief


def quick(method):
    """A search's time and score, beside the first release's on MiniLM."""
    release, rows = release_searches(), []
    for target, by_method in cells.by_target_and_method("minutes").items():
        cell, old = by_method[method], by_method[f"release-{method}"]["estimate"]
        rows.append((score_of(cell), score_of(cell, "direct"), score_of(release[target])))
        yield {
            "Target": f"`{target}`",
            "Base": Path(cell["result"]["model"]).name if method == "auto" else "",
            "Path": brief(" > ".join(cell["result"]["curriculum"])),
            "Seconds": round(cell["seconds"]),
            "Dry run": f"{cell['estimate'] / cell['seconds'] - 1:+.0%}",
            "Times as fast": f"{old / cell['seconds']:.0f}",
        } | _against_the_release(*rows[-1])
    yield {"Target": "Mean"} | _against_the_release(*map(Figure.mean, zip(*rows, strict=True)))


def _against_the_release(score, direct, release):
    return {
        "Direct": points(direct.value),
        "Search": points(score.value),
        "Less the release": f"{score - release:+}",
    }


def first_models():
    for target, by_method in cells.by_target_and_method("minutes").items():
        if setfit := by_method.get("setfit"):
            drafts, frozen = by_method["minilm"]["drafts"], by_method["logistic"]
            reached = next(
                (f"{s:.0f} s" for s, score in drafts if score >= setfit["score"]), "never"
            )
            yield {
                "Target": f"`{target}`",
                "Frozen encoder": f"{points(frozen['score'])} in {frozen['seconds']:.0f} s",
                "Our first model": f"{points(drafts[0][1])} in {drafts[0][0]:.0f} s",
                "Our last": f"{points(drafts[-1][1])} in {drafts[-1][0]:.0f} s",
                "SetFit": f"{points(setfit['score'])} in {setfit['seconds']:.0f} s",
                "We reach SetFit's score": reached,
            }


def limits():
    for target, by_method in cells.by_target_and_method("minutes").items():
        if cell := by_method.get("limit"):
            result = cell["result"]
            yield {
                "Target": f"`{target}`",
                "Seconds": round(cell["seconds"]),
                "Trials": result["trials"],
                "Ended by": "the limit" if result["stopped"] else "its schedule",
                "Seeds": result["test"]["seeds"],
                "Ships": result["verdict"]["ship"],
                "Its score": points(result["test"]["shipped"]),
            }


def efforts():
    """`quick` against `thorough`, on MiniLM."""
    pairs = {
        f"`{target}`": [by_method["minilm"], by_method["thorough"]]
        for target, by_method in cells.by_target_and_method("minutes").items()
        if "thorough" in by_method
    }
    scores = {name: list(map(score_of, pair)) for name, pair in pairs.items()}
    scores["Mean"] = list(map(Figure.mean, zip(*scores.values(), strict=True)))
    for name, (brisk, thorough) in scores.items():
        path = pairs[name][1]["result"]["curriculum"] or ["direct"] if name in pairs else []
        yield {
            "Target": name,
            "`quick`": points(brisk.value),
            "`thorough`": points(thorough.value),
            "Its path": " > ".join(map(brief, path)),
            "`quick` less `thorough`": f"{brisk - thorough:+}",
        }


def classes():
    for cell in cells.load("classes"):
        yield {
            "Classes": cell["classes"],
            "Time limit": cell["limit"] or "none",
            "Seconds": round(cell["seconds"]),
            "`cost.seconds`": round(cell["cost"]),
            "Ships": cell["ship"],
            "Learning curve": "yes" if cell["has curve"] else "no",
        }


TABLES = classes, quick, first_models, limits, efforts
