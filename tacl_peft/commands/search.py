"""The commands `search` and `train`: for each part of the target, a curriculum and its finals."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

from tacl_peft.commands.setup.prepare import Setup, prepared
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.strategy import make_graph, rules_of
from tacl_peft.commands.setup.target_inputs import TargetInputs, read_target_inputs
from tacl_peft.commands.setup.wiring import tuner_settings
from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, Stage
from tacl_peft.errors import InputError
from tacl_peft.evaluation.conclusion import conclude, gather
from tacl_peft.evaluation.finals import Finals
from tacl_peft.evaluation.rates import choose_rates
from tacl_peft.evaluation.verdict import detectable_gain
from tacl_peft.files import FORMAT
from tacl_peft.runs.entries import Final, Trial
from tacl_peft.runs.journal import Journal
from tacl_peft.runs.result import Arm, Fold, Result, TrainedStage
from tacl_peft.searching.deadline import Deadline
from tacl_peft.searching.forecast import Forecast
from tacl_peft.searching.loop import Searched, run_search
from tacl_peft.searching.strategies.graph import Strategy
from tacl_peft.searching.trials import Trials
from tacl_peft.store.tensors import is_intact
from tacl_peft.training.ledger import Ledger
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner
from tacl_peft.training.workers import Workers
from tacl_peft.views.report import write_report
from tacl_peft.views.wording import sensitivity, trial_sentence

_SMALL_MODEL = 10_000_000  # parameters

Route = Strategy | Curriculum  # to a part's winner: a search for it, or the one that was given


def run_target(request: Request) -> Result:
    with prepared(request, read_target_inputs) as setup:
        routes = routes_of(setup)
        with setup.opened() as (journal, ledger):
            work = _SearchRun(setup, journal, ledger)
            if result := setup.ranks.from_first(work.standing_result):
                work.mend_weights(result)
            else:
                result = work.finish(routes)
            setup.ranks.from_first(lambda: log.info(f"The report is {write_report(request.run)}"))
            return result


def tools_of(setup: Setup[TargetInputs], number: int) -> tuple[Tree, Tuner]:
    """Give what trains the stages, and what trains the target, for one part of the target."""
    target = setup.inputs.target
    settings = tuner_settings(setup.request.config, bool(target.folds))
    tuner = Tuner(settings, setup.engine(number), target.task, target.parts[number].pool)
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
class _Outcome:
    """What one part of the target came to."""

    searched: Searched
    stages: list[TrainedStage]  # the winner's
    rates: dict[Arm, float]
    finals: dict[Arm, list[Final]]  # for each seed


class _SearchRun:
    def __init__(self, setup: Setup[TargetInputs], journal: Journal, ledger: Ledger) -> None:
        self._setup, self._journal, self._ledger = setup, journal, ledger
        self._config, self._run = setup.request.config, setup.request.run
        self._target, self._ranks = setup.inputs.target, setup.ranks

    def standing_result(self) -> Result | None:
        """Give a finished run's result. It is not searched for again, since rules may change."""
        with suppress(InputError):  # a damaged file is written again, from the journal
            if self._run.has_result_for(self._config) and self._run.tested_rows():
                result = self._run.search_result()
                # More trials than its own were left by a search under a larger limit.
                return result if len(self._journal.of(Trial)) <= result.trials else None
        return None

    def mend_weights(self, result: Result) -> None:
        """Train again whichever of the result's weights are lost."""
        node, run = result.stages[-1].node if result.stages else None, self._run
        paths = [run.final(None), run.final(node), run.node(node)] if node else [run.final(None)]
        if self._ranks.from_first(lambda: all(map(is_intact, paths))):
            return
        winner = tuple(Stage(tuple(s.tasks), s.steps, s.rows, s.first_row) for s in result.stages)
        if not self._setup.request.searches:
            winner = self._setup.inputs.stages
        finals = Finals(self._target.whole, *self._equip(0), self._run)
        finals.keep_node(winner)
        finals.test({winner: result.rates["curriculum"], (): result.rates["direct"]})

    def finish(self, routes: list[Route]) -> Result:
        self._say_what_to_expect()
        whole = self._run_part(0, routes[0], self._config.budget)
        # A fold must not test a longer search than the one whose model ships.
        budget = len(whole.searched.trials) if whole.searched.stopped else self._config.budget
        outcomes = [whole]
        for number, route in enumerate(routes[1:], 1):
            log.info(f"Outer fold {number} of {len(self._target.folds)}:")
            # If direct fine-tuning ships, the folds have only that to test.
            outcomes.append(self._run_part(number, route if whole.searched.winner else (), budget))
        return self._conclude(outcomes)

    def _say_what_to_expect(self) -> None:
        rows, config, engine = len(self._target.test), self._config, self._setup.engine()
        log.info(sensitivity(rows, detectable_gain(rows)))
        is_slow = engine.device.type == "cpu" and engine.base.model.num_parameters() > _SMALL_MODEL
        if is_slow and self._setup.request.searches and not (config.time_limit or config.budget):
            log.info(
                "On a CPU this can take hours. --dry-run estimates it; --time-limit bounds it."
            )

    def _equip(self, number: int) -> tuple[Tree, Workers, Journal]:
        tree, tuner = tools_of(self._setup, number)
        journal = self._journal.in_fold(self._target.parts[number].fold)
        return tree, Workers(self._ranks, self._ledger, tuner), journal

    def _run_part(self, number: int, route: Route, budget: int | None) -> _Outcome:
        tree, workers, journal = self._equip(number)
        if isinstance(route, tuple):
            searched = Searched(route, [])
        else:
            rules = replace(rules_of(self._config), budget=budget)
            trials = self._trials(number, tree, workers, len(journal.of(Trial)))
            searched = run_search(route, trials.try_out, journal, rules)
        finals = Finals(self._target.parts[number], tree, workers, journal, self._run)
        if number == 0:  # its model ships
            finals.keep_node(searched.winner)
        rates = choose_rates(searched.winner, tree, workers, journal)
        tested = finals.test(rates)
        arms: dict[Arm, Curriculum] = {"curriculum": searched.winner, "direct": ()}
        return _Outcome(
            searched,
            tree.describe(searched.winner),
            {arm: rates[curriculum] for arm, curriculum in arms.items()},
            {arm: tested[curriculum] for arm, curriculum in arms.items()},
        )

    def _trials(self, number: int, tree: Tree, workers: Workers, done: int) -> Trials:
        deadline, numbers, say = None, count(done + 1), log.debug if number else log.info
        if limit := self._config.time_limit:
            forecast = Forecast(tree, workers.tuner)
            deadline = Deadline(limit, self._ledger.seconds, forecast, self._target.parts[number:])
        probes = self._setup.request.probes
        return Trials(
            tree, workers, probes, deadline, lambda t: say(trial_sentence(next(numbers), t))
        )

    def _conclude(self, outcomes: list[_Outcome]) -> Result:
        config, target, sources = self._config, self._target, self._setup.inputs.sources
        (whole, *folds), (start, *fold_starts) = outcomes, self._setup.identity.starts
        winner, trials = whole.searched.winner, whole.searched.trials
        tried = [winner, *(trial.stages for trial in trials)]
        reached = {task for own in tried for stage in own if stage.stored for task in stage.tasks}
        rows = gather(target.test, [outcome.finals for outcome in outcomes])
        scores, verdict = conclude(target, rows, bool(winner))
        result = Result(
            format=FORMAT,
            target=target.task.name,
            metric=target.task.metric,
            model=start.model,
            pooling=start.pooling,
            mode=config.mode,
            strategy=config.strategy if self._setup.request.searches else None,
            trials=len(set(trials)),
            stopped=next(filter(None, (outcome.searched.stopped for outcome in outcomes)), None),
            curriculum=_names(winner),
            stages=whole.stages,
            unreached=sorted(sources.by_name.keys() - reached),
            skipped=sources.skipped,
            rates=whole.rates,
            folds=[
                Fold(len(part.test), own.model, own.pooling, _names(o.searched.winner), o.rates)
                for part, own, o in zip(target.folds, fold_starts, folds, strict=True)
            ],
            test=scores,
            verdict=verdict,
            leaks_removed=sources.leaks,
            cost=self._ledger.cost(config.precision),
        )
        self._ranks.from_first(lambda: self._run.write_result(result, rows, config))
        return result


def _names(curriculum: Curriculum) -> list[str]:
    return [stage.name for stage in curriculum]
