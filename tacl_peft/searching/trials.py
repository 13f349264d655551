"""The search loop's callback: train each curriculum's node, and probe it."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, is_stored
from tacl_peft.errors import InputError
from tacl_peft.runs.journal import Trial
from tacl_peft.searching.deadline import Deadline
from tacl_peft.searching.probes.builtin import NodeProbe
from tacl_peft.searching.probes.candidates import Nodes
from tacl_peft.training.estimates import Estimate
from tacl_peft.training.pool_features import PoolFeatures
from tacl_peft.training.tree import Tree
from tacl_peft.training.workers import Workers

_DRAW_DIGITS = 5


@dataclass(frozen=True)
class Trials:
    tree: Tree
    workers: Workers
    probes: Mapping[str, NodeProbe]
    deadline: Deadline | None
    shared: PoolFeatures | None
    on_trials: Callable[[list[Trial]], None]  # once they are in the journal

    def try_out(self, curricula: Sequence[Curriculum], probe: str) -> Iterator[list[Trial]]:
        if not (deadline := self.deadline):
            yield from self._try(curricula, probe)
            return
        waiting, from_first = list(curricula), self.workers.ranks.from_first
        while waiting:
            batch, seconds = from_first(partial(deadline.next_batch, waiting, probe))
            with deadline.clock.timing(seconds):
                yield from self._try(batch, probe)
            if not batch or batch[-1] not in waiting:  # that one was cut short
                log.info("The time limit ends the search.")
                return
            waiting = waiting[len(batch) :]

    def _try(self, curricula: Sequence[Curriculum], probe: str) -> Iterator[list[Trial]]:
        if self.workers.ranks.count > 1:
            self._train_shared_prefixes(curricula)
        for trials in self.workers.spread(partial(self._probe, probe), curricula):
            yield trials
            self.on_trials(trials)

    def train_ahead(self, curricula: Sequence[Curriculum]) -> None:
        """Store those of the nodes that are the same for every part of the target."""
        stages = self.tree.stages
        self._store([c for c in dict.fromkeys(curricula) if is_stored(c) and stages.is_public(c)])

    def _train_shared_prefixes(self, curricula: Sequence[Curriculum]) -> None:
        """Store the nodes that several processes will need, so that only one trains each."""
        for depth in range(1, max(map(len, curricula), default=0)):
            uses = Counter(c[:depth] for c in curricula if len(c) >= depth)
            self._store([prefix for prefix in uses if uses[prefix] > 1 and is_stored(prefix)])

    def _store(self, curricula: Sequence[Curriculum]) -> None:
        list(self.workers.spread(lambda own: [None for _ in self.tree.weights(own)], curricula))

    def _probe(self, probe: str, curricula: Sequence[Curriculum]) -> list[Trial]:
        nodes = Nodes(curricula, self.tree, self.workers.tuner, self.shared)
        alive = list(nodes.curricula)
        rewards = list(self.probes[probe](nodes)) if alive else []
        if len(rewards) != len(alive):
            raise InputError(f"The probe gave {len(rewards)} rewards for {len(alive)} candidates.")
        found = dict(zip(alive, rewards, strict=True))
        return [self._trial(c, probe, found.get(c, math.nan)) for c in curricula]

    def _trial(self, curriculum: Curriculum, probe: str, found: float | Estimate) -> Trial:
        estimate = found if isinstance(found, Estimate) else Estimate(found)
        reward = float(estimate.reward) if math.isfinite(estimate.reward) else None
        noise = float(estimate.noise) if math.isfinite(estimate.noise) else 0.0
        node = self.tree.node(curriculum)
        draws = tuple(round(float(draw), _DRAW_DIGITS) for draw in estimate.draws)
        draws = draws if all(map(math.isfinite, draws)) else ()
        return Trial(curriculum, node, probe, reward, noise, bool(estimate.constant), draws)
