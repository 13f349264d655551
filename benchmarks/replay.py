"""Try probes and strategies on the table of real trials that `record.py` made.

    python benchmarks/replay.py

A curriculum's true worth is the test score of its final. Scores are in points.
"""

from collections import defaultdict
from statistics import fmean

import click
import numpy as np
from record import LONG, SHORT, SOURCES, TARGETS, key, read_table
from scipy.stats import spearmanr

from tacl_peft.commands.setup.strategy import choose_strategy
from tacl_peft.config import Config
from tacl_peft.curriculum import Stage
from tacl_peft.searching.loop import ask, tell
from tacl_peft.searching.strategies.graph import Graph
from tacl_peft.views.tables import markdown

PROBES = (
    *("ridge", "score", "loss", "calibrated", "fisher", "distance"),
    *("score, 4 folds", "loss, 4 folds", "calibrated, 4 folds"),
)
GRAPH = Graph(tuple(Stage((name,), LONG) for name in SOURCES), depth=2)
SEEDS = range(20)


def show(title, header, rows):
    click.echo(f"\n{title}\n\n{markdown([header, *rows], cell=str)}")


def firsts(table, target, steps, column):
    return np.array([table[target, f"{name}:{steps}"][column] for name in SOURCES])


def regret(rewards, worths, k):
    """The best worth, less the best among the k highest rewards. Ties are broken at random."""
    random = np.random.default_rng(0)
    orders = (np.lexsort((random.random(len(rewards)), -rewards)) for _ in range(500))
    return 100 * fmean(worths.max() - worths[order[:k]].max() for order in orders)


def probe_rows(table):
    worths = {target: firsts(table, target, LONG, "test") for target in TARGETS}
    for probe in (*PROBES, None):
        rewards = {t: firsts(table, t, LONG, probe) if probe else 0 * worths[t] for t in TARGETS}
        means = (fmean(regret(rewards[t], worths[t], k) for t in TARGETS) for k in (1, 3))
        yield f"`{probe}`" if probe else "chance", *(f"{mean:.1f}" for mean in means)


def length_rows(table):
    for target in TARGETS:
        short, long = (firsts(table, target, steps, "ridge") for steps in (SHORT, LONG))
        tests = [firsts(table, target, steps, "test") for steps in (SHORT, LONG)]
        pairs = (short, long), tests, (short, tests[1])
        kept = "yes" if long.argmax() in np.argsort(-short)[:3] else "no"
        yield f"`{target}`", *(f"{spearmanr(*pair).statistic:.2f}" for pair in pairs), kept


def depth_rows(table):
    for target in TARGETS:
        by_depth = defaultdict(list)
        for (own, curriculum), row in table.items():
            if own == target and "test" in row and not curriculum.endswith(f":{SHORT}"):
                by_depth[curriculum.count(":")].append(100 * row["test"])
        cells = (f"{fmean(by_depth[depth]):.1f}, {max(by_depth[depth]):.1f}" for depth in (1, 2))
        yield f"`{target}`", f"{by_depth[0][0]:.1f}", *cells


def replay(table, target, settings):
    """The answer's test score, and the tokens trained to find it, by stages and by probes."""
    lengths = [Config().batch_size * steps for steps in (SHORT, LONG)]
    config = Config.model_validate({"halving": {"rows": lengths}, **settings})
    strategy, folds = choose_strategy(config)(GRAPH), config.probe_folds()
    thorough = f"{config.probe_name()}, 4 folds" if folds > 1 else config.probe_name()
    stages, probed, trials = {}, set(), 0
    while trials != config.budget and (asked := ask(strategy, config.width)):
        probe = config.probe.screen if getattr(strategy, "screening", False) else thorough
        for curriculum in asked[: config.budget - trials if config.budget else None]:
            for prefix in (curriculum[: depth + 1] for depth in range(len(curriculum))):
                stages[key(prefix)] = table[target, key(prefix)]["stage tokens"]
            row, trials = table[target, key(curriculum)], trials + 1
            probed |= {key(curriculum)} if probe != "ridge" else set()
            tell(strategy, curriculum, row[probe], row.get(f"{probe} noise", 0.0))
    answer = table[target, key(strategy.best())]
    # Each fold trains on three quarters of the pool.
    probe_tokens = len(probed) * folds * config.probe.passes * 0.75 * answer["pool tokens"]
    return 100 * answer["test"], sum(stages.values()), probe_tokens


STRATEGIES = {
    "`random`": {"strategy": "random"},
    "`greedy`": {"strategy": "greedy"},
    **{f"`mcts`, {n} trials": {"strategy": "mcts", "budget": n} for n in (8, 16, 32)},
    "`mcts`, 32 trials, `calibrated`": {"strategy": "mcts", "budget": 32, "probe": "calibrated"},
    **{f"`halving`, {n} trials": {"budget": n} for n in (9, 12)},
    "`halving`": {},
}


def strategy_rows(table):
    direct = [100 * table[target, ""]["test"] for target in TARGETS]
    yield "direct", *(f"{score:.1f}" for score in (*direct, fmean(direct))), "", ""
    for name, settings in STRATEGIES.items():
        runs = [[replay(table, t, settings | {"seed": seed}) for seed in SEEDS] for t in TARGETS]
        scores, stage_tokens, probe_tokens = np.mean(runs, axis=1).T
        tokens = (f"{own.mean() / 1000:.0f}" for own in (stage_tokens, stage_tokens + probe_tokens))
        yield name, *(f"{score:.1f}" for score in (*scores, scores.mean())), *tokens


@click.command(help=__doc__)
def main():
    table = read_table()
    show("Regret among the long first stages", ["Probe", "At 1", "At 3"], probe_rows(table))
    show(
        "Rank correlation of the sources, between short and long stages",
        ["Target", "`ridge`", "Test score", "Short `ridge`, long test", "Best in the top 3"],
        length_rows(table),
    )
    show(
        "Test scores by depth",
        ["Target", "Direct", "One stage: mean, best", "Two stages: mean, best"],
        depth_rows(table),
    )
    show(
        "Test score of the answer, and thousands of tokens trained",
        ["Strategy", *(f"`{t}`" for t in TARGETS), "Mean", "Stages", "With probes"],
        strategy_rows(table),
    )


if __name__ == "__main__":
    main()
