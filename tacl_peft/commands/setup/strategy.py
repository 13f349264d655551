"""The strategy, the probes and the graph that a config names."""

import sys
from collections.abc import Callable, Sequence

from tacl_peft.config.schema import ROOT, Config
from tacl_peft.curriculum import NAMES, Stage
from tacl_peft.errors import InputError, check_known
from tacl_peft.searching.loop import Rules
from tacl_peft.searching.probes.builtin import PROBES, NodeProbe
from tacl_peft.searching.strategies.graph import Graph, Strategy
from tacl_peft.searching.strategies.greedy import Greedy
from tacl_peft.searching.strategies.halving import Halving
from tacl_peft.searching.strategies.mcts import Mcts, PublishedMcts
from tacl_peft.searching.strategies.random import RandomPath

MakeStrategy = Callable[[Graph], Strategy]


def choose_strategy(config: Config) -> MakeStrategy:
    mcts, halving = config.mcts, config.halving
    shared = config.seed, config.simulations(), mcts.exploration, mcts.rollout
    cuts = config.halving_steps(), halving.keep, halving.finalists, halving.beam
    makers: dict[str, MakeStrategy] = {
        "halving": lambda graph: Halving(
            graph, *cuts, spared_of(config, graph.stages), halving.paired
        ),
        "greedy": lambda graph: Greedy(graph, config.as_published),
        "mcts": lambda graph: Mcts(graph, *shared, mcts.widening),
        "random": lambda graph: RandomPath(graph, config.seed),
    }
    if config.as_published:
        makers["mcts"] = lambda graph: PublishedMcts(graph, *shared)
    check_known("strategy", config.strategy, makers)
    return makers[config.strategy]


def spared_of(config: Config, stages: Sequence[Stage]) -> list[str]:
    """Name the stages that `halving.spared` means. There, `names` is any stage against names."""
    spared = config.halving.spared
    return [s.name for s in stages if s.name in spared or (NAMES in spared and NAMES in s.tasks)]


def choose_probes(config: Config, own: NodeProbe | None) -> dict[str, NodeProbe]:
    """Give the probes by name, with the user's `own` among them."""
    probes = {**PROBES, config.probe_name(): own} if own else dict(PROBES)
    for name in config.probe_name(), config.probe.screen:
        check_known("probe", name, probes)
    return probes


def rules_of(config: Config) -> Rules:
    width = 1 if config.as_published else config.width
    if config.strategy == "halving" or (config.strategy == "greedy" and config.time_limit):
        width = sys.maxsize  # a whole rung or depth, whose trials do not depend on each other
    return Rules(
        width, config.budget, config.probe_name(), config.probe.screen, config.as_published
    )


def make_graph(
    stages: Sequence[Stage], depth: int, pairs: Sequence[tuple[str, str]] | None
) -> Graph:
    ordered = tuple(stages)
    if pairs is None:
        return Graph(ordered, depth)
    edges = {(None if start == ROOT else start, end) for start, end in pairs}
    if all(start is not None for start, _ in edges):
        edges |= {(None, stage.name) for stage in ordered}
    graph = Graph(ordered, depth, frozenset(edges))
    if not graph.next_stages(()):
        raise InputError(
            f"No edge leads from {ROOT} to a source. Add one, as [{ROOT}, {ordered[0].name}]."
        )
    return graph
