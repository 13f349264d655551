"""The winner and direct fine-tuning, trained alike on the same seeds, and then tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, spell
from tacl_peft.data.target import Part
from tacl_peft.engine.job import Trained, Weights
from tacl_peft.errors import TaclError
from tacl_peft.runs.entries import Final
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import Journal
from tacl_peft.store.tensors import is_intact, write_weights
from tacl_peft.training.tree import Tree
from tacl_peft.training.workers import Workers

Rates = Mapping[Curriculum, float]


@dataclass(frozen=True)
class Finals:
    """The finals of one part. Only the part whose model ships leaves weights in the run."""

    part: Part
    tree: Tree
    workers: Workers
    journal: Journal
    run: RunFolder

    def keep_node(self, winner: Curriculum) -> None:
        """Copy the winner's node into the run, which then needs no store."""
        node, ranks = self.tree.node(winner), self.workers.ranks
        if node is None or ranks.from_first(lambda: is_intact(self.run.node(node))):
            return

        def copy(curricula: Sequence[Curriculum]) -> list[None]:
            write_weights(self.run.node(node), _alive(self.tree.weights(curricula)[0], winner), {})
            return [None]

        list(self.workers.spread(copy, [winner]))  # a single item goes to the first process

    def test(self, rates: Rates) -> dict[Curriculum, list[Final]]:
        """Give each curriculum's final for every seed, and train those that the journal lacks."""
        nodes = {curriculum: self.tree.node(curriculum) for curriculum in rates}
        fold, ranks = self.part.fold, self.workers.ranks
        # Seed 0 is the one that ships.
        seeds = range(self.workers.tuner.settings.final_seeds) if fold is None else [1 + fold]
        done = {(final.node, final.seed): final for final in self.journal.of(Final)}
        lost = ranks.from_first(
            lambda: [n for n in nodes.values() if 0 in seeds and not is_intact(self.run.final(n))]
        )
        todo = [
            (curriculum, seed)
            for curriculum, node in nodes.items()
            for seed in seeds
            if (node, seed) not in done or (seed == 0 and node in lost)
        ]
        if todo:
            log.info(f"Finals: {' and '.join(map(spell, rates))}, {len(todo)} to train.")
        for results in self.workers.spread(partial(self._train, rates), todo):
            for final, weights in results:
                if weights and ranks.is_first:
                    write_weights(self.run.final(final.node), weights, {})
                done[final.node, final.seed] = final
                self.journal.append([final])
        return {c: [done[node, seed] for seed in seeds] for c, node in nodes.items()}

    def _train(
        self, rates: Rates, todo: Sequence[tuple[Curriculum, int]]
    ) -> list[tuple[Final, Weights | None]]:
        """Give each final's test predictions, and for the first seed its weights."""
        engine, test, kind = self.workers.tuner.engine, self.part.test, self.part.test.kind
        curricula, seeds = zip(*todo, strict=True)
        starts = map(_alive, self.tree.weights(curricula), curricula)
        jobs = list(map(self.workers.tuner.final_job, starts, (rates[c] for c in curricula), seeds))
        tuned = list(map(_alive, engine.train(jobs, "Finals"), curricula))
        # With no test rows, one of the pool's shows whether a final's logits are finite.
        found = engine.predict(tuned, engine.base.tokenize(test.texts or self.part.pool.texts[:1]))
        results = []
        for (curriculum, seed), weights, logits in zip(todo, tuned, found, strict=True):
            _alive(weights if np.isfinite(logits).all() else None, curriculum)
            own = logits[: len(test)].astype(float)
            shares = kind.probabilities(own)
            confidence = [] if shares is None else shares.max(1).round(4).tolist()
            final = Final(self.tree.node(curriculum), seed, kind.decide(own).tolist(), confidence)
            results.append((final, None if seed else weights))
        return results


def _alive(weights: Trained, curriculum: Curriculum) -> Weights:
    if weights is None:
        raise TaclError(
            f"Training diverged on {spell(curriculum)}, so there is no verdict. "
            "Try again with --force and a lower rate, as in --set rate=1e-4."
        )
    return weights
