"""The account of what a run has cost."""

import time
from collections import Counter

from tacl_peft.engine.loop import Engine
from tacl_peft.runs.journal import FirstModel, Journal, Work
from tacl_peft.runs.result import Cost
from tacl_peft.training.ranks import Ranks
from tacl_peft.training.tree import Tally


class Ledger:
    def __init__(self, journal: Journal, ranks: Ranks, tally: Tally, started: float) -> None:
        self._journal, self._ranks, self._tally = journal, ranks, tally
        self._clock = started  # when the time that is not in the journal yet began
        self._earlier_seconds = self._journalled_seconds()  # of the commands before this one

    def record(self, engine: Engine) -> None:
        """Journal what every process has done since the last call."""
        now, tally = time.perf_counter(), self._tally
        work = Work(
            self._ranks.rank,
            now - self._clock,
            engine.train_seconds,
            engine.train_tokens,
            tally.trained,
            list(dict.fromkeys(tally.loaded)),
            tally.rollouts,
            tally.prices,
        )
        self._clock, engine.train_seconds, engine.train_tokens = now, 0.0, 0
        tally.trained, tally.loaded, tally.rollouts, tally.prices = [], [], 0, {}
        self._journal.append(self._ranks.share(work))

    def note_first_model(self, seconds: float | None) -> None:
        """Journal when the run first had a model, if the first process has one by now."""
        if self._journal.of(FirstModel) or (seconds := self._ranks.share(seconds)[0]) is None:
            return
        self._journal.append([FirstModel(round(self._earlier_seconds + seconds, 2))])

    def seconds(self) -> float:
        """Give the time of all the run's commands, up to now."""
        return self._journalled_seconds() + time.perf_counter() - self._clock

    def _journalled_seconds(self) -> float:
        return sum(work.seconds for work in self._journal.of(Work) if work.rank == 0)

    def cost(self, precision: str) -> Cost:
        works = self._journal.of(Work)
        by_rank = Counter(work.rank for work in works for _ in work.trained)
        trained = {node for work in works for node in work.trained}
        loaded = {node for work in works for node in work.loaded}
        prices = {node: price for work in works for node, price in work.prices.items()}
        reused = [price for node, price in prices.items() if node not in trained]
        ranks = 1 + max((work.rank for work in works), default=0)
        return Cost(
            seconds=round(self._journalled_seconds(), 2),
            train_seconds=round(sum(work.train_seconds for work in works), 2),
            train_tokens=sum(work.train_tokens for work in works),
            stages_trained=by_rank.total(),
            stages_reused=len(loaded - trained),
            stages_by_rank=[by_rank[rank] for rank in range(ranks)],
            rollout_stages=sum(work.rollouts for work in works),
            reused_seconds=round(sum(price.seconds for price in reused), 2),
            reused_tokens=sum(price.tokens for price in reused),
            store_bytes=sum(price.bytes for price in prices.values()),
            precision=precision,
            first_model_seconds=next((own.seconds for own in self._journal.of(FirstModel)), None),
        )
