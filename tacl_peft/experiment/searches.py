"""Each fold's search for a curriculum."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tacl_peft.console import log, status
from tacl_peft.engine import hardware
from tacl_peft.experiment.prepare import Experiment, offer_fitted_head
from tacl_peft.runs.journal import Trial
from tacl_peft.searching.loop import (
    Search,
    SearchResult,
    SearchRules,
    run_searches,
)
from tacl_peft.searching.protocols import Strategy
from tacl_peft.searching.time_budget import TimeBudget
from tacl_peft.searching.trials import TrialRunner
from tacl_peft.views.rewards import RewardScale, trial_words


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
