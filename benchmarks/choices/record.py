"""Record a table of real trials, on which `replay.py` tries strategies and probes in seconds.

    python -m benchmarks.choices.record --shard 0/2    # and 1/2 beside it

It holds scores and token counts, and no row. It goes on from where it stopped.
"""

import json
from contextlib import ExitStack
from itertools import product

import click

from benchmarks.common import cells
from benchmarks.common.bench import bench
from tacl_peft.curriculum import Stage
from tacl_peft.searching.probes import PROBES, Nodes

TABLE = cells.RESULTS / "trials.jsonl"
MODEL = cells.MINILM
# None of these targets is, or is a twin of, one that `targets.py` reports.
TARGETS = "snli@128", "sst2@128", "clinc@450"
SOURCES = "banking77", "cola", "cr", "mnli", "qqp", "sick", "stsb", "trec"
SHORT, LONG = 32, 128  # steps; a rollout of MCTS takes a quarter of a stage
SETTINGS = cells.PLAIN | {"pooling": "mean", "test_rows": 500, "probe.folds": 4}


def curricula():
    """Every trial that a strategy can ask for: only a long stage is ever a parent."""
    lasts = [Stage((name,), steps) for name, steps in product(SOURCES, (SHORT, LONG))]
    parents = [stage for stage in lasts if stage.steps == LONG]
    return [(), *((last,) for last in lasts), *product(parents, lasts)]


def key(curriculum):
    return " > ".join(f"{stage.name}:{stage.steps}" for stage in curriculum)


def read_table():
    lines = TABLE.read_text().splitlines() if TABLE.exists() else []
    return {(row["target"], row["curriculum"]): row for row in map(json.loads, lines)}


def may_be_judged(target, curriculum, ridge):
    """Whether halving could give it the thorough probe, with a place to spare."""
    if len(curriculum) < 2:
        return True
    table = read_table()
    firsts = sorted(SOURCES, key=lambda name: -table[target, f"{name}:{SHORT}"]["ridge"])
    parent = table[target, key(curriculum[:1])]
    return curriculum[0].name in firsts[:4] and round(ridge, 4) > parent["ridge"]


def measure(space, target, curriculum):
    """A second stage gets only what some strategy could ask of it. A short one is no answer."""
    fold, engine = space.fold, space.engine
    nodes = Nodes([curriculum], fold)
    (ridge,) = PROBES["ridge"](nodes)
    is_answer = len(curriculum) < 2 or curriculum[1].steps == LONG
    is_judged = is_answer and may_be_judged(target, curriculum, ridge.reward)
    splits = fold.probe_splits[: None if is_judged else 1]
    (start,) = fold.tree.weights([curriculum])
    (logits,) = fold.held_out(splits, lambda split: [fold.probe_job(start, split)])
    quarter = fold.measure(splits[:1], logits[: len(splits[0].held)])
    found = {"ridge": ridge.reward, "ridge noise": ridge.noise}
    found |= {"score": quarter.score, "loss": -quarter.loss, "calibrated": -quarter.calibrated}
    if is_judged:
        folds = fold.measure(splits, logits)
        found |= {"score, 4 folds": folds.score, "score, 4 folds noise": folds.score_noise}
        found |= {"loss, 4 folds": -folds.loss, "loss, 4 folds noise": folds.loss_noise}
        found["calibrated, 4 folds"] = -folds.calibrated
        found["calibrated, 4 folds noise"] = folds.calibrated_noise
    if len(curriculum) == 1:
        found |= {name: PROBES[name](nodes)[0] for name in ("fisher", "distance")}
    if is_answer:
        test = space.part.test
        tuned = list(engine.train([space.final_job(start, space.config.rate, 0)]))
        (logits,) = engine.predict(tuned, engine.base.tokenize(test.texts))
        found["test"] = fold.task.score(test.labels, logits.argmax(1))
    return found


@click.command(help=__doc__)
@click.option("--shard", default="0/1", help="I/N: every Nth first stage, from the Ith.")
def main(shard):
    number, count = map(int, shard.split("/"))
    done, spaces = read_table(), {}
    with ExitStack() as held:
        for target in TARGETS:
            flags = {"target": target, "tasks": SOURCES, "model": MODEL}
            spaces[target] = held.enter_context(bench(flags, SETTINGS))
        for curriculum, (target, space) in product(curricula(), spaces.items()):
            first = SOURCES.index(curriculum[0].name) if curriculum else 0
            if first % count != number or (target, key(curriculum)) in done:
                continue
            row = {"format": 1, "target": target, "curriculum": key(curriculum)}
            row |= {
                name: round(value, 4) for name, value in measure(space, target, curriculum).items()
            }
            row["stage tokens"] = space.tree.stages.job(curriculum).tokens if curriculum else 0
            row["pool tokens"] = len(space.fold.examples.ids)
            with TABLE.open("a") as file:
                file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main()
