"""The tables of the two papers' experiments."""

from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import cells
from benchmarks.common.figures import (
    Figure,
    label,
    path_of,
    points,
    score_of,
    verdicts_gain,
)
from tacl_peft.config.resolve import read_yaml, resolve_config


def multitask(model):
    """Each row is compared with our model and the paper's, under round-robin if that was run."""
    groups = defaultdict(list)
    for cell in cells.of_model("multitask", model):
        groups[cell["variant"], cell["sampler"], cell["epochs"], cell["samples"]].append(cell)
    scores = {
        key: Figure.over_seeds(
            [Figure.of(fmean(c["scores"].values()), c["resampled"]) for c in own]
        )
        for key, own in groups.items()
    }
    for key, seeds in groups.items():
        variant, sampler, *length = key
        row = {"Variant": f"`{variant}`", "Sampler": f"`{sampler}`"}
        row |= {f"`{t}`": points(fmean(c["scores"][t] for c in seeds)) for t in seeds[0]["scores"]}
        row |= {"Seeds": len(seeds), "Score": f"{scores[key]}"}
        for name, default in ("heads", "temperature"), ("baseline", "balanced"):
            others = [(name, own, *length) for own in ("round-robin", default)]
            other = next((own for own in others if own in scores), key)
            row[f"Less `{name}`"] = "" if other == key else f"{scores[key] - scores[other]:+}"
        yield row


def minutes(cell):
    """What it would take on an empty store."""
    cost = cell["result"]["cost"]
    return round((cost["seconds"] + cost["reused_seconds"]) / 60)


def paper(config):
    for cell in cells.of_config(config):
        result, score, published = cell["result"], score_of(cell), cell["published"]
        cost = result["cost"]
        yield {
            "Target": f"`{cell['target']}`",
            "Strategy": label(cell),
            "Model": f"{Path(cell['model']).name}, {cost['precision']}",
            "Score": f"{score}",
            "Accuracy": points(cell["accuracy"]) if result["metric"] == "f1" else "",
            "Majority class": points(result["test"]["majority"]),
            "Gain": verdicts_gain(cell) if result["curriculum"] else "",
            "Paper": points(published),
            "Above it": f"{score - Figure.of(published, published):+}" if published else "",
            "Path": " > ".join(result["curriculum"]),
            "Minutes": minutes(cell),
            "Peak MB": f"{cell['peak MB']:,}",
            "Store MB": f"{cost['store_bytes'] / 1e6:,.0f}",
        }


def comparison_of(config):
    return resolve_config(read_yaml(cells.ROOT / f"configs/compare/{config}.yaml")).compare


def grid(config):
    """The paper's layout for a finished grid: each strategy's mean, and its gain over direct."""
    targets, published = comparison_of(config).targets, comparison_of("table-2").published
    rows = defaultdict(dict)
    for cell in cells.of_config(config):
        rows[cell["strategy"]][cell["target"]] = score_of(cell)
    means = {name: Figure.mean(row[t] for t in targets) for name, row in rows.items()}
    for name in filter(rows.get, published):
        row = {"Strategy": name} | {f"`{t}`": points(rows[name][t].value) for t in targets}
        row["Mean"] = points(means[name].value)
        if name != "direct":
            their_gain = fmean(published[name].values()) - fmean(published["direct"].values())
            row["Gain over direct"] = f"{means[name] - means['direct']:+}"
            row["The paper's gain"] = points(their_gain, "+")
        yield row


def default_row():
    """What the default command ships, beside the paper's best row."""
    published = comparison_of("table-2").published["mcts"]
    by_target = {cell["target"]: cell for cell in cells.load("default-row")}
    scores = [score_of(by_target[target], "shipped") for target in published]
    for (target, theirs), score in zip(published.items(), scores, strict=True):
        result = by_target[target]["result"]
        ship = result["verdict"]["ship"]
        yield {
            "Target": f"`{target}`",
            "Base": f"`{Path(result['model']).name}`",
            "Ships": f"after `{path_of(by_target[target])}`" if ship == "curriculum" else ship,
            "Our default": points(score.value),
            "The paper's MCTS": points(theirs),
        }
    yield {
        "Target": "Mean",
        "Our default": f"{Figure.mean(scores)}",
        "The paper's MCTS": points(fmean(published.values())),
    }


def bert_base():
    """The few cells of Table 2 that have been run on the paper's own base."""
    comparison = comparison_of("table-2")
    scores = defaultdict(dict)
    for cell in cells.of_config("table-2"):
        name = cell["strategy"] + (" in full mode" if cell["settings"]["mode"] == "full" else "")
        scores[cell["target"]][name] = points(score_of(cell).value)
    for target in comparison.targets:
        yield {
            "Target": f"`{target}`",
            "The paper's direct": points(comparison.published["direct"][target]),
            "Direct": scores[target].pop("direct"),
            "Other cells": ", ".join(map(" ".join, sorted(scores[target].items()))),
        }


def second_stages():
    """The same search at depths 1 and 2, from any config that has both."""
    searches = defaultdict(dict)
    for cell in cells.load("paper"):
        searches[cell["target"], Path(cell["model"]).name][cell["strategy"]] = cell
    for (target, model), own in sorted(searches.items()):
        if "one stage" in own and "two stages" in own:
            one, two = own["one stage"], own["two stages"]
            row = {"Target": f"`{target}`", "Model": model}
            row["Direct"] = points(score_of(one, "direct").value)
            for name, cell in ("Depth 1", one), ("Depth 2", two):
                row[name] = f"{points(score_of(cell).value)}, {path_of(cell)}"
            row["Less depth 1"] = f"{score_of(two) - score_of(one):+}"
            swapped = own.get("reversed")
            row["Less its reverse"] = f"{score_of(two) - score_of(swapped):+}" if swapped else ""
            yield row | {"Minutes": f"{minutes(one)} and {minutes(two)}"}


def rankings(config):
    """Of the sources, by the probe after one stage."""
    for one, other in combinations(cells.of_config(config), 2):
        if one["target"] == other["target"]:
            sources = list(one["first stages"])
            rewards = np.array(
                [[entry["first stages"][s] for s in sources] for entry in (one, other)]
            )
            row = {"Target": f"`{one['target']}`"}
            for cell, own in zip((one, other), rewards, strict=True):
                row[label(cell)] = ", ".join(
                    f"{sources[n]} {points(own[n])}" for n in own.argsort()[::-1]
                )
            yield row | {"Rank correlation": f"{spearmanr(*rewards).statistic:.2f}"}


def whole_search():
    for cell in cells.load("whole-search"):
        for name in "ours", "stock":
            own = cell[name]
            yield {
                "Search": name,
                "Seconds": own["seconds"],
                "Disk MB": own["disk MB"],
                "Path": " > ".join(own["curriculum"]),
                "Score": points(own["score"]),
                "Direct": points(own["direct"]),
            }


TABLES = multitask, paper, grid, default_row, bert_base, second_stages, rankings, whole_search
