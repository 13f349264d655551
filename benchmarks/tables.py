"""Write the docs' tables and plots again, from the cells in results/.

    python benchmarks/tables.py

A table stands between `<!-- table FUNCTION ARGUMENTS -->` and `<!-- end -->`.
"""

import re
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import fmean

import cells
import numpy as np
import ticket_tables
import upkeep_tables
from figures import Figure, gain_of, label, markdown, points, score_of, verdicts_gain
from plots import plot
from scipy.stats import sem, spearmanr
from targets import PAIRS, SINGLES

from tacl_peft.curriculum import brief

DOCS = Path(__file__).parents[1] / "docs"
GROUPS = {f"`{target}`": [target] for target in PAIRS + SINGLES}
GROUPS |= {"Pairs": PAIRS, "Single texts": SINGLES, "All": PAIRS + SINGLES}
NAMES_ROWS = {
    "frozen, plain": None,
    "frozen, balanced": "frozen, plain",
    "frozen, with names": "frozen, balanced",
    **dict.fromkeys(["frozen, short stage", "frozen, long stage"], "frozen, with names"),
    "tuned, plain": "frozen, plain",
    "tuned, with names": "tuned, plain",
    **dict.fromkeys(
        ["seeds averaged", "tuned, short stage", "tuned, long stage"], "tuned, with names"
    ),
    **{
        f"long stage, {way}": "tuned, with names"
        for way in ("rate 2e-4", "two passes", "against names", "rehearsed")
    },
}


def of_model(folder, model):
    return [cell for cell in cells.load(folder) if Path(cell["model"]).name == model]


def by_target(found, method):
    return {cell["target"]: cell for cell in found if cell["method"] == method}


def mean_of(figure, found, targets):
    """None unless every one of them has finished."""
    if set(targets) <= found.keys():
        return Figure.mean([figure(found[target]) for target in targets])
    return None


def searches(model):
    found = by_target(of_model("targets", model), "halving")
    for name, targets in GROUPS.items():
        row = {"Target": name}
        if gain := mean_of(gain_of, found, targets):
            for column, arm in ("Majority class", "majority"), ("Direct", "direct"):
                row[column] = points(fmean(found[t]["result"]["test"][arm] for t in targets))
            row |= {"Search": points(mean_of(score_of, found, targets).value), "Gain": f"{gain:+}"}
            if len(targets) == 1:
                result = found[targets[0]]["result"]
                stages = (f"{own['tasks'][0]}@{own['rows']}" for own in result["stages"])
                row |= {"Gain": verdicts_gain(found[targets[0]])}
                row |= {"Verdict": f"`{result['verdict']['outcome']}`", "Path": " > ".join(stages)}
        yield row


def fixed_curricula(model):
    found = of_model("targets", model)
    for name, targets in GROUPS.items():
        row, ours = {"Target": name}, mean_of(score_of, by_target(found, "halving"), targets)
        for method, title in ("mnli", "MNLI"), ("joint", "joint"):
            theirs = mean_of(score_of, by_target(found, method), targets)
            row[f"Always {title}"] = points(theirs and theirs.value)
            row[f"Search less {title}"] = f"{ours - theirs:+}" if ours and theirs else ""
        yield row


def rivals(model):
    found, ours = cells.load("rivals"), by_target(of_model("targets", model), "halving")
    for name, targets in GROUPS.items():
        if set(targets) <= set(SINGLES):
            search = mean_of(score_of, ours, targets)
            row = {"Target": name, "Search": points(search and search.value)}
            if search and model == "auto" and len(targets) == 1:
                row["Its base"] = Path(ours[targets[0]]["result"]["model"]).name
            for method, title in ("logistic", "Logistic regression"), ("setfit", "SetFit"):
                theirs = mean_of(plain_score, by_target(found, method), targets)
                row[title] = points(theirs and theirs.value)
                row[f"Search less {method}"] = f"{search - theirs:+}" if search and theirs else ""
            yield row


def plain_score(cell):
    return Figure.of(cell["score"], cell["resampled"])


def costs(model):
    for target, cell in by_target(of_model("targets", model), "halving").items():
        cost = cell["result"]["cost"]
        yield {
            "Target": f"`{target}`",
            "Pooling": cell["result"]["pooling"],
            "Nodes trained": cost["stages_trained"],
            "Nodes reused": cost["stages_reused"],
            "Minutes": round(cost["seconds"] / 60),
            "On an empty store": round((cost["seconds"] + cost["reused_seconds"]) / 60),
        }


def ideas():
    found = {cell["target"]: cell["starts"] for cell in cells.load("ideas")}
    for start in next(iter(found.values()), ()):
        scores = {target: plain_score(own[start]) for target, own in found.items()}
        gain = Figure.mean([scores[t] - plain_score(own["direct"]) for t, own in found.items()])
        row = {"Start": start} | {f"`{t}`": points(own.value) for t, own in scores.items()}
        yield row | {"Mean gain": "" if start == "direct" else f"{gain:+}"}


def multitask(model):
    """Each row is compared with our model and the paper's, under round-robin if that was run."""
    groups = defaultdict(list)
    for cell in of_model("multitask", model):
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
            "Minutes": round((cost["seconds"] + cost["reused_seconds"]) / 60),
            "Peak MB": f"{cell['peak MB']:,}",
            "Store MB": f"{cost['store_bytes'] / 1e6:,.0f}",
        }


def rankings(config):
    """Of the sources, by the probe after one stage."""
    for one, other in combinations(cells.of_config(config), 2):
        if one["target"] == other["target"]:
            sources = list(one["first stages"])
            rewards = np.array([[own["first stages"][s] for s in sources] for own in (one, other)])
            row = {"Target": f"`{one['target']}`"}
            for cell, own in zip((one, other), rewards, strict=True):
                row[label(cell)] = ", ".join(
                    f"{sources[n]} {points(own[n])}" for n in own.argsort()[::-1]
                )
            yield row | {"Rank correlation": f"{spearmanr(*rewards).statistic:.2f}"}


def names(model):
    """Each cell is one draw of one target. A gain is over the row that it builds on."""
    found = of_model("names", model)
    for name, under in NAMES_ROWS.items():
        row = {"Model": name}
        for target in dict.fromkeys(cell["target"] for cell in found):
            own = [cell["scores"][name] for cell in found if cell["target"] == target]
            row[f"`{target}`"] = points(fmean(own))
        row["Mean"] = points(fmean(cell["scores"][name] for cell in found))
        if under:
            gains = [cell["scores"][name] - cell["scores"][under] for cell in found]
            row |= {"Gain": f"{points(fmean(gains), '+')} ± {points(sem(gains))}", "Over": under}
        yield row


def quick(method):
    """A search's time and score, beside the first release's on MiniLM."""
    release, rows = by_target(of_model("targets", "all-MiniLM-L6-v2"), "halving"), []
    for target, own in cells.by_target_and_method("minutes").items():
        cell, old = own[method], own[f"release-{method}"]["estimate"]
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
    for target, own in cells.by_target_and_method("minutes").items():
        if setfit := own.get("setfit"):
            drafts, frozen = own["minilm"]["drafts"], own["logistic"]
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
    for target, own in cells.by_target_and_method("minutes").items():
        if cell := own.get("limit"):
            result = cell["result"]
            yield {
                "Target": f"`{target}`",
                "Seconds": round(cell["seconds"]),
                "Trials": result["trials"],
                "Ended by": "the limit" if result["stopped"] else "its schedule",
                "Seeds": result["test"]["seeds"],
                "Search": points(score_of(cell).value),
                "With no limit": points(score_of(own["auto"]).value),
            }


def efforts():
    """`quick` against `thorough`, on MiniLM."""
    pairs = {
        f"`{target}`": [own["minilm"], own["thorough"]]
        for target, own in cells.by_target_and_method("minutes").items()
        if "thorough" in own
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


TABLES = searches, fixed_curricula, rivals, costs, ideas, multitask, paper, rankings, whole_search
TABLES += names, quick, first_models, limits, efforts, *ticket_tables.TABLES, *upkeep_tables.TABLES


def with_tables(page):
    def table(found):
        name, *arguments = found[1].split()
        rows = {own.__name__: own for own in TABLES}[name](*arguments)
        return f"<!-- table {found[1]} -->\n{markdown(rows)}\n<!-- end -->"

    return re.sub(r"<!-- table (.*?) -->.*?<!-- end -->", table, page, flags=re.S)


def main():
    for page in DOCS.glob("*.md"):
        text = page.read_text("utf-8")
        page.write_text(with_tables(text), "utf-8")
        for name in re.findall(r"\]\(plots/(.*?)\.svg\)", text):
            (DOCS / "plots").mkdir(exist_ok=True)
            (DOCS / f"plots/{name}.svg").write_text(plot(name), "utf-8")


if __name__ == "__main__":
    main()
