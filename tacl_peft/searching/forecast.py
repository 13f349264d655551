"""How long work will take, from a few timed steps."""

import numpy as np

from tacl_peft.curriculum import Curriculum, prefixes
from tacl_peft.data.samplers import steps_for
from tacl_peft.data.target import Part
from tacl_peft.engine.job import Job
from tacl_peft.runs.result import Shrunk
from tacl_peft.searching.probes.candidates import SAMPLE_ROWS
from tacl_peft.searching.speed import Speed
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner, Tuning


class Forecast:
    """Estimates seconds. Work that is done `among` several trials shares the cost of its steps."""

    def __init__(self, tree: Tree, tuner: Tuner, speed: Speed) -> None:
        self._speed, self.final_seeds = speed, tuner.settings.final_seeds
        self._tree, self._tuner, self._fit_rows = tree, tuner, tuner.engine.recipe.fit.rows
        self._row_tokens = float(tuner.examples.lengths.mean())
        self.counted: set[Curriculum] = set()  # stages that an earlier forecast has paid for

    def stages(self, curriculum: Curriculum, among: int = 1) -> float:
        """Estimate the stages that are neither in the store nor counted yet."""
        tree, seconds = self._tree, 0.0
        for prefix in prefixes(curriculum):
            if tree.stages.holds_labels(prefix):
                continue  # a probe pays for these
            if prefix not in self.counted and not tree.is_in_store(prefix):
                self.counted.add(prefix)
                seconds += self._stage(tree.stages.job(prefix), among)
        return seconds

    def probe(
        self, curriculum: Curriculum, name: str, among: int = 1, again: bool = False
    ) -> float:
        """Estimate a probe, or its repeat in a later fold. A user's own is taken to validate."""
        tuner, stages = self._tuner, self._tree.stages
        rows, is_shared = len(tuner.examples), again and stages.is_public(curriculum)
        validation = sum(
            self._tune(len(split.train), tuner.settings.probe, among * len(tuner.probe_splits))
            + self._read(len(split.held))
            for split in tuner.probe_splits
        )
        seconds = {
            "ridge": (0 if is_shared else self._read(rows)) + self._speed.job,
            "distance": self._read(rows + SAMPLE_ROWS),
            "fisher": 2 * self._tune(min(rows, SAMPLE_ROWS), Tuning(0, None, 1), 2),
        }.get(name, validation)
        own = [stages.job(prefix) for prefix in prefixes(curriculum) if stages.holds_labels(prefix)]
        return seconds + len(tuner.all_splits) * sum(self._stage(job, among) for job in own)

    def finals(self, part: Part, arms: int = 2, size: Shrunk | None = None) -> float:
        """Estimate a part's finals, with their rates and calibration, and the frozen rival."""
        settings, rows = self._tuner.settings.shrunk(size), len(part.pool)
        tuning, rates, seeds = settings.final, len(settings.final_rates), settings.final_seeds
        halves = 2 * self._tune(rows // 2, tuning, 2 * arms * rates) + self._read(rows)
        final = self._tune(rows, tuning, arms * seeds) + self._read(len(part.test))
        rival = self._read(rows + len(part.test)) if part.test else 0
        tries = (rates if rates > 1 else 0) + self._tuner.has_own_calibration(part.fold is not None)
        return arms * (tries * halves + seeds * final) + rival

    def _read(self, rows: int) -> float:
        return rows * self._row_tokens * self._speed.read

    def _tune(self, rows: int, tuning: Tuning, among: int) -> float:
        size = self._tuner.settings.batch_size
        steps, in_a_pass = tuning.steps_on(rows, size), steps_for(rows, size)
        tokens = steps / in_a_pass * rows * self._row_tokens
        return self._read(min(rows, self._fit_rows)) + self._speed.of_job(steps, tokens, among)

    def _stage(self, job: Job, among: int) -> float:
        lengths, speed = job.examples.lengths, self._speed
        fitted = sum(np.sum(lengths[rows[: self._fit_rows]]) for rows, _ in job.spans())
        return float(fitted * speed.read + speed.of_job(len(job.batches), job.tokens, among))
