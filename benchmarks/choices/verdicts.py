"""How often the curriculum ships, and is `better`, when nothing can help and when one must.

    python -m benchmarks.choices.verdicts shuffled    # the target's labels are shuffled
    python -m benchmarks.choices.verdicts planted     # one source has more of the target's rows

Each seed draws new rows of `ag_news`, and searches three sources with the default strategy on a
two-layer BERT. Outcomes are added to results/verdicts.jsonl, and it goes on from there.
"""

import json
import tempfile
from collections import Counter

import click
import pandas as pd

import tacl_peft
from benchmarks.common import cells

RESULTS = cells.RESULTS / "verdicts.jsonl"
MODEL = "google/bert_uncased_L-2_H-128_A-2"
POOL, TEST, PLANTED = 64, 1000, 2048


def search(case, seed, rows):
    rows = rows.sample(frac=1, random_state=seed)
    target, rest = rows[: POOL + TEST].copy(), rows[POOL + TEST :]
    if case == "shuffled":
        target["label"] = target.label.sample(frac=1, random_state=seed + 1).to_numpy()
    # With shuffled labels the same source is there, and cannot help.
    sources = {"cola": "cola@1024", "sst2": "sst2@1024", "more": rest[:PLANTED]}
    with tempfile.TemporaryDirectory() as folder:
        return tacl_peft.search(
            output=f"{folder}/run",
            store=f"{folder}/store",
            target=target[:POOL],
            test=target[POOL:],
            tasks=sources,
            model=MODEL,
            seed=seed,
            quiet=True,
        )


def recorded(case):
    lines = RESULTS.read_text().splitlines() if RESULTS.exists() else []
    return {entry["seed"]: entry for entry in map(json.loads, lines) if entry["case"] == case}


@click.command(help=__doc__)
@click.argument("case", type=click.Choice(["shuffled", "planted"]))
@click.option("--seeds", default=20, show_default=True)
def main(case, seeds):
    read = tacl_peft.inspect("ag_news", rows=True, quiet=True)
    rows = pd.DataFrame({"text": [r.texts[0] for r in read], "label": [r.label for r in read]})
    done = recorded(case)
    for seed in sorted(set(range(seeds)) - done.keys()):
        result = search(case, seed, rows.drop_duplicates("text"))
        done[seed] = {"format": 1, "case": case, "seed": seed, "curriculum": result.curriculum}
        done[seed] |= {"outcome": result.verdict.outcome, "delta": round(result.verdict.delta, 4)}
        done[seed]["ship"] = result.verdict.ship
        with RESULTS.open("a") as file:
            file.write(json.dumps(done[seed]) + "\n")
    for key in "outcome", "ship":
        click.echo(json.dumps(Counter(entry[key] for entry in done.values())))


if __name__ == "__main__":
    main()
