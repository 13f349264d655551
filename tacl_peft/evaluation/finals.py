"""The winner and direct fine-tuning, trained alike on the same seeds, and then tested."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, brief, spell
from tacl_peft.data.target import Part
from tacl_peft.engine.job import Job, Trained, Weights
from tacl_peft.errors import TaclError
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import Final, Journal
from tacl_peft.runs.predictions import Reliability
from tacl_peft.runs.result import Calibration
from tacl_peft.store import is_intact, write_weights
from tacl_peft.training.calibration import calibrated, folded_in
from tacl_peft.training.tree import Tree
from tacl_peft.training.workers import Workers


@dataclass(frozen=True)
class Finals:
    """The finals of one part. Only the part whose model ships leaves weights in the run."""

    part: Part
    tree: Tree
    workers: Workers
    journal: Journal
    run: RunFolder
    rates: Mapping[Curriculum, float]  # of the winner, and of direct
    calibrations: Mapping[Curriculum, Calibration]
    on_weights: Callable[[Curriculum, Weights], None] | None = None  # told of each first seed

    @property
    def share(self) -> float | None:
        return self.workers.tuner.settings.final.share

    def path(self, node: str | None) -> Path:
        return self.run.final(node, self.share)

    def keep_node(self, winner: Curriculum) -> None:
        """Copy the winner's node into the run, which then needs no store."""
        node, ranks = self.tree.node(winner), self.workers.ranks
        if node is None or ranks.from_first(lambda: is_intact(self.run.node(node))):
            return

        def copy(curricula: Sequence[Curriculum]) -> list[None]:
            write_weights(self.run.node(node), _alive(self.tree.weights(curricula)[0], winner), {})
            return [None]

        list(self.workers.spread(copy, [winner]))  # a single item goes to the first process

    def seeds(self) -> Sequence[int]:
        """List the finals' seeds. Seed 0 is the one that ships."""
        fold = self.part.fold
        return range(self.workers.tuner.settings.final_seeds) if fold is None else [1 + fold]

    def untrained(self) -> list["_Untrained"]:
        """List the finals that the journal lacks, or whose weights the run has lost."""
        nodes = {curriculum: self.tree.node(curriculum) for curriculum in self.rates}
        seeds, done = self.seeds(), self._done()
        lost = self.workers.ranks.from_first(
            lambda: [n for n in nodes.values() if 0 in seeds and not is_intact(self.path(n))]
        )
        return [
            _Untrained(self, curriculum, seed)
            for curriculum, node in nodes.items()
            for seed in seeds
            if (node, seed) not in done or (seed == 0 and node in lost)
        ]

    def results(self, curriculum: Curriculum) -> list[Final]:
        """Give a curriculum's final for every seed, once they are trained."""
        return [self._done()[self.tree.node(curriculum), seed] for seed in self.seeds()]

    def _done(self) -> dict[tuple[str | None, int], Final]:
        return {
            (final.node, final.seed): final
            for final in self.journal.of(Final)
            if final.share == self.share
        }


@dataclass(frozen=True)
class _Untrained:
    finals: Finals
    curriculum: Curriculum
    seed: int

    def job(self) -> Job:
        finals, curriculum = self.finals, self.curriculum
        start = _alive(finals.tree.weights([curriculum])[0], curriculum)
        return finals.workers.tuner.final_job(start, finals.rates[curriculum], self.seed)

    def test(self, trained: Trained) -> tuple[Final, Weights | None]:
        """Give its test predictions, and for the first seed its weights."""
        part, engine = self.finals.part, self.finals.workers.tuner.engine
        weights, kind = _alive(trained, self.curriculum), part.test.kind
        # With no test rows, one of the pool's shows whether the logits are finite.
        rows = engine.base.uncut.tokenize(part.test.texts or part.pool.texts[:1])
        (logits,) = engine.predict([weights], rows)
        _alive(weights if np.isfinite(logits).all() else None, self.curriculum)
        raw = logits[: len(part.test)].astype(float)
        calibration = self.finals.calibrations[self.curriculum]
        own = calibrated(raw, calibration)
        shares = kind.probabilities(own)
        final = Final(
            node=self.finals.tree.node(self.curriculum),
            seed=self.seed,
            predictions=kind.decide(own).tolist(),
            confidence=[] if shares is None else shares.max(1).round(7).tolist(),
            share=self.finals.share,
            reliability=[self._reliability(raw), self._reliability(raw / calibration.temperature)],
        )
        return final, None if self.seed else folded_in(weights, calibration)

    def _reliability(self, logits: np.ndarray) -> Reliability:
        test = self.finals.part.test
        rows = self.finals.workers.tuner.task.in_scope(test)
        return Reliability.of(*test.kind.claims(logits[rows], test.labels[rows]))


def train_finals(parts: Sequence[Finals], only_shipping: bool = False) -> None:
    """Train and test what is missing, for parts that have one start and so can share a cohort."""
    todo, workers = [own for finals in parts for own in finals.untrained()], parts[0].workers
    todo = [own for own in todo if own.seed == 0 or not only_shipping]
    if todo:
        names = dict.fromkeys(brief(spell(own.curriculum)) for own in todo)
        log.info(f"Finals: {', '.join(names)}; {len(todo)} to train.")

    def work(some: Sequence[_Untrained]) -> list[tuple[Final, Weights | None]]:
        tuned = workers.tuner.engine.train([own.job() for own in some], "Finals")
        return [own.test(weights) for own, weights in zip(some, tuned, strict=True)]

    results = chain.from_iterable(workers.spread(work, todo))
    for own, (final, weights) in zip(todo, results, strict=True):
        if weights and workers.ranks.is_first:
            write_weights(own.finals.path(final.node), weights, {})
            if own.finals.on_weights:
                own.finals.on_weights(own.curriculum, weights)
        own.finals.journal.append([final])


def _alive(weights: Trained, curriculum: Curriculum) -> Weights:
    if weights is None:
        raise TaclError(
            f"Training diverged on {spell(curriculum)}, so there is no verdict. "
            "Try again with --force and a lower rate, as in --set rate=1e-4."
        )
    return weights
