"""`time_limit`: which trials fit, and how large the finals may be."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, shortened
from tacl_peft.data.target import Part
from tacl_peft.runs.result import Shrunk
from tacl_peft.searching.forecast import Forecast

_SAFETY = 1.08  # a forecast is from a few steps
_FINALS_SHARE = 0.4  # of the limit: the most that the search leaves for them
_BATCH_SHARE = 1 / 3  # of the search's time left, after which it looks at the clock again
_SHORTEST_CUT = 0.3  # of a stage's steps; less would add little to the rung before
_STEP_SHARES = [n / 20 for n in range(19, 0, -1)]  # of a final, once it is down to one seed


class Clock:
    """A run's time left, in the forecast's seconds. It learns how far off those are."""

    def __init__(self, limit: float, now: Callable[[], float]) -> None:
        self.limit, self._now = limit, now
        self._foreseen = self._taken = limit / 50  # so that one short batch does not set the pace

    def left(self) -> float:
        return (self.limit - self._now()) * self._foreseen / self._taken / _SAFETY

    @contextmanager
    def timing(self, foreseen: float) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._foreseen += foreseen
        self._taken += time.perf_counter() - started


@dataclass
class Deadline:
    """The limit on one part of the target."""

    clock: Clock
    forecast: Forecast
    parts: Sequence[Part]  # this one, and those after it
    all_parts: int
    other_starts: int  # among the later parts; each trains the stages again
    may_cut: bool  # the last trial, to the steps that there is time for
    _owed: float = 0  # to the later parts' searches

    def next_batch(
        self, waiting: Sequence[Curriculum], probe: str
    ) -> tuple[list[Curriculum], float]:
        """Give the trials to run before the next look at the clock, and their seconds."""
        share = _FINALS_SHARE * self.clock.limit * len(self.parts) / self.all_parts
        finals = min(self._finals(None), max(share, self._finals(self._sizes()[-1])))
        room = self.clock.left() - finals - self._owed
        batch, seconds, owed = list[Curriculum](), 0.0, 0.0
        self.forecast.counted.clear()
        for trial in waiting:
            own, later = self._cost(trial, probe, len(waiting))
            if seconds + owed + own + later > (_BATCH_SHARE if batch else 1) * room:
                break
            batch, seconds, owed = [*batch, trial], seconds + own, owed + later
        if not batch and self.may_cut and (cut := self._cut(waiting[0], probe, room)):
            batch, (seconds, owed) = [cut], self._cost(cut, probe, 1)
        self._owed += owed
        return batch, seconds

    def size_finals(self, winner: Curriculum, at_most: Shrunk | None) -> Shrunk | None:
        """Give the largest size at which this part's finals and the later ones fit."""
        self.forecast.counted.clear()
        room = self.clock.left() - self.forecast.stages(winner) - (self._owed if winner else 0)
        sizes = self._sizes()
        for size in sizes[sizes.index(at_most) :]:
            if self._finals(size, arms=2 if winner else 1) <= room:
                return size
        if len(self.parts) == self.all_parts:
            log.warning(
                "The time limit is too short even for the smallest finals. They run even so. "
                "Raise the limit, or try a smaller model, --folds 1 or --set test_rows=200."
            )
        return sizes[-1]

    def _cost(self, trial: Curriculum, probe: str, among: int) -> tuple[float, float]:
        """Give a trial's seconds in this part, and in all the later ones."""
        forecast = self.forecast
        stages, again = forecast.stages(trial, among), forecast.probe(trial, probe, among, True)
        own = stages + forecast.probe(trial, probe, among)
        return own, self.other_starts * own + len(self.parts[1:]) * again

    def _cut(self, trial: Curriculum, probe: str, room: float) -> Curriculum | None:
        self.forecast.counted.clear()
        whole = sum(self._cost(trial, probe, 1))
        stages = whole - sum(self._cost(trial, probe, 1))  # which are counted by now
        share = 1 - (whole - room) / stages if stages > 0 else 0
        if share < _SHORTEST_CUT:
            return None
        return shortened(trial, max(1, int(share * (trial[-1].steps or 0))))

    def _sizes(self) -> list[Shrunk | None]:
        """List the finals' sizes, the largest first. The steps go last, since they ship."""
        by_seeds = (Shrunk(seeds, 1.0) for seeds in range(self.forecast.final_seeds, 0, -1))
        return [None, *by_seeds, *(Shrunk(1, share) for share in _STEP_SHARES)]

    def _finals(self, size: Shrunk | None, arms: int = 2) -> float:
        return sum(self.forecast.finals(part, arms, size) for part in self.parts)
