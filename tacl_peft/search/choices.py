"""The strategy and the probes that a config names."""

from collections.abc import Callable
from dataclasses import dataclass

from tacl_peft.config import Config
from tacl_peft.errors import InputError, suggest
from tacl_peft.search.probes.builtin import PROBES, NodeProbe
from tacl_peft.strategies.graph import Graph, Screener, Strategy
from tacl_peft.strategies.greedy import Greedy
from tacl_peft.strategies.halving import Halving
from tacl_peft.strategies.mcts import Mcts, PublishedMcts
from tacl_peft.strategies.random import RandomPath

MakeStrategy = Callable[[Graph], Strategy]


@dataclass(frozen=True)
class NamedProbe:
    name: str
    run: NodeProbe


@dataclass(frozen=True)
class Probes:
    thorough: NamedProbe
    screen: NamedProbe

    def for_last_ask(self, strategy: Strategy) -> NamedProbe:
        return (
            self.screen if isinstance(strategy, Screener) and strategy.screening else self.thorough
        )


def choose_strategy(config: Config) -> MakeStrategy:
    mcts, halving = config.mcts, config.halving
    shared = config.seed, config.simulations(), mcts.exploration, mcts.rollout
    makers: dict[str, MakeStrategy] = {
        "halving": lambda graph: Halving(
            graph,
            config.halving_steps(),
            halving.keep,
            halving.finalists,
            halving.beam,
            halving.spared,
        ),
        "greedy": lambda graph: Greedy(graph, config.as_published),
        "mcts": lambda graph: Mcts(graph, *shared, mcts.widening),
        "random": lambda graph: RandomPath(graph, config.seed),
    }
    if config.as_published:
        makers["mcts"] = lambda graph: PublishedMcts(graph, *shared)
    if config.strategy not in makers:
        raise InputError(
            f"Unknown strategy {config.strategy!r}. {suggest(config.strategy, makers)}"
        )
    return makers[config.strategy]


def choose_probes(config: Config, own: NodeProbe | None = None) -> Probes:
    thorough = NamedProbe(config.probe_name(), own) if own else _named(config.probe_name())
    return Probes(thorough, _named(config.probe.screen))


def _named(name: str) -> NamedProbe:
    if name not in PROBES:
        raise InputError(f"Unknown probe {name!r}. {suggest(name, PROBES)}")
    return NamedProbe(name, PROBES[name])
