"""The search: ask, try, tell. It reaches the model through one callback, and opens no file."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from tacl_peft.config.schema import Config
from tacl_peft.curriculum import Curriculum, shortened
from tacl_peft.errors import InputError
from tacl_peft.runs.journal import Trial
from tacl_peft.runs.result import Stopped
from tacl_peft.searching.protocols import Screener, Strategy

# Given curricula and a probe's name, it gives their trials. When time is up it leaves the rest
# out, and may cut its last one short.
RunTrials = Callable[[Sequence[Curriculum], str], Iterable[Trial]]


@dataclass(frozen=True)
class SearchRules:
    width: int  # trials that are asked for at once
    budget: int | None  # the most trials
    probe: str
    screen: str  # the cheap probe, for a strategy that screens
    constant_may_win: bool
    last_steps: int | None = None  # that the budget's last trial is cut to

    @classmethod
    def of(cls, config: Config) -> Self:
        width = 1 if config.as_published else config.width
        if config.strategy == "halving" or (config.strategy == "greedy" and config.time_limit):
            width = sys.maxsize  # a whole rung or depth, whose trials do not depend on each other
        probe = config.probe
        return cls(width, config.budget, probe.name, probe.screen, config.as_published)


@dataclass(frozen=True)
class SearchResult:
    winner: Curriculum
    trials: list[Trial]  # a repeated one is there again, since it counts towards the budget
    stopped: Stopped | None = None
    last_steps: int | None = None  # if time ran out, and the last trial was cut to these


class Search:
    """Runs one strategy. The trials that a resumed run has `journalled` are not run again.

    Of the trials that are asked for together, those that `is_free` picks run first.
    """

    def __init__(
        self,
        strategy: Strategy,
        run_trials: RunTrials,
        journalled: Iterable[Trial],
        rules: SearchRules,
        is_free: Callable[[Curriculum], bool] | None = None,
    ) -> None:
        self._is_free = is_free
        self._strategy, self._run_trials = strategy, run_trials
        self._rules, self._probe = rules, rules.probe
        self._known = {(trial.stages, trial.probe): trial for trial in journalled}
        self._asked: list[Curriculum] = []
        self._told: list[Trial] = []
        self._stopped: Stopped | None = None
        self._last_steps: int | None = None

    def ask(self) -> bool:
        """Get the strategy's next trials, and say whether there are any."""
        budget, done = self._rules.budget, len(self._told)
        self._asked = [] if self._stopped else ask(self._strategy, self._rules.width)
        self._probe = probe_for(self._strategy, self._rules)
        if is_free := self._is_free:
            self._asked.sort(key=lambda c: not ((c, self._probe) in self._known or is_free(c)))
        # The budget cuts what was asked, and not the width, so it changes no earlier trial.
        if budget is not None and done + len(self._asked) > budget:
            self._asked, self._stopped = self._asked[: budget - done], "budget"
        if self._asked and done + len(self._asked) == budget and (steps := self._rules.last_steps):
            self._asked[-1], self._stopped = shortened(self._asked[-1], steps), "budget"
        return bool(self._asked)

    def untried(self) -> list[Curriculum]:
        return [c for c in dict.fromkeys(self._asked) if (c, self._probe) not in self._known]

    def run_and_tell(self) -> None:
        for trial in self._run_trials(self.untried(), self._probe):
            self._known[trial.stages, self._probe] = trial
        for curriculum in self._asked:
            if (curriculum, self._probe) in self._known:
                self._tell(self._known[curriculum, self._probe])
        if left_out := self.untried():
            self._stopped = "time_limit"
            if cut := self._cut_version(left_out[0]):
                self._tell(cut)
                self._last_steps = cut.stages[-1].steps

    def _tell(self, trial: Trial) -> None:
        reward = _reward(trial, self._rules.constant_may_win)
        tell(self._strategy, trial.stages, reward, trial.noise, trial.draws)
        self._told.append(trial)

    def _cut_version(self, curriculum: Curriculum) -> Trial | None:
        """Find the longest trial that a time limit ran in this one's place."""
        cuts = {
            steps: trial
            for (stages, probe), trial in self._known.items()
            if stages and (steps := stages[-1].steps) and stages == shortened(curriculum, steps)
            if probe == self._probe and trial not in self._told
        }
        return cuts[max(cuts)] if cuts else None

    def result(self) -> SearchResult:
        return SearchResult(
            tuple(self._strategy.best()), self._told, self._stopped, self._last_steps
        )


def run_searches(
    searches: Sequence[Search], train_ahead: Callable[[list[Curriculum]], None]
) -> list[SearchResult]:
    """Run searches to their ends, in step, so that their new nodes can train together."""
    going = searches
    while going := [search for search in going if search.ask()]:
        if len(going) > 1:
            train_ahead([curriculum for search in going for curriculum in search.untried()])
        for search in going:
            search.run_and_tell()
    return [search.result() for search in searches]


def ask(strategy: Strategy, width: int) -> list[Curriculum]:
    asked = [tuple(curriculum) for curriculum in strategy.ask(width)]
    if len(asked) > width:
        raise InputError(f"The strategy gave {len(asked)} curricula, asked for at most {width}.")
    return asked


def probe_for(strategy: Strategy, rules: SearchRules) -> str:
    """Name the probe for the trials that the strategy last asked for."""
    return rules.screen if isinstance(strategy, Screener) and strategy.screening else rules.probe


def tell(
    strategy: Strategy,
    curriculum: Curriculum,
    reward: float,
    noise: float,
    draws: Sequence[float] = (),
) -> None:
    if isinstance(strategy, Screener):
        strategy.tell(curriculum, reward, noise, draws)
    else:
        strategy.tell(curriculum, reward)


def _reward(trial: Trial, constant_may_win: bool) -> float:
    if trial.reward is None or (trial.constant and not constant_may_win):
        return -math.inf
    return trial.reward
