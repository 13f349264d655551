"""The commands `search` and `train`: a run, from its set-up to its result and report."""

from contextlib import suppress

import numpy as np

from tacl_peft.commands.drafts import Drafts
from tacl_peft.commands.older_model import ask_older_model
from tacl_peft.commands.parts import Outcome, Parts
from tacl_peft.commands.setup.prepare import Setup, prepared
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.routes import Route, routes_of
from tacl_peft.commands.setup.target_inputs import TargetInputs, read_target_inputs
from tacl_peft.console import log, status
from tacl_peft.curriculum import Curriculum, Stage
from tacl_peft.errors import InputError
from tacl_peft.evaluation.conclusion import conclude, gather
from tacl_peft.evaluation.finals import Finals, train_finals
from tacl_peft.evaluation.growth import FEWEST_ROWS, OldAnswers, compare_with_old, held_out_answers
from tacl_peft.evaluation.learning_curve import learning_curve
from tacl_peft.evaluation.verdict import detectable_gain
from tacl_peft.files import FORMAT
from tacl_peft.runs.journal import Journal
from tacl_peft.runs.result import Arm, Calibration, CurvePoint, Fold, Growth, Result
from tacl_peft.training.ledger import Ledger
from tacl_peft.views.report import write_report
from tacl_peft.views.wording import sensitivity


def run_target(request: Request) -> Result:
    drafts = Drafts(request)
    with drafts.unless_refused(), prepared(request, read_target_inputs, drafts.first) as setup:
        routes = routes_of(setup)
        old = ask_older_model(setup, request.older) if request.older else None
        with setup.opened() as (journal, ledger):
            work = _SearchRun(setup, journal, ledger, drafts)
            if result := setup.ranks.from_first(work.standing_result):
                work.mend_weights(result)
            else:
                result = work.finish(routes, old)
            setup.ranks.from_first(lambda: log.info(f"The report is {write_report(request.run)}"))
            return result


class _SearchRun:
    def __init__(
        self, setup: Setup[TargetInputs], journal: Journal, ledger: Ledger, drafts: Drafts
    ) -> None:
        self._setup, self._journal, self._ledger = setup, journal, ledger
        self._config, self._run = setup.request.config, setup.request.run
        self._target, self._ranks = setup.inputs.target, setup.ranks
        self._parts = Parts(setup, journal, ledger, drafts)

    def standing_result(self) -> Result | None:
        """Give a finished run's result. It is not searched for again, since rules may change."""
        with suppress(InputError):  # a damaged file is written again, from the journal
            if self._run.has_result_for(self._config) and self._run.tested_rows():
                return self._run.search_result()
        return None

    def mend_weights(self, result: Result) -> None:
        """Train again whichever of the result's weights are lost."""
        if self._ranks.from_first(lambda: self._run.has_weights(result)):
            return
        winner = tuple(Stage(tuple(s.tasks), s.steps, s.rows, s.first_row) for s in result.stages)
        if not self._setup.request.searches:
            winner = self._setup.inputs.stages
        arms: dict[Curriculum, Arm] = {winner: "curriculum", (): "direct"}
        rates = {own: result.rates[arm] for own, arm in arms.items()}
        calibrations = {
            own: result.calibration.get(arm, Calibration()) for own, arm in arms.items()
        }
        tools = self._parts.equip(0, result.shrunk)
        finals = Finals(self._target.whole, *tools, self._run, rates, calibrations)
        finals.keep_node(winner)
        train_finals([finals])

    def finish(self, routes: list[Route], old: OldAnswers | None) -> Result:
        rows = len(self._target.task.in_scope(self._target.test))
        log.info(sensitivity(rows, detectable_gain(rows, len(self._target.folds))))
        return self._conclude(self._parts.run(routes), old)

    def _conclude(self, outcomes: list[Outcome], old: OldAnswers | None) -> Result:
        config, target, sources = self._config, self._target, self._setup.inputs.sources
        (whole, *folds), (start, *fold_starts) = outcomes, self._setup.identity.starts
        winner, trials = whole.searched.winner, whole.searched.trials
        tried = [winner, *(trial.stages for trial in trials)]
        reached = {task for own in tried for stage in own if stage.stored for task in stage.tasks}
        rows = gather(target, [outcome.finals for outcome in outcomes])
        scores, verdict = conclude(target, rows, [own.rivals for own in outcomes], bool(winner))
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
                Fold(
                    len(part.test),
                    own.model,
                    own.pooling,
                    _names(o.searched.winner),
                    o.rates,
                    o.shrunk,
                )
                for part, own, o in zip(target.folds, fold_starts, folds, strict=True)
            ],
            test=scores,
            verdict=verdict,
            leaks_removed=sources.leaks,
            cost=self._ledger.cost(config.precision),
            effort=config.effort,
            shrunk=whole.shrunk,
            max_length=start.max_length,
            cut=self._setup.cut,
            calibration=whole.calibrations,
            learning_curve=self._learning_curve(winner),
            growth=self._growth(old, whole, verdict.ship) if old else None,
        )
        self._ranks.from_first(lambda: self._run.write_result(result, rows, config))
        return result

    def _learning_curve(self, winner: Curriculum) -> list[CurvePoint]:
        tree, workers, _ = self._parts.equip(0)
        # A node that trained on the pool's labels would flatter every point.
        (start,) = tree.weights([() if tree.stages.holds_labels(winner) else winner])
        return learning_curve(workers.tuner, start or {})

    def _growth(self, old: OldAnswers, whole: Outcome, arm: Arm) -> Growth:
        if len(old.rows) < FEWEST_ROWS:
            return old.too_few()
        status().phase = "Comparing with the older model"
        if old.on_test_rows:
            rows = self._target.whole.test
            predictions = np.array(whole.finals[arm][0].predictions)[old.rows]
        else:
            tree, workers, _ = self._parts.equip(0, whole.shrunk)
            shipped = whole.searched.winner if arm == "curriculum" else ()
            final = shipped, whole.rates[arm], whole.calibrations[arm]
            rows = self._target.whole.pool
            predictions = held_out_answers(old.rows, tree, workers.tuner, *final)
        return compare_with_old(old, predictions, rows.take(old.rows), self._target.task.metric)


def _names(curriculum: Curriculum) -> list[str]:
    return [stage.name for stage in curriculum]
