"""A run's time limit, as each part of the target meets it."""

from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.curriculum import Curriculum
from tacl_peft.runs.journal import Journal, Sized
from tacl_peft.runs.result import Shrunk
from tacl_peft.searching.deadline import Clock, Deadline
from tacl_peft.searching.forecast import Forecast


class TimeLimit:
    def __init__(self, setup: Setup[TargetInputs], clock: Clock) -> None:
        self._setup, self._clock = setup, clock

    def deadline(self, number: int, forecast: Forecast) -> Deadline:
        parts, starts = self._setup.inputs.target.parts, self._setup.identity.starts
        other_starts = len(set(starts) - set(starts[: number + 1]))
        may_cut = self._setup.request.config.strategy == "halving"
        return Deadline(self._clock, forecast, parts[number:], len(parts), other_starts, may_cut)

    def size_finals(
        self, deadline: Deadline, journal: Journal, winner: Curriculum, at_most: Shrunk | None
    ) -> Shrunk | None:
        """Fit a part's finals to the time left. A run that resumes keeps the size that it chose."""
        limit = self._clock.limit
        if not any(sized.limit == limit for sized in journal.of(Sized)):
            shrunk = self._setup.ranks.from_first(lambda: deadline.size_finals(winner, at_most))
            journal.append([Sized(limit, shrunk)])
        return next(sized.shrunk for sized in journal.of(Sized) if sized.limit == limit)
