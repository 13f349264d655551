"""For each part of the target, a curriculum and its finals."""

from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple, Self

from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.commands.setup.strategy import make_graph, rules_of
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, Stage
from tacl_peft.engine import hardware
from tacl_peft.evaluation.finals import Finals, train_finals
from tacl_peft.evaluation.rates import choose_rates
from tacl_peft.evaluation.rivals import rival_predictions
from tacl_peft.runs.entries import Final, Trial
from tacl_peft.runs.journal import Journal
from tacl_peft.runs.result import Arm, Rival, TrainedStage
from tacl_peft.searching.deadline import Deadline
from tacl_peft.searching.forecast import Forecast
from tacl_peft.searching.loop import Search, Searched, run_searches
from tacl_peft.searching.strategies.graph import Strategy
from tacl_peft.searching.trials import Trials
from tacl_peft.training.ledger import Ledger
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner
from tacl_peft.training.workers import Workers
from tacl_peft.views.wording import trial_sentence

Route = Strategy | Curriculum  # to a part's winner: a search for it, or the one that was given


def tools_of(setup: Setup[TargetInputs], number: int) -> tuple[Tree, Tuner]:
    """Give what trains the stages, and what trains the target, for one part of the target."""
    tuner = setup.inputs.tuner(setup.engine(number), setup.inputs.target.parts[number].pool)
    return _tree_of(setup, number), tuner


def _tree_of(setup: Setup[TargetInputs], number: int) -> Tree:
    inputs, part = setup.inputs, setup.inputs.target.parts[number]
    text = inputs.text_for_mlm(part)
    return setup.tree(setup.engine(number), text, inputs.target.task.name, part.pool)


def routes_of(setup: Setup[TargetInputs]) -> list[Route]:
    """Give each part of the target a new strategy, or the curriculum that was given."""
    request, stages, parts = setup.request, setup.inputs.stages, setup.inputs.target.parts
    if not (request.searches and request.make_strategy):
        return [stages for _ in parts]
    steps_of = _tree_of(setup, 0).stages.full_steps
    full = [Stage(own.tasks, steps_of(own.tasks)) for own in stages]
    graph = make_graph(full, request.config.depth, request.config.edges)
    return [request.make_strategy(graph) for _ in parts]


@dataclass(frozen=True)
class Outcome:
    """What one part of the target came to."""

    searched: Searched
    stages: list[TrainedStage]  # the winner's
    rates: dict[Arm, float]
    finals: dict[Arm, list[Final]]  # for each seed
    rivals: dict[Rival, list[float]]

    @classmethod
    def of(cls, searched: Searched, finals: Finals) -> Self:
        arms: dict[Arm, Curriculum] = {"curriculum": searched.winner, "direct": ()}
        return cls(
            searched,
            finals.tree.describe(searched.winner),
            {arm: finals.rates[curriculum] for arm, curriculum in arms.items()},
            {arm: finals.results(curriculum) for arm, curriculum in arms.items()},
            rival_predictions(finals.part, finals.workers.tuner),
        )


class Tools(NamedTuple):
    """What works on one part of the target."""

    tree: Tree
    workers: Workers
    journal: Journal


class Parts:
    """Works on the whole target and on its outer folds, which are numbered from 1."""

    def __init__(self, setup: Setup[TargetInputs], journal: Journal, ledger: Ledger) -> None:
        self._setup, self._journal, self._ledger = setup, journal, ledger
        self._config, self._run = setup.request.config, setup.request.run
        self._target, self._ranks = setup.inputs.target, setup.ranks

    def run(self, routes: list[Route]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        for numbers in self._groups():
            tools = {number: self.equip(number) for number in numbers}
            searched = self._search(tools, routes, outcomes[0].searched if outcomes else None)
            outcomes |= self._test(tools, searched)
        return [outcomes[number] for number in sorted(outcomes)]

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

    def equip(self, number: int) -> Tools:
        tree, tuner = tools_of(self._setup, number)
        journal = self._journal.in_fold(self._target.parts[number].fold)
        return Tools(tree, Workers(self._ranks, self._ledger, tuner), journal)

    def _search(
        self, tools: dict[int, Tools], routes: list[Route], whole: Searched | None
    ) -> dict[int, Searched]:
        """Find each part's winner. `whole` is the search on all rows, if that has ended."""
        if folds := [str(number) for number in tools if number]:
            log.info(f"Outer fold {', '.join(folds)} of {len(self._target.folds)}:")
        rules = rules_of(self._config)
        if whole and whole.stopped:
            # A fold must not test a longer search than the one whose model ships.
            rules = replace(rules, budget=len(whole.trials))
        found, searches = {}, {}
        for number, (tree, workers, journal) in tools.items():
            if isinstance(route := routes[number], tuple):
                found[number] = Searched(route, [])
            elif whole is None or whole.winner:
                trials = self._trials(number, tree, workers, len(journal.of(Trial)))
                searches[number] = Search(route, trials.try_out, journal, rules)
        if searches:
            ended = run_searches(list(searches.values()), trials.train_ahead)
            found |= zip(searches, ended, strict=True)
        # If direct fine-tuning ships, the folds have only that to test.
        is_direct = not (whole or found[0]).winner
        return {n: Searched((), []) if n and is_direct else found[n] for n in tools}

    def _test(self, tools: dict[int, Tools], searched: dict[int, Searched]) -> dict[int, Outcome]:
        finals = {}
        for number, own in tools.items():
            rates = choose_rates(searched[number].winner, *own)
            finals[number] = Finals(self._target.parts[number], *own, self._run, rates)
        if 0 in finals:  # its model ships
            finals[0].keep_node(searched[0].winner)
        train_finals(list(finals.values()))
        return {number: Outcome.of(searched[number], finals[number]) for number in finals}

    def _trials(self, number: int, tree: Tree, workers: Workers, done: int) -> Trials:
        deadline, numbers, say = None, count(done + 1), log.debug if number else log.info
        if limit := self._config.time_limit:
            forecast = Forecast(tree, workers.tuner)
            deadline = Deadline(limit, self._ledger.seconds, forecast, self._target.parts[number:])
        probes = self._setup.request.probes
        return Trials(
            tree, workers, probes, deadline, lambda t: say(trial_sentence(next(numbers), t))
        )
