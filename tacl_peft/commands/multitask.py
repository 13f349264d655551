"""The command `multitask`: one adapter for several tasks, epoch after epoch."""

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import TypeVar

import numpy as np

from tacl_peft.commands.setup.multitask_inputs import MultitaskInputs, read_multitask_inputs
from tacl_peft.commands.setup.prepare import Setup, prepared
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.wiring import epoch_settings
from tacl_peft.console import log
from tacl_peft.curriculum import spell
from tacl_peft.data.leaks import row_hash
from tacl_peft.data.metrics import METRICS
from tacl_peft.engine.cohort import CONFLICTS
from tacl_peft.errors import InputError, TaclError
from tacl_peft.evaluation.verdict import mean_interval
from tacl_peft.files import FORMAT
from tacl_peft.model.task_view import TaskView
from tacl_peft.model.variants import VARIANTS
from tacl_peft.runs.journal import EndedEpoch, Journal
from tacl_peft.runs.predictions import TestedTasks
from tacl_peft.runs.result import Conflict, EpochScores, MultitaskResult, TaskDetails
from tacl_peft.store import is_intact, write_weights
from tacl_peft.training.epochs import Epochs, Progress
from tacl_peft.training.ledger import Ledger
from tacl_peft.training.ranks import Ranks
from tacl_peft.views.report import write_report
from tacl_peft.views.wording import epoch_sentence

T = TypeVar("T")


def run_multitask(request: Request) -> MultitaskResult:
    if Ranks(request.config.device).count > 1:
        raise InputError("multitask trains one adapter, in one process. Start it with no launcher.")
    with prepared(request, read_multitask_inputs) as setup:
        work, run = _MultitaskRun(setup), request.run
        with setup.opened() as (journal, ledger):
            if not (run.is_finished() and is_intact(run.multitask_final)):
                work.conclude(work.train(journal, ledger), ledger)
            run.checkpoint.unlink(missing_ok=True)
            log.info(f"The report is {write_report(run)}")
            return run.multitask_result()


class _MultitaskRun:
    def __init__(self, setup: Setup[MultitaskInputs]) -> None:
        config, inputs, engine = setup.request.config, setup.inputs, setup.engine()
        self._config, self._inputs, self._engine = config, inputs, engine
        self._run, self._start = setup.request.run, setup.identity.starts[0]
        self._tree = setup.tree(engine, inputs.text_for_mlm)
        self._views = TaskView.all_of(VARIANTS[config.multitask.variant], inputs.tasks)
        rows = inputs.pools, [own.validation for own in inputs.splits], inputs.row_weights
        self._epochs = Epochs(epoch_settings(config), engine, self._views, *rows)

    def train(self, journal: Journal, ledger: Ledger) -> Progress:
        curriculum = self._inputs.stages
        if not (progress := Progress.read(self._run.checkpoint)):
            (node,) = self._tree.weights([curriculum])
            if node is None:
                raise TaclError(f"{spell(curriculum)} diverged. Try a lower rate, with --set.")
            progress = self._epochs.begin(node)
            ledger.record(self._engine)
        for progress in self._epochs.remaining(progress):  # noqa: B020 (the last is the answer)
            progress.write(self._run.checkpoint)
            ledger.record(self._engine)
            ended = EndedEpoch(len(progress.scores), self._by_task(progress.scores[-1]))
            journal.append([ended])
            log.info(epoch_sentence(ended))
        return progress

    def conclude(self, progress: Progress, ledger: Ledger) -> None:
        """Test the best epoch, and write the result. Only here are the test rows read."""
        config, engine, inputs = self._config, self._engine, self._inputs
        write_weights(self._run.multitask_final, progress.best, {})
        tested, details = [], []
        for view, own in zip(self._views, inputs.splits, strict=True):
            task, base = view.task, view.reading(engine.base).uncut
            examples = view.tokenize(base, own.test.texts)
            logits = view.logits(engine, view.own(progress.best), examples)
            tested.append((METRICS[task.metric], own.test.labels, task.kind.decide(logits)))
            majority = task.majority_score(own.train.labels, own.test.labels)
            sizes = len(own.train), len(own.validation), len(own.test)
            details.append(TaskDetails(task.metric, majority, *sizes, own.licence))
        scores = [metric(labels, predictions) for metric, labels, predictions in tested]
        low, high = mean_interval(tested)
        ledger.record(engine)
        result = MultitaskResult(
            format=FORMAT,
            variant=config.multitask.variant,
            sampler=config.sampler(),
            model=self._start.model,
            pooling=self._start.pooling,
            mode=config.mode,
            curriculum=[stage.name for stage in inputs.stages],
            stages=self._tree.describe(inputs.stages),
            score=fmean(scores),
            low=low,
            high=high,
            tasks=self._by_task(scores),
            details=self._by_task(details),
            best_epoch=progress.best_epoch,
            epochs=[EpochScores(fmean(own), self._by_task(own)) for own in progress.scores],
            conflicts=self._conflicts(*progress.last[CONFLICTS].double().numpy()),
            leaks_removed=inputs.sources.leaks + sum(own.leaks for own in inputs.splits),
            cost=ledger.cost(config.precision),
        )
        labels = self._by_task([own.tolist() for _, own, _ in tested])
        predictions = self._by_task([own.tolist() for _, _, own in tested])
        seen = [split.train.texts + split.validation.texts for split in inputs.splits]
        pools = self._by_task([sorted(map(row_hash, texts)) for texts in seen])
        self._run.write_result(result, TestedTasks(labels, predictions, pools), config)

    def _by_task(self, values: Sequence[T]) -> dict[str, T]:
        return dict(zip((view.task.name for view in self._views), values, strict=True))

    def _conflicts(self, compared: np.ndarray, opposed: np.ndarray) -> list[Conflict]:
        return [
            Conflict([a.task.name, b.task.name], float(opposed[a.number, b.number] / steps), steps)
            for a, b in combinations(self._views, 2)
            if (steps := int(compared[a.number, b.number]))
        ]
