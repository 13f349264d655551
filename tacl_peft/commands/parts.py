"""For each part of the target, a curriculum and its finals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tacl_peft.commands.drafts import Drafts
from tacl_peft.commands.foresight import Countdown, Foresight
from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.commands.setup.routes import Route, tools_of
from tacl_peft.commands.setup.strategy import rules_of
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.commands.time_limit import TimeLimit
from tacl_peft.console import log, status
from tacl_peft.curriculum import Curriculum
from tacl_peft.engine import hardware
from tacl_peft.engine.job import Weights
from tacl_peft.evaluation.calibrating import calibrate
from tacl_peft.evaluation.finals import Finals, train_finals
from tacl_peft.evaluation.rates import choose_rates
from tacl_peft.evaluation.rivals import rival_predictions
from tacl_peft.runs.journal import Final, Journal, Trial
from tacl_peft.runs.result import Arm, Calibration, Rival, Shrunk, TrainedStage
from tacl_peft.searching.deadline import Clock, Deadline
from tacl_peft.searching.loop import Search, Searched, run_searches
from tacl_peft.searching.trials import Trials
from tacl_peft.training.ledger import Ledger
from tacl_peft.training.pool_features import PoolFeatures
from tacl_peft.training.tree import Tree
from tacl_peft.training.workers import Workers
from tacl_peft.views.wording import trial_sentence


@dataclass(frozen=True)
class Outcome:
    """What one part of the target came to."""

    searched: Searched
    stages: list[TrainedStage]  # the winner's
    rates: dict[Arm, float]
    calibrations: dict[Arm, Calibration]
    finals: dict[Arm, list[Final]]  # for each seed
    rivals: dict[Rival, np.ndarray]
    shrunk: Shrunk | None

    @classmethod
    def of(cls, searched: Searched, finals: Finals, shrunk: Shrunk | None) -> Self:
        arms: dict[Arm, Curriculum] = {"curriculum": searched.winner, "direct": ()}
        return cls(
            searched,
            finals.tree.describe(searched.winner),
            {arm: finals.rates[curriculum] for arm, curriculum in arms.items()},
            {arm: finals.calibrations[curriculum] for arm, curriculum in arms.items()},
            {arm: finals.results(curriculum) for arm, curriculum in arms.items()},
            rival_predictions(finals.part, finals.workers.tuner),
            shrunk,
        )


class Tools(NamedTuple):
    """What works on one part of the target."""

    tree: Tree
    workers: Workers
    journal: Journal


class Parts:
    """Works on the whole target and on its outer folds, which are numbered from 1."""

    def __init__(
        self, setup: Setup[TargetInputs], journal: Journal, ledger: Ledger, drafts: Drafts
    ) -> None:
        self._setup, self._journal, self._ledger, self._drafts = setup, journal, ledger, drafts
        self._config, self._run = setup.request.config, setup.request.run
        self._target, self._ranks = setup.inputs.target, setup.ranks
        self._foresight, self._start = Foresight(setup), setup.identity.starts[0]
        self._shared = PoolFeatures(self._target.whole.pool) if self._target.folds else None
        self._shipping = Calibration(), Calibration()  # the whole's: its winner's, and direct's

    def run(self, routes: list[Route]) -> list[Outcome]:
        self._follow(self.equip(0))
        countdown = Countdown(self._setup, self._foresight, self._ledger)
        seconds, outcomes = self._config.time_limit, dict[int, Outcome]()
        limit = TimeLimit(self._setup, Clock(seconds, self._ledger.seconds)) if seconds else None
        self._direct_first()
        for numbers in self._groups():
            tools, whole = {number: self.equip(number) for number in numbers}, outcomes.get(0)
            first, deadline, shrunk = numbers[0], None, None  # under a limit, it is the only one
            tree, workers, journal = tools[first]
            if limit:
                deadline = limit.deadline(
                    first, self._foresight.forecast(first, tree, workers.tuner)
                )
            countdown.searching(numbers)
            searched = self._search(tools, routes, whole.searched if whole else None, deadline)
            countdown.testing(numbers)
            if limit and deadline:
                at_most = whole.shrunk if whole else None
                shrunk = limit.size_finals(deadline, journal, searched[first].winner, at_most)
            outcomes |= self._test(searched, shrunk)
        return [outcomes[number] for number in sorted(outcomes)]

    def _direct_first(self) -> None:
        """Train direct's first final before a quick search, for the draft. It is needed anyway.

        A time limit sizes the finals only after the search.
        """
        config, rates = self._config, self._config.final_rates()
        if config.effort == "quick" and len(rates) == 1 and not config.time_limit:
            whole = self.equip(0)
            status().phase = "Fine-tuning directly"
            train_finals([self._finals(0, whole, (), {(): rates[0]})], only_shipping=True)

    def _groups(self) -> list[list[int]]:
        """Group the parts that run side by side, to fill a GPU. The whole is in the first group.

        A CPU gains nothing by it, and can skip the folds' searches if direct wins. A time limit
        has to see the whole's search before it knows how long the folds' will be.
        """
        engine, starts = self._setup.engine(), self._setup.identity.starts
        gains = hardware.is_gpu(engine.device) and engine.backend.takes_cohorts
        if not gains or self._config.time_limit:
            return [[number] for number in range(len(starts))]
        return [[n for n, own in enumerate(starts) if own == s] for s in dict.fromkeys(starts)]

    def equip(self, number: int, shrunk: Shrunk | None = None) -> Tools:
        tree, tuner = tools_of(self._setup, number)
        tuner.settings = tuner.settings.shrunk(shrunk)
        journal = self._journal.in_fold(self._target.parts[number].fold)
        return Tools(tree, Workers(self._ranks, self._ledger, tuner), journal)

    def _search(
        self,
        tools: dict[int, Tools],
        routes: list[Route],
        whole: Searched | None,
        deadline: Deadline | None,
    ) -> dict[int, Searched]:
        """Find each part's winner. `whole` is the search on all rows, if that has ended."""
        rules = rules_of(self._config)
        if whole and whole.stopped:
            # A fold must not test a longer search than the one whose model ships.
            rules = replace(rules, budget=len(whole.trials), last_steps=whole.last_steps)
        found, searches = {}, {}
        for number, own in tools.items():
            if isinstance(route := routes[number], tuple):
                found[number] = Searched(route, [])
            elif whole is None or whole.winner:
                on_trials, probes = (
                    partial(self._on_trials, number, own),
                    self._setup.request.probes,
                )
                trials = Trials(own.tree, own.workers, probes, deadline, self._shared, on_trials)
                is_free = partial(self._is_free, own.tree) if deadline else None
                searches[number] = Search(route, trials.try_out, own.journal, rules, is_free)
        if searches:
            ended = run_searches(list(searches.values()), trials.train_ahead)
            found |= zip(searches, ended, strict=True)
        # If direct fine-tuning ships, the folds have only that to test.
        is_direct = not (whole or found[0]).winner
        return {n: Searched((), []) if n and is_direct else found[n] for n in tools}

    def _is_free(self, tree: Tree, curriculum: Curriculum) -> bool:
        return self._ranks.from_first(lambda: not curriculum or tree.is_in_store(curriculum))

    def _on_trials(self, number: int, tools: Tools, trials: Sequence[Trial]) -> None:
        first = len(tools.journal.of(Trial)) - len(trials) + 1
        for count, trial in enumerate(trials, first):
            (log.debug if number else log.info)(trial_sentence(count, trial))
        if not number:
            self._follow(tools)

    def _follow(self, whole: Tools) -> None:
        tuner, trials = whole.workers.tuner, whole.journal.of(Trial)
        self._ranks.from_first(lambda: self._drafts.follow(self._start, tuner, whole.tree, trials))
        self._ledger.note_first_model(self._drafts.first_seconds)

    def _test(self, searched: dict[int, Searched], shrunk: Shrunk | None) -> dict[int, Outcome]:
        finals = {}
        for number, found in sorted(searched.items()):
            own = self.equip(number, shrunk)
            rates = choose_rates(found.winner, *own)
            finals[number] = self._finals(number, own, found.winner, rates)
        if 0 in finals:  # its model ships
            finals[0].keep_node(searched[0].winner)
        train_finals(list(finals.values()))
        self._ledger.note_first_model(self._drafts.first_seconds)
        return {number: Outcome.of(searched[number], finals[number], shrunk) for number in finals}

    def _finals(
        self, number: int, tools: Tools, winner: Curriculum, rates: Mapping[Curriculum, float]
    ) -> Finals:
        if tools.workers.tuner.has_own_calibration(is_fold=bool(number)):
            calibrations = calibrate(rates, *tools)
        else:  # a fold shows the temperatures that will ship
            calibrations = dict(zip((winner, ()), self._shipping, strict=True))
        if not number:
            self._shipping = calibrations[winner], calibrations[()]
        keep = partial(self._keep_final, tools, winner)
        return Finals(self._target.parts[number], *tools, self._run, rates, calibrations, keep)

    def _keep_final(
        self, whole: Tools, winner: Curriculum, curriculum: Curriculum, weights: Weights
    ) -> None:
        if curriculum == winner:
            stages = whole.tree.describe(winner)
            self._drafts.keep(self._start, whole.workers.tuner, stages, weights, fine_tuned=True)
