"""How long work will take, from a few timed steps."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tacl_peft.curriculum import Curriculum, prefixes
from tacl_peft.data.samplers import steps_for
from tacl_peft.data.target import Part
from tacl_peft.engine.job import Job
from tacl_peft.searching.probes.candidates import SAMPLE_ROWS
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner, Tuning

_TIMED_ROWS, _TIMED_STEPS = 32, 5


@dataclass(frozen=True)
class _Speed:
    """Seconds for each job, for each token that is read, and for each that is trained."""

    job: float
    read: float
    trained: float


class Forecast:
    """Estimates seconds. A job costs a fixed time, a pass to fit its head, and its tokens."""

    def __init__(self, tree: Tree, tuner: Tuner) -> None:
        self._tree, self._tuner, self._fit_rows = tree, tuner, tuner.engine.recipe.fit.rows
        self._row_tokens = float(tuner.examples.lengths.mean())
        self.counted: set[Curriculum] = set()  # stages that an earlier forecast has paid for

    @cached_property
    def _speed(self) -> _Speed:
        engine = self._tuner.engine
        short, long = (self._tuner.sample_job({}, _TIMED_ROWS, n) for n in (1, _TIMED_STEPS))
        before = engine.train_tokens, engine.train_seconds
        # The first is a warm-up.
        _, few, many = (_timed(list, engine.train([job], "Timing")) for job in (short, short, long))
        engine.train_tokens, engine.train_seconds = before
        reading = _timed(lambda rows: engine.features([{}], rows), short.examples)
        read = reading / len(short.examples.ids)
        # Training a token takes at least as long as reading it twice.
        trained = max((many - few) / (long.tokens - short.tokens), 2 * read)
        return _Speed(max(0.0, few - reading - short.tokens * trained), read, trained)

    def stages(self, curriculum: Curriculum) -> float:
        """Estimate the stages that are neither in the store nor counted yet."""
        tree, seconds = self._tree, 0.0
        for prefix in prefixes(curriculum):
            if tree.stages.holds_labels(prefix):
                continue  # a probe pays for these
            if prefix not in self.counted and not tree.is_in_store(prefix):
                self.counted.add(prefix)
                seconds += self._stage(tree.stages.job(prefix))
        return seconds

    def probe(self, curriculum: Curriculum, name: str) -> float:
        """Estimate one trial's probe. A user's own is taken to validate."""
        tuner, stages = self._tuner, self._tree.stages
        rows = len(tuner.examples)
        seconds = {
            "ridge": self._read(rows) + self._speed.job,
            "distance": self._read(rows + SAMPLE_ROWS),
            "fisher": 2 * self._tune(min(rows, SAMPLE_ROWS), Tuning(0, None, 1)),
        }.get(name) or sum(
            self._tune(len(split.train), tuner.settings.probe) + self._read(len(split.held))
            for split in tuner.probe_splits
        )
        own = [stages.job(prefix) for prefix in prefixes(curriculum) if stages.holds_labels(prefix)]
        return seconds + len(tuner.all_splits) * sum(map(self._stage, own))

    def finals(self, part: Part, arms: int = 2) -> float:
        """Estimate a part's finals, with the choice of their rates."""
        settings, rows = self._tuner.settings, len(part.pool)
        tuning, rates = settings.final, len(settings.final_rates)
        choice = rates * (2 * self._tune(rows // 2, tuning) + self._read(rows)) if rates > 1 else 0
        final = self._tune(rows, tuning) + self._read(len(part.test))
        return arms * (choice + settings.final_seeds * final)

    def _read(self, rows: int) -> float:
        return rows * self._row_tokens * self._speed.read

    def _tune(self, rows: int, tuning: Tuning) -> float:
        in_a_pass = steps_for(rows, self._tuner.settings.batch_size)
        passes = tuning.steps / in_a_pass if tuning.steps else tuning.passes
        training = passes * rows * self._row_tokens * self._speed.trained
        return self._speed.job + self._read(min(rows, self._fit_rows)) + training

    def _stage(self, job: Job) -> float:
        lengths, speed = job.examples.lengths, self._speed
        fitted = sum(np.sum(lengths[rows[: self._fit_rows]]) for rows, _ in job.spans())
        return float(speed.job + fitted * speed.read + job.tokens * speed.trained)


def _timed(work: Callable[..., object], argument: object) -> float:
    started = time.perf_counter()
    work(argument)
    return time.perf_counter() - started
