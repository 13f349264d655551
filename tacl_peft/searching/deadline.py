"""`time_limit`: which trials fit, when the finals and the later folds have to fit too."""

from collections.abc import Callable, Sequence

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum
from tacl_peft.data.target import Part
from tacl_peft.searching.forecast import Forecast
from tacl_peft.views.wording import duration

_SAFETY = 1.25  # a forecast is from a few steps


class Deadline:
    """The limit on one part's search. `parts` are that part, and those that come after it."""

    def __init__(
        self, limit: float, clock: Callable[[], float], forecast: Forecast, parts: Sequence[Part]
    ) -> None:
        self._limit, self._clock, self._forecast, self._parts = limit, clock, forecast, parts
        self._began: float | None = None
        self._foreseen = self._owed = 0.0

    def admit(self, trials: Sequence[Curriculum], probe: str) -> int:
        """Count how many of the first of `trials` there is time for."""
        forecast = self._forecast
        finals = sum(map(forecast.finals, self._parts))
        now = self._clock()
        self._began = self._began or now
        # The trials so far show how far off the forecast is, the more so the longer they took.
        pace = _SAFETY * (now - self._began + finals / 4) / (self._foreseen + finals / 4)
        ahead = finals
        for count, trial in enumerate(trials):
            stages = forecast.stages(trial, among=len(trials))
            probing = forecast.probe(trial, probe, among=len(trials))
            # A later fold probes the same nodes again.
            owed = self._owed + probing * len(self._parts[1:])
            ahead += stages + probing
            if now + pace * (ahead + owed) > self._limit:
                self._explain(finals, now)
                return count
            self._foreseen, self._owed = self._foreseen + stages + probing, owed
        return len(trials)

    def _explain(self, finals: float, now: float) -> None:
        is_first = self._parts[0].fold is None and not self._foreseen
        if is_first and now + _SAFETY * finals > self._limit:
            log.warning(
                f"The time limit leaves no time for a trial: {duration(now)} have gone, and the "
                f"finals take about {duration(finals)}. They run even so. Raise the limit, or "
                "shorten them with final.rate, final.seeds or --folds."
            )
        else:
            log.info("The time limit ends the search.")
