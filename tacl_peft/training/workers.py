"""Work that is shared among the processes, and accounted for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tacl_peft.training.ledger import Ledger
from tacl_peft.training.ranks import Ranks
from tacl_peft.training.tuner import Tuner

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Workers:
    """The processes, as they work on one part of the target."""

    ranks: Ranks
    ledger: Ledger
    tuner: Tuner

    def spread(
        self, work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]
    ) -> Iterator[list[R]]:
        """Share `items` among the processes, a cohort's worth at a time, and journal the cost."""
        engine, typical = self.tuner.engine, self.tuner.final_job({}, rate=0, number=0)
        each = min(self.ranks.share(engine.cohort_size(typical)))
        for results in self.ranks.rounds(work, items, each):
            self.ledger.record(engine)
            yield results
