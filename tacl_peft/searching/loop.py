"""The search: ask, try, tell. It reaches the model through one callback, and opens no file."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tacl_peft.curriculum import Curriculum
from tacl_peft.errors import InputError
from tacl_peft.runs.entries import Trial
from tacl_peft.runs.journal import Journal
from tacl_peft.runs.result import Stopped
from tacl_peft.searching.strategies.graph import Screener, Strategy

# Given curricula and a probe's name, it yields their trials in order, a few at a time as they
# end. When time is up it leaves the rest out.
TryOut = Callable[[Sequence[Curriculum], str], Iterable[Sequence[Trial]]]


@dataclass(frozen=True)
class Rules:
    width: int  # trials that are asked for at once
    budget: int | None  # the most trials
    probe: str
    screen: str  # the cheap probe, for a strategy that screens
    constant_may_win: bool


@dataclass(frozen=True)
class Searched:
    winner: Curriculum
    trials: list[Trial]  # a repeated one is there again, since it counts towards the budget
    stopped: Stopped | None = None


def run_search(strategy: Strategy, try_out: TryOut, journal: Journal, rules: Rules) -> Searched:
    """Run `strategy` to its end. A trial that the journal holds is told, and not tried again."""
    known = {(trial.stages, trial.probe): trial for trial in journal.of(Trial)}
    told: list[Trial] = []
    stopped: Stopped | None = None
    while not stopped and (asked := ask(strategy, rules.width)):
        probe = probe_for(strategy, rules)
        # The budget cuts what was asked, and not the width, so it changes no earlier trial.
        if rules.budget is not None and len(told) + len(asked) > rules.budget:
            asked, stopped = asked[: rules.budget - len(told)], "budget"
        for trials in try_out([c for c in dict.fromkeys(asked) if (c, probe) not in known], probe):
            journal.append(trials)
            known |= {(trial.stages, probe): trial for trial in trials}
        for curriculum in asked:
            if not (trial := known.get((curriculum, probe))):
                stopped = "time_limit"
                break
            tell(strategy, curriculum, _reward(trial, rules.constant_may_win), trial.noise)
            told.append(trial)
    return Searched(tuple(strategy.best()), told, stopped)


def ask(strategy: Strategy, width: int) -> list[Curriculum]:
    asked = [tuple(curriculum) for curriculum in strategy.ask(width)]
    if len(asked) > width:
        raise InputError(f"The strategy gave {len(asked)} curricula, asked for at most {width}.")
    return asked


def probe_for(strategy: Strategy, rules: Rules) -> str:
    """Name the probe for the trials that the strategy last asked for."""
    return rules.screen if isinstance(strategy, Screener) and strategy.screening else rules.probe


def tell(strategy: Strategy, curriculum: Curriculum, reward: float, noise: float) -> None:
    if isinstance(strategy, Screener):
        strategy.tell(curriculum, reward, noise)
    else:
        strategy.tell(curriculum, reward)


def _reward(trial: Trial, constant_may_win: bool) -> float:
    if trial.reward is None or (trial.constant and not constant_may_win):
        return -math.inf
    return trial.reward
