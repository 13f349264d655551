"""The search loop's callback: train each curriculum's node, probe it, and journal the trial."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, is_stored
from tacl_peft.errors import InputError
from tacl_peft.outputs import Estimate
from tacl_peft.runs.journal import Trial
from tacl_peft.searching.probes import NodeProbe, Nodes, held_out_rows
from tacl_peft.searching.time_budget import TimeBudget
from tacl_peft.training.fold import Fold
from tacl_peft.training.run import Run

_DRAW_DIGITS = 5


@dataclass(frozen=True)
class TrialRunner:
    """Runs the trials of one fold."""

    run: Run
    fold: Fold
    probes: Mapping[str, NodeProbe]
    budget: TimeBudget | None
    on_trials: Callable[[list[Trial]], None]  # is told of new ones

    def __call__(self, curricula: Sequence[Curriculum], probe: str) -> Iterator[Trial]:
        """Run as many of these trials as the time budget admits."""
        if not self.budget:
            yield from self._run_all(curricula, probe)
            return
        waiting = list(curricula)
        while waiting:
            admit = partial(self.budget.admit, waiting, probe)
            admitted, seconds = self.run.processes.from_first(admit)
            with self.budget.timing(seconds):
                yield from self._run_all(admitted, probe)
            if not admitted or admitted[-1] not in waiting:  # that one was cut short
                log.info("The time limit ends the search.")
                return
            waiting = waiting[len(admitted) :]

    def is_free(self, curriculum: Curriculum) -> bool:
        """Say whether a trial needs no stage to be trained."""
        return self.run.processes.from_first(partial(self.fold.tree.is_ready, curriculum))

    def train_ahead(self, curricula: Sequence[Curriculum]) -> None:
        """Train together those nodes that are the same for every fold."""
        is_public = self.fold.tree.stages.is_public
        self._store([c for c in dict.fromkeys(curricula) if is_stored(c) and is_public(c)])

    def _run_all(self, curricula: Sequence[Curriculum], probe: str) -> list[Trial]:
        if self.run.processes.count > 1:
            # A node that several processes will need is stored first, so that only one trains it.
            for depth in range(1, max(map(len, curricula), default=0)):
                uses = Counter(c[:depth] for c in curricula if len(c) >= depth)
                self._store([prefix for prefix in uses if uses[prefix] > 1 and is_stored(prefix)])
        return self.run.once(
            Trial,
            {(self.fold.number, curriculum, probe): curriculum for curriculum in curricula},
            partial(self._probe, probe),
            self.fold.cohort_size(),
            on_batch=self.on_trials,
        )

    def _store(self, curricula: Sequence[Curriculum]) -> None:
        def train(some: Sequence[Curriculum]) -> list[None]:
            return [None for _ in self.fold.tree.weights(some)]

        list(self.run.share_out(train, curricula, self.fold.cohort_size()))

    def _probe(self, probe: str, curricula: Sequence[Curriculum]) -> list[Trial]:
        nodes = Nodes(curricula, self.fold)
        alive = list(nodes.curricula)
        rewards = list(self.probes[probe](nodes)) if alive else []
        if len(rewards) != len(alive):
            raise InputError(f"The probe gave {len(rewards)} rewards for {len(alive)} candidates.")
        by_curriculum = dict(zip(alive, rewards, strict=True))
        return [self._trial(c, probe, by_curriculum.get(c, math.nan)) for c in curricula]

    def _trial(self, curriculum: Curriculum, probe: str, answer: float | Estimate) -> Trial:
        estimate = answer if isinstance(answer, Estimate) else Estimate(answer)
        draws = tuple(round(float(draw), _DRAW_DIGITS) for draw in estimate.draws)
        return Trial(
            curriculum,
            self.fold.tree.node(curriculum),
            probe,
            reward=float(estimate.reward) if math.isfinite(estimate.reward) else None,
            noise=float(estimate.noise) if math.isfinite(estimate.noise) else 0.0,
            constant=bool(estimate.constant),
            draws=draws if all(map(math.isfinite, draws)) else (),
            rows=held_out_rows(probe, self.fold),
            fold=self.fold.number,
        )
