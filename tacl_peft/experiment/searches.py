"""Each fold's search for a curriculum: running it, and estimating it beforehand for a plan."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from tacl_peft.config.schema import CUSTOM
from tacl_peft.console import duration, log, status
from tacl_peft.curriculum import Curriculum
from tacl_peft.engine import hardware
from tacl_peft.experiment.prepare import Experiment, offer_fitted_head, prepare
from tacl_peft.experiment.request import Request
from tacl_peft.experiment.verdict import detectable_gain
from tacl_peft.outputs import Plan, Step
from tacl_peft.runs.journal import Trial
from tacl_peft.searching.cost_model import CostModel
from tacl_peft.searching.loop import (
    Search,
    SearchResult,
    SearchRules,
    ask,
    probe_for,
    run_searches,
    tell,
)
from tacl_peft.searching.protocols import Strategy
from tacl_peft.searching.time_budget import TimeBudget
from tacl_peft.searching.trials import TrialRunner
from tacl_peft.views.rewards import RewardScale, trial_words
from tacl_peft.views.wording import sensitivity

_MOST_TRIALS = 10_000  # in a rehearsal; a user's own strategy may never stop
# With no stage to train, a search on so few rows is short, and timing it would add a tenth.
_MOST_ROWS_UNTIMED = 500

# For each curriculum and probe, the number of trials that were asked for together with it.
_Rehearsal = dict[tuple[Curriculum, str], int]


def search_folds(experiment: Experiment, budget: TimeBudget | None) -> list[SearchResult]:
    """Find each fold's winner: the whole pool's first, and then the outer folds'."""
    searches = [SearchResult(experiment.curriculum, []) for _ in experiment.folds]
    if not experiment.make_strategy:
        return searches
    status().phase, rules = "Searching", SearchRules.of(experiment.config)
    outer = range(1, len(searches))
    # All at once, since a user's own instance has to be copied before it is used.
    strategies = list(map(experiment.make_strategy, experiment.graphs))
    # A GPU has room to train the outer folds' nodes too, in case they will be needed.
    has_room = hardware.is_gpu(experiment.run.processes.device) and not budget
    firsts = experiment.by_start(range(len(searches)))[0] if has_room else [0]
    ended = _search_in_step(experiment, {n: strategies[n] for n in firsts}, rules, budget, outer)
    if not (whole := ended[0]).winner:
        return [whole, *searches[1:]]  # the outer folds have no curriculum to test
    for number, search in ended.items():
        searches[number] = search
    if whole.stopped:  # a fold must not test a longer search than the one whose model ships
        rules = replace(rules, budget=len(whole.trials), last_steps=whole.last_steps)
    groups = experiment.by_start([number for number in outer if number not in firsts])
    if budget:  # it has to see one search end before it knows what is left for the next
        groups = [[number] for group in groups for number in group]
    for place, numbers in enumerate(groups, 1):
        status().phase = phase = f"Outer fold {', '.join(map(str, numbers))} of {len(outer)}"
        log.debug(phase)
        later = [number for group in groups[place:] for number in group]
        ended = _search_in_step(
            experiment, {n: strategies[n] for n in numbers}, rules, budget, later
        )
        for number, search in ended.items():
            searches[number] = search
    return searches


def _search_in_step(
    experiment: Experiment,
    strategies: Mapping[int, Strategy],
    rules: SearchRules,
    budget: TimeBudget | None,
    later: Sequence[int],
) -> dict[int, SearchResult]:
    """Search some folds side by side, so that their new nodes train together."""
    run, starts, first, searches = experiment.run, experiment.starts, min(strategies), []
    if budget:
        later_bases = {starts[number] for number in later} - {starts[first]}
        budget.begin_search(experiment.cost_model(first), len(later), len(later_bases))
    for number, strategy in strategies.items():
        fold = experiment.folds[number]
        runner = TrialRunner(run, fold, experiment.probes, budget, partial(_on_trials, experiment))
        journalled = [trial for trial in run.journal.of(Trial) if trial.fold == fold.number]
        is_free = runner.is_free if budget else None
        searches.append(Search(strategy, runner, journalled, rules, is_free))
    return dict(zip(strategies, run_searches(searches, runner.train_ahead), strict=True))


def _on_trials(experiment: Experiment, trials: list[Trial]) -> None:
    fold = trials[0].fold
    done = [trial for trial in experiment.run.journal.of(Trial) if trial.fold == fold]
    scale = RewardScale.of(trials[0].probe, experiment.target.task.metric, done)
    for number, trial in enumerate(trials, len(done) - len(trials) + 1):
        log.debug(f"Trial {number}: {trial_words(trial, scale, steps=True)}")
    if fold is None:
        follow_leader(experiment)


def follow_leader(experiment: Experiment) -> None:
    """Make the best trial so far the run's draft, by the probe that the search began with."""
    run, fold = experiment.run, experiment.folds[0]

    def follow() -> None:
        trials = [trial for trial in run.journal.of(Trial) if trial.fold is None]
        rivals = [t for t in trials if t.probe == trials[0].probe and t.reward is not None]
        rivals.sort(key=lambda trial: (trial.constant, -(trial.reward or 0)))
        ready = (t for t in rivals if fold.tree.is_ready(t.stages))
        if leader := next(ready, None):
            scale = RewardScale.of(leader.probe, fold.task.metric, trials)
            status().best = f"best of {len(trials)} trials: {trial_words(leader, scale)}"
        offer_fitted_head(run, fold, experiment.starts[0], leader.stages if leader else ())

    run.processes.from_first(follow)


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
    """Count only the finals from here on. The plan allowed for a long search, and a winner."""
    if status().ends < math.inf:
        costs, target = experiment.cost_model(0), experiment.target
        seconds = sum(costs.finals(target, part, 2 if winner else 1) for part in target.parts)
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
