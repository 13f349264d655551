"""Tables that try probes and strategies on the real trials that `record.py` made.

A curriculum's true worth is the test score of its final. Scores are in points.
"""

from statistics import fmean

import numpy as np

from benchmarks.choices.record import LONG, SHORT, SOURCES, TARGETS, key, read_table
from tacl_peft.config.resolve import resolve_config
from tacl_peft.config.schema import Config
from tacl_peft.curriculum import Stage
from tacl_peft.searching.loop import ask, tell
from tacl_peft.searching.protocols import Graph
from tacl_peft.searching.strategies import strategy_factory

PROBES = (
    *("ridge", "score", "loss", "calibrated", "fisher", "distance"),
    *("score, 4 folds", "loss, 4 folds", "calibrated, 4 folds"),
)
GRAPH = Graph(tuple(Stage((name,), LONG) for name in SOURCES), depth=2)
SEEDS = range(20)


def firsts(table, target, steps, column):
    return np.array([table[target, f"{name}:{steps}"][column] for name in SOURCES])


def regret(rewards, worths, k):
    """The best worth, less the best among the k highest rewards. Ties are broken at random."""
    random = np.random.default_rng(0)
    orders = (np.lexsort((random.random(len(rewards)), -rewards)) for _ in range(500))
    return 100 * fmean(worths.max() - worths[order[:k]].max() for order in orders)


def probes():
    table = read_table()
    worths = {target: firsts(table, target, LONG, "test") for target in TARGETS}
    for probe in (*PROBES, None):
        rewards = {t: firsts(table, t, LONG, probe) if probe else 0 * worths[t] for t in TARGETS}
        means = {k: fmean(regret(rewards[t], worths[t], k) for t in TARGETS) for k in (1, 3)}
        row = {"Probe": f"`{probe}`" if probe else "chance"}
        yield row | {f"At {k}": f"{mean:.1f}" for k, mean in means.items()}


def replay(table, target, settings):
    """The answer's test score, and the tokens trained to find it, by stages and by probes."""
    lengths = [Config().batch_size * steps for steps in (SHORT, LONG)]
    config = resolve_config({"halving.rows": lengths, "depth": 2}, settings)
    strategy, folds = strategy_factory(config)(GRAPH), config.probe.folds
    thorough = f"{config.probe.name}, 4 folds" if folds > 1 else config.probe.name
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


def by_target(scores):
    names = *(f"`{target}`" for target in TARGETS), "Mean"
    return {
        name: f"{score:.1f}" for name, score in zip(names, (*scores, fmean(scores)), strict=True)
    }


def strategies():
    table = read_table()
    yield {"Strategy": "direct"} | by_target([100 * table[t, ""]["test"] for t in TARGETS])
    for name, settings in STRATEGIES.items():
        runs = [[replay(table, t, settings | {"seed": seed}) for seed in SEEDS] for t in TARGETS]
        scores, stage_tokens, probe_tokens = np.mean(runs, axis=1).T
        yield {"Strategy": name, **by_target(scores)} | {
            "Stages": f"{stage_tokens.mean() / 1000:.0f}",
            "With probes": f"{(stage_tokens + probe_tokens).mean() / 1000:.0f}",
        }


TABLES = probes, strategies
