"""How long each part of a run will take, for `--dry-run`, the status line and the time limit."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.commands.setup.routes import routes_of, tools_of
from tacl_peft.commands.setup.strategy import rules_of
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.config.schema import CUSTOM
from tacl_peft.console import duration, log, status
from tacl_peft.curriculum import Curriculum
from tacl_peft.outputs import Step
from tacl_peft.runs.identity import Start
from tacl_peft.searching.forecast import Forecast
from tacl_peft.searching.plan import rehearse, search_steps
from tacl_peft.searching.speed import Speed, measure_speed
from tacl_peft.training.ledger import Ledger
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner


@dataclass(frozen=True)
class PartPlan:
    steps: list[Step]  # of its search
    finals: float  # seconds

    @property
    def seconds(self) -> float:
        return self.finals + sum(step.seconds for step in self.steps)


class Foresight:
    def __init__(self, setup: Setup[TargetInputs]) -> None:
        self._setup = setup
        self._speeds: dict[Start, Speed] = {}

    def forecast(self, number: int, tree: Tree, tuner: Tuner) -> Forecast:
        """Give one part's forecast. Each start is timed once."""
        start = self._setup.identity.starts[number]
        if start not in self._speeds:
            self._speeds[start] = measure_speed(tuner)
        return Forecast(tree, tuner, self._speeds[start])

    def plans(self) -> list[PartPlan]:
        """Give the most that each part would do. The folds are taken to try what the whole does."""
        setup, starts = self._setup, self._setup.identity.starts
        route = routes_of(setup)[0]
        trials = [] if isinstance(route, tuple) else rehearse(route, rules_of(setup.request.config))
        winner = route if isinstance(route, tuple) else tuple(route.best())
        counted: dict[Start, set[Curriculum]] = {}

        def plan(number: int) -> PartPlan:
            forecast, again = (
                self.forecast(number, *tools_of(setup, number)),
                starts[number] in counted,
            )
            forecast.counted = counted.setdefault(starts[number], set())
            finals = forecast.finals(
                setup.inputs.target.parts[number], 2 if trials or winner else 1
            )
            return PartPlan(search_steps(trials, winner, forecast, again), finals)

        # Start by start, so that each base loads once.
        numbers = sorted(range(len(starts)), key=lambda number: starts.index(starts[number]))
        plans = {number: plan(number) for number in numbers}
        return [plans[number] for number in range(len(starts))]


class Countdown:
    """Keeps the phase and the time left in the status line."""

    def __init__(self, setup: Setup[TargetInputs], foresight: Foresight, ledger: Ledger) -> None:
        config = setup.request.config
        self._limit, self._ledger = config.time_limit or math.inf, ledger
        self._folds = len(setup.inputs.target.folds)
        self._left: dict[int, PartPlan] = {}
        # A user's own strategy is not rehearsed, since it would see calls that are no search's.
        if status().is_shown and not config.strategy.startswith(CUSTOM):
            self._left = dict(enumerate(foresight.plans()))
            log.info(
                f"With effort {config.effort}, this takes up to about {duration(self._seconds())}."
            )
            self._enter(status().phase)

    def searching(self, numbers: Sequence[int]) -> None:
        folds = ", ".join(str(number) for number in numbers if number)
        self._enter("Searching" if 0 in numbers else f"Outer fold {folds} of {self._folds}")
        if folds:
            log.info(f"Outer fold {folds} of {self._folds}:")

    def testing(self, numbers: Sequence[int]) -> None:
        self._left |= {n: replace(own, steps=[]) for n, own in self._left.items() if n in numbers}
        self._enter("Finals" if 0 in numbers else status().phase)
        self._left = {n: own for n, own in self._left.items() if n not in numbers}

    def _seconds(self) -> float:
        planned = sum(plan.seconds for plan in self._left.values()) or math.inf
        return max(0, min(planned, self._limit - self._ledger.seconds()))

    def _enter(self, phase: str) -> None:
        status().phase, status().ends = phase, time.monotonic() + self._seconds()
