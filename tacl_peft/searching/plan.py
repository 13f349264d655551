"""What a search would do at the most, and how long that would take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from tacl_peft.curriculum import Curriculum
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


def search_steps(
    trials: Sequence[Rehearsed], winner: Curriculum, forecast: Forecast, again: bool
) -> list[Step]:
    """Give the steps of one part's search, which is run `again` if it is not its start's first."""
    groups: dict[tuple[int, str], list[Rehearsed]] = defaultdict(list)
    for trial in trials:
        groups[max(1, len(trial.curriculum)), trial.probe].append(trial)
    steps = []
    for (depth, probe), group in sorted(groups.items(), key=lambda item: item[0][0]):
        counted = len(forecast.counted)
        seconds = sum(
            forecast.probe(own.curriculum, probe, own.among, again)
            + forecast.stages(own.curriculum, own.among)
            for own in group
        )
        name = f"depth {depth}, probe {probe}"
        steps.append(Step(name, len(group), len(forecast.counted) - counted, seconds))
    counted, seconds = len(forecast.counted), forecast.stages(winner)
    if untried := len(forecast.counted) - counted:
        steps.append(Step("the curriculum", 0, untried, seconds))
    return steps
