"""The tree of nodes: a curriculum's id, and its weights from the store or by training."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, is_stored, prefixes, spell
from tacl_peft.engine.job import Trained
from tacl_peft.engine.loop import Engine
from tacl_peft.runs.journal import Price
from tacl_peft.runs.result import TrainedStage
from tacl_peft.store import Store, read_notes
from tacl_peft.training.node_key import node_key
from tacl_peft.training.stages import Stages


@dataclass
class Tally:
    """The nodes that a process has worked with."""

    trained: list[str] = field(default_factory=list)
    loaded: list[str] = field(default_factory=list)
    rollouts: int = 0
    prices: dict[str, Price] = field(default_factory=dict)  # theirs, and their ancestors'


class Tree:
    def __init__(self, engine: Engine, stages: Stages, store: Store, tally: Tally) -> None:
        self._engine, self.stages, self._store, self._tally = engine, stages, store, tally
        self._ids: dict[Curriculum, str] = {}
        self._diverged: set[Curriculum] = set()

    def seeing(self, rows: np.ndarray) -> Self:
        """Give the tree whose stages have only these of the pool's labels."""
        return type(self)(self._engine, self.stages.seeing(rows), self._store, self._tally)

    def node(self, curriculum: Curriculum) -> str | None:
        """Give the id of a curriculum's node, or None at the root."""
        if curriculum and curriculum not in self._ids:
            job, engine = self.stages.job(curriculum), self._engine
            parent = self.node(curriculum[:-1])
            self._ids[curriculum] = node_key(engine.base.fingerprint, parent, job, engine.recipe)
        return self._ids.get(curriculum)

    def is_in_store(self, curriculum: Curriculum) -> bool:
        return is_stored(curriculum) and self._store.path(str(self.node(curriculum))).exists()

    def describe(self, curriculum: Curriculum) -> list[TrainedStage]:
        return [self.stages.describe(c, str(self.node(c))) for c in prefixes(curriculum)]

    def weights(self, curricula: Sequence[Curriculum]) -> list[Trained]:
        """Load each node, or train it from the nearest ancestor that the store has."""
        found: dict[Curriculum, Trained] = {(): {}, **dict.fromkeys(self._diverged)}
        missing: list[Curriculum] = []
        for prefix in curricula:
            while prefix not in found and prefix not in missing:
                if (weights := self._load(prefix)) is not None:
                    found[prefix] = weights
                else:
                    missing.append(prefix)
                    prefix = prefix[:-1]
        while missing:
            self._train([c for c in missing if c[:-1] in found], found)
            missing = [c for c in missing if c not in found]
        return [found[curriculum] for curriculum in curricula]

    def _load(self, curriculum: Curriculum) -> Trained:
        if not is_stored(curriculum):
            return None
        node = str(self.node(curriculum))
        weights = self._store.get(node)
        if weights is not None:
            self._tally.loaded.append(node)
            prices = json.loads(read_notes(self._store.path(node)).get("prices", "{}"))
            self._tally.prices |= {own: Price(**price) for own, price in prices.items()}
        return weights

    def _train(self, curricula: list[Curriculum], found: dict[Curriculum, Trained]) -> None:
        found |= dict.fromkeys(curricula)
        jobs = {
            c: replace(self.stages.job(c), start=start)
            for c in curricula
            if (start := found[c[:-1]]) is not None
        }
        for curriculum, weights in zip(
            jobs, self._engine.train(list(jobs.values()), "Stages"), strict=True
        ):
            found[curriculum] = weights
            if weights is None:
                log.warning(f"Training diverged on {spell(curriculum)}.")
                self._diverged.add(curriculum)
            elif is_stored(curriculum):
                node, tokens = str(self.node(curriculum)), jobs[curriculum].tokens
                seconds = round(tokens * self._engine.seconds_per_token, 3)
                size = sum(tensor.nbytes for tensor in weights.values())
                self._tally.prices[node] = Price(seconds, tokens, size)
                self._store.put(node, weights, self._notes(curriculum))
                self._tally.trained.append(node)
                log.debug(f"Trained {spell(curriculum, steps=True)} as {node}.")
            else:
                self._tally.rollouts += 1

    def _notes(self, curriculum: Curriculum) -> dict[str, str]:
        """Describe a node, with its ancestors' prices, since the store may drop those nodes."""
        lineage, prices = map(self.node, prefixes(curriculum)), self._tally.prices
        return {
            "prices": json.dumps({n: asdict(prices[n]) for n in lineage if n in prices}),
            "parent": self.node(curriculum[:-1]) or "root",
            "curriculum": spell(curriculum, steps=True),
            "model": self._engine.base.name,
        }
