"""`time_limit`: which trials fit, and how many finals. No final ever trains for fewer steps."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, shortened
from tacl_peft.data.target import Target
from tacl_peft.runs.result import FinalsSize
from tacl_peft.searching.cost_model import CostModel

_SAFETY = 1.08  # an estimate is from a few steps
_FINALS_SHARE = 0.4  # of the limit: past this, further seeds and rates give way to the search
_BATCH_SHARE = 1 / 3  # of the search's time left, after which it looks at the clock again
# Of a stage's steps. Under 0.3, it would add little to the rung before.
_CUT_SHARES = [percent / 100 for percent in range(30, 100, 5)]
_EXTRAS_END = 0.9  # of the limit; the rest is for the intervals and the report


class TimeBudget:
    """Keeps a run within `limit` seconds of `elapsed`. `costs` is that of the whole pool."""

    def __init__(
        self,
        limit: float,
        elapsed: Callable[[], float],
        config: Config,
        target: Target,
        costs: CostModel,
    ) -> None:
        self.limit, self._elapsed, self._config, self._target = limit, elapsed, config, target
        self._final_costs = costs
        self._estimated = self._taken = limit / 50  # so that one short batch does not set the pace
        self.begin_search(costs, later_folds=0, later_bases=0)

    def begin_search(self, costs: CostModel, later_folds: int, later_bases: int) -> None:
        """Turn to one fold's search. The later folds repeat it, and each other base its stages."""
        self._costs, self._later_folds, self._later_bases = costs, later_folds, later_bases
        self._owed = 0.0  # to those later searches

    def admit(self, waiting: Sequence[Curriculum], probe: str) -> tuple[list[Curriculum], float]:
        """Give the trials to run before the next look at the clock, and their seconds."""
        fewest = self._finals(2, FinalsSize(1, len(self._target.folds)))
        finals = max(fewest, min(self._finals(2, None), _FINALS_SHARE * self.limit))
        room = self._left() - finals - self._owed
        admitted, seconds, owed = list[Curriculum](), 0.0, 0.0
        self._costs.counted.clear()
        for trial in waiting:
            now, later = self._trial_cost(trial, probe, len(waiting))
            fits = seconds + owed + now + later <= (_BATCH_SHARE if admitted else 1) * room
            # Its time was set aside. Without it, an outer fold would test a shorter search.
            if not (fits or self._costs.is_repeat(trial)):
                break
            admitted, seconds, owed = [*admitted, trial], seconds + now, owed + later
        may_cut = not admitted and self._config.strategy == "halving"
        if may_cut and (cut := self._cut(waiting[0], probe, room)):
            admitted, (seconds, owed) = [cut], self._trial_cost(cut, probe, 1)
        self._owed += owed
        return admitted, seconds

    @contextmanager
    def timing(self, estimate: float) -> Iterator[None]:
        """Time some work, to learn how far off the estimates are."""
        started = time.perf_counter()
        yield
        self._estimated += estimate
        self._taken += time.perf_counter() - started

    def size_finals(self, winner: Curriculum) -> FinalsSize | None:
        """Give the largest size at which the finals fit, or None if they all do.

        The other rates go first, then seeds, then outer folds. With no `winner` to test,
        fine-tuning goes last, which leaves the frozen base.
        """
        self._final_costs.counted.clear()
        room = self._left() - self._final_costs.stages(winner)
        folds, seeds = len(self._target.folds), self._config.final.seeds
        sizes = [None, *(FinalsSize(count, folds) for count in range(1 if folds else seeds, 0, -1))]
        sizes += [FinalsSize(1, count) for count in range(folds - 1, 0, -1)]
        sizes += [] if winner else [FinalsSize(0, folds)]
        for size in sizes:
            if self._finals(2 if winner else 1, size) <= room:
                return size
        log.warning(
            "The time limit is too short even for the smallest finals. They run even so. "
            "Raise the limit, or try a smaller model or --set test_rows=200."
        )
        return sizes[-1]

    def has_time_for_extras(self) -> bool:
        return self._elapsed() < _EXTRAS_END * self.limit

    def _left(self) -> float:
        """Give the time left, in the cost model's seconds."""
        # Short trials that ran faster than estimated say little of a long one.
        pace = min(1, self._estimated / self._taken)
        return (self.limit - self._elapsed()) * pace / _SAFETY

    def _finals(self, tuned: int, size: FinalsSize | None) -> float:
        parts = self._target.whole, *self._target.folds[: size.folds if size else None]
        return sum(self._final_costs.finals(self._target, part, tuned, size) for part in parts)

    def _trial_cost(self, trial: Curriculum, probe: str, among: int) -> tuple[float, float]:
        """Give a trial's seconds in this fold, and in all the later ones."""
        now = self._costs.stages(trial, among) + self._costs.probe(trial, probe, among)
        again = self._costs.probe(trial, probe, among, again=True)
        return now, self._later_bases * now + self._later_folds * again

    def _cut(self, trial: Curriculum, probe: str, room: float) -> Curriculum | None:
        """Shorten a trial's last stage to the time that there is, unless too little is left."""

        def seconds(cut: Curriculum) -> float:
            self._costs.counted.clear()
            return sum(self._trial_cost(cut, probe, 1))

        steps = (trial[-1].steps or 0) if trial else 0
        cuts = [shortened(trial, math.ceil(share * steps)) for share in _CUT_SHARES if steps]
        fitting = bisect_right(cuts, room, key=seconds)
        self._costs.counted.clear()
        return cuts[fitting - 1] if fitting else None
