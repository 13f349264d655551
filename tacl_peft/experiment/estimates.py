"""A run's time, estimated beforehand: the plan of `--dry-run`, and the countdown."""

import math
import time
from collections import defaultdict
from random import Random

from tacl_peft.config.schema import CUSTOM
from tacl_peft.console import duration, log, status
from tacl_peft.curriculum import Curriculum
from tacl_peft.experiment.candidates import Direct
from tacl_peft.experiment.prepare import Experiment, prepare
from tacl_peft.experiment.request import Request
from tacl_peft.experiment.verdict import detectable_gain
from tacl_peft.outputs import Plan, Step
from tacl_peft.runs.journal import Final
from tacl_peft.searching.cost_model import CostModel
from tacl_peft.searching.loop import (
    SearchRules,
    ask,
    probe_for,
    tell,
)
from tacl_peft.searching.protocols import Strategy
from tacl_peft.views.wording import sensitivity

_MOST_TRIALS = 10_000  # in a rehearsal; a user's own strategy may never stop
# With no stage to train, a search on so few rows is short, and timing it would add a tenth.
_MOST_ROWS_UNTIMED = 500

# For each curriculum and probe, the number of trials that were asked for together with it.
_Rehearsal = dict[tuple[Curriculum, str], int]


def plan_run(request: Request) -> Plan:
    """Load all that a run needs, and estimate it. This writes nothing but the Hub's cache."""
    with prepare(request) as experiment:
        config, target, sources = experiment.config, experiment.target, experiment.sources
        steps, final_seconds = _estimate(experiment)
        steps.append(Step("setting up, as just now", 0, 0, time.perf_counter() - request.started))
        return Plan(
            target=target.task.name,
            model=experiment.starts[0].model,
            pooling=experiment.starts[0].pooling,
            strategy=config.strategy,
            sources={name: source.rows for name, source in sources.by_name.items()},
            skipped=sources.skipped,
            steps=steps,
            seconds=sum(step.seconds for step in steps),
            final_seconds=final_seconds,
            time_limit=config.time_limit,
            detectable_gain=detectable_gain(len(target.test), len(target.folds)),
            effort=config.effort,
            grown=list(experiment.folds[0].tree.grown),
        )


def announce_plan(experiment: Experiment) -> None:
    """Say what gain the run could detect, and start the status line's countdown."""
    config, target = experiment.config, experiment.target
    rows = len(target.task.in_scope(target.test))
    if rows:
        log.info(sensitivity(rows, detectable_gain(rows, len(target.folds))))
    graphs = experiment.graphs
    if graphs and not graphs[0].stages and len(target.whole.pool) <= _MOST_ROWS_UNTIMED:
        return
    # A user's own strategy is not rehearsed, since it would see calls that are no search's.
    if status().is_shown and not config.strategy.startswith(CUSTOM):
        planned = sum(step.seconds for step in _estimate(experiment)[0])
        seconds = max(0, min(planned, (config.time_limit or math.inf) - experiment.run.seconds()))
        log.info(f"With effort {config.effort}, this takes up to about {duration(seconds)}.")
        status().ends = time.monotonic() + seconds


def shorten_countdown(experiment: Experiment, winner: Curriculum) -> None:
    """Count only the finals that are left. The plan allowed for a long search, and a winner."""
    if status().ends == math.inf:
        return
    target, costs, tuned = experiment.target, experiment.cost_model(0), 2 if winner else 1
    seconds = sum(costs.finals(target, part, tuned) for part in target.parts)
    if any(final.model == Direct.name for final in experiment.run.journal.of(Final)):
        seconds -= costs.finals(target, target.whole, 1) - costs.finals(target, target.whole, 0)
    status().ends = min(status().ends, time.monotonic() + seconds)


def _estimate(experiment: Experiment) -> tuple[list[Step], float]:
    """Give the run's steps, and the finals' seconds. Outer folds try what the whole pool does."""
    target, trials, winner = experiment.target, _Rehearsal(), experiment.curriculum
    if experiment.make_strategy:
        strategy = experiment.make_strategy(experiment.graphs[0])
        trials = _rehearse(strategy, SearchRules.of(experiment.config))
        winner = tuple(strategy.best())
    searches, finals = {}, {}
    for numbers in experiment.by_start(range(len(target.parts))):
        counted: set[Curriculum] = set()  # folds on one base share their stages
        for n in numbers:
            costs = experiment.cost_model(n)
            costs.counted = counted
            searches[n] = _search_steps(trials, winner, costs, again=n != numbers[0])
            finals[n] = costs.finals(target, target.parts[n], 2 if trials or winner else 1)
    steps = [*searches.pop(0), Step("finals", 0, 0, finals[0])]
    if target.folds:
        outer = [step for search in searches.values() for step in search]
        counts = sum(step.trials for step in outer), sum(step.stages for step in outer)
        seconds = sum(step.seconds for step in outer) + sum(finals.values()) - finals[0]
        steps.append(Step(f"{len(target.folds)} outer folds", *counts, seconds))
    return steps, sum(finals.values())


def _rehearse(strategy: Strategy, rules: SearchRules) -> _Rehearsal:
    """Run a strategy on made-up rewards, by which going deeper always gains."""
    random, left, trials = Random(0), rules.budget or _MOST_TRIALS, _Rehearsal()
    while left > 0 and (asked := ask(strategy, rules.width)):
        for curriculum in asked[:left]:
            tell(strategy, curriculum, len(curriculum) + random.random(), noise=0.0)
            trials.setdefault((curriculum, probe_for(strategy, rules)), len(asked))
        left -= len(asked)
    return trials


def _search_steps(
    trials: _Rehearsal, winner: Curriculum, costs: CostModel, again: bool
) -> list[Step]:
    """Estimate one fold's search, by depth and probe. It runs `again` if its base has had one."""
    groups: dict[tuple[int, str], list[tuple[Curriculum, int]]] = defaultdict(list)
    for (curriculum, probe), among in trials.items():
        groups[max(1, len(curriculum)), probe].append((curriculum, among))
    steps = []
    for (depth, probe), group in sorted(groups.items(), key=lambda item: item[0][0]):
        counted = len(costs.counted)
        seconds = sum(costs.probe(c, probe, n, again) + costs.stages(c, n) for c, n in group)
        name = f"depth {depth}, probe {probe}"
        steps.append(Step(name, len(group), len(costs.counted) - counted, seconds))
    counted, seconds = len(costs.counted), costs.stages(winner)
    if untried := len(costs.counted) - counted:
        steps.append(Step("the curriculum", 0, untried, seconds))
    return steps
