"""What a search would do at the most, and how long that would take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from tacl_peft.curriculum import Curriculum
from tacl_peft.data.target import Target
from tacl_peft.outputs import Step
from tacl_peft.searching.forecast import Forecast
from tacl_peft.searching.loop import Rules, ask, probe_for, tell
from tacl_peft.searching.strategies.graph import Strategy

_MOST_TRIALS = 10_000  # a user's own strategy may never stop


@dataclass(frozen=True)
class Rehearsed:
    curriculum: Curriculum
    probe: str
    among: int = field(compare=False)  # the trials that were asked for with it


def rehearse(strategy: Strategy, rules: Rules) -> list[Rehearsed]:
    """List the trials, under rewards by which going deeper always gains."""
    random, most = Random(0), rules.budget or _MOST_TRIALS
    trials: list[Rehearsed] = []
    while len(trials) < most and (asked := ask(strategy, rules.width)):
        for trial in asked[: most - len(trials)]:
            tell(strategy, trial, len(trial) + random.random(), noise=0.0)
            trials.append(Rehearsed(trial, probe_for(strategy, rules), len(asked)))
    return list(dict.fromkeys(trials))


def plan_steps(
    trials: Sequence[Rehearsed], winner: Curriculum, target: Target, forecast: Forecast
) -> tuple[list[Step], float]:
    """Give the steps of a run, and the seconds of all its finals."""
    groups: dict[tuple[int, str], list[Rehearsed]] = defaultdict(list)
    for trial in trials:
        groups[max(1, len(trial.curriculum)), trial.probe].append(trial)
    steps, probing = [], 0.0
    for (depth, probe), group in sorted(groups.items(), key=lambda item: item[0][0]):
        counted = len(forecast.counted)
        own = sum(forecast.probe(trial.curriculum, probe, trial.among) for trial in group)
        seconds = own + sum(forecast.stages(trial.curriculum, trial.among) for trial in group)
        probing += own
        name = f"depth {depth}, probe {probe}"
        steps.append(Step(name, len(group), len(forecast.counted) - counted, seconds))
    counted = len(forecast.counted)
    by_part = [forecast.finals(part, 2 if trials or winner else 1) for part in target.parts]
    seconds = forecast.stages(winner) + by_part[0]
    steps.append(Step("finals", 0, len(forecast.counted) - counted, seconds))
    if folds := len(target.folds):
        shares = sum(len(part.pool) for part in target.folds) / len(target.whole.pool)
        seconds = shares * probing + sum(by_part[1:])
        steps.append(Step(f"{folds} outer folds", folds * len(trials), 0, seconds))
    return steps, sum(by_part)
