"""A model to export from the first minute on, which a better one replaces as the run goes."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.console import log, status
from tacl_peft.curriculum import Curriculum
from tacl_peft.data.leaks import row_hash
from tacl_peft.engine.job import Trained
from tacl_peft.errors import InputError
from tacl_peft.files import FORMAT, is_occupied
from tacl_peft.runs.identity import Draft, Start, Unfinished
from tacl_peft.runs.journal import Trial
from tacl_peft.runs.records import read_record, record_text
from tacl_peft.runs.result import TrainedStage
from tacl_peft.store import read_notes, write_weights
from tacl_peft.training.starts import Contest
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner
from tacl_peft.views.wording import leader_words


class Drafts:
    """Keeps a run's draft. Of several processes, only the first is asked to."""

    def __init__(self, request: Request) -> None:
        self._run, self._started = request.run, request.started
        self._request, self._made_folder = request, not request.run.path.exists()
        self.first_seconds: float | None = None  # since this command started

    def first(self, inputs: TargetInputs, contest: Contest) -> None:
        """Fit a head on the first base, before the public sources load and a base is chosen."""
        if self._request.earlier or self._request.force:
            return  # the folder's old run stays as it is, until this one has passed its checks
        if start := contest.first_start():
            self._run.draft.unlink(missing_ok=True)
            self.fit(start, inputs.tuner(contest.bases.engine(start), inputs.target.whole.pool))

    def fit(
        self, start: Start, tuner: Tuner, tree: Tree | None = None, leader: Curriculum = ()
    ) -> None:
        """Fit a head on the `leader`'s node, unless the run has that model or a better one."""
        if self._request.config.as_published or self._has_result():
            return  # as published, a head starts at random
        old, stages = self._old(), tree.describe(leader) if tree else []
        if old and (old.model.fine_tuned or (old.start, old.model.stages) == (start, stages)):
            return
        (node,) = tree.weights([leader]) if tree else [{}]
        if node is not None:
            self.keep(start, tuner, stages, tuner.fitted(node), fine_tuned=False)

    def follow(self, start: Start, tuner: Tuner, tree: Tree, trials: Sequence[Trial]) -> None:
        """Take the best of the trials so far, by the probe that the search began with."""
        able = [t for t in trials if t.probe == trials[0].probe and t.reward is not None]
        ready = (t for t in sorted(able, key=_merit) if not t.stages or tree.is_in_store(t.stages))
        if leader := next(ready, None):
            status().best = leader_words(leader)
        self.fit(start, tuner, tree, leader.stages if leader else ())

    def keep(
        self,
        start: Start,
        tuner: Tuner,
        stages: list[TrainedStage],
        weights: Trained,
        fine_tuned: bool,
    ) -> None:
        if weights is None or self._has_result():
            return
        config = self._request.config
        settings = config.model_dump(mode="json", exclude_none=True, exclude={"compare"})
        model = Unfinished(config.mode, start.pooling, stages, fine_tuned)
        pool = sorted(map(row_hash, tuner.pool.texts))
        draft = Draft(tuner.task, start, settings | {"format": FORMAT}, model, pool)
        write_weights(self._run.draft, weights, {"draft": record_text(draft)})
        if self.first_seconds is None:
            self.first_seconds = time.perf_counter() - self._started
            log.info(f"{self._run.path} has a model to export. Better ones will replace it.")

    @contextmanager
    def unless_refused(self) -> Iterator[None]:
        """Leave nothing behind of a command that is refused before its run begins."""
        try:
            yield
        except InputError:
            if self.first_seconds is not None and not self._run.exists():
                self._run.draft.unlink()
                if self._made_folder and not is_occupied(self._run.path):
                    self._run.path.rmdir()
            raise

    def _has_result(self) -> bool:
        return self._run.exists() and self._run.is_finished()

    def _old(self) -> Draft | None:
        with suppress(InputError, KeyError):  # it is missing or damaged
            return read_record(self._run.draft, Draft, read_notes(self._run.draft)["draft"])
        return None


def _merit(trial: Trial) -> tuple[bool, float]:
    """Sort the best first."""
    return trial.constant, math.inf if trial.reward is None else -trial.reward
