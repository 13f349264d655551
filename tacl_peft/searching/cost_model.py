"""How long work will take on this machine, from a few timed steps."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tacl_peft.config.schema import FinalConfig, ProbeConfig
from tacl_peft.curriculum import Curriculum, prefixes
from tacl_peft.data.samplers import steps_for
from tacl_peft.data.target import Part, Target
from tacl_peft.engine import hardware
from tacl_peft.engine.job import Job
from tacl_peft.runs.result import FinalsSize
from tacl_peft.searching.probes import SAMPLE_ROWS
from tacl_peft.training.fold import Fold

_CPU_SAMPLE, _GPU_SAMPLE = (32, 5), (256, 33)  # the rows and the steps that are timed
_MOST_TIMED_MEMBERS = 8


@dataclass(frozen=True)
class Speed:
    """Seconds for each unit of work."""

    job: float  # to start one
    read: float  # a token that is only encoded
    trained: float  # a token that is trained on
    step: float  # whatever its size; a cohort pays it once
    members: int  # the most jobs in a cohort
    head: float  # a row that a head is fitted to, which grows with the classes

    def of_job(self, steps: int, tokens: float, among: int) -> float:
        """Give a job's share of the seconds, when it is one `among` several."""
        together = min(max(1, among), self.members)
        return self.job + steps * self.step / together + tokens * self.trained


def measure_speed(fold: Fold) -> Speed:
    """Time a short and a long job. On a GPU, where steps cost more than tokens, a cohort too."""
    engine = fold.engine()
    is_gpu = hardware.is_gpu(engine.device)
    rows, steps = _GPU_SAMPLE if is_gpu else _CPU_SAMPLE
    sample, rate = fold.first_rows(rows).train, fold.config.rate
    short, long = (fold.job({}, sample, count, rate, fold.config.seed) for count in (1, steps))
    most = engine.cohort_size(long)
    members = min(most, _MOST_TIMED_MEMBERS) if is_gpu else 1

    def train(jobs: list[Job]) -> float:
        with engine.uncounted():
            return _seconds(lambda: list(engine.train(jobs, "Timing")))

    def first_and_rest(count: int) -> tuple[float, float]:
        """Time a cohort's start with its first step, and its other steps."""
        train([long if is_gpu else short] * count)  # a GPU loads kernels for each shape
        first = train([short] * count)
        return first, train([long] * count) - first

    first, rest = alone = first_and_rest(1)
    reading = _seconds(lambda: engine.features([{}] * members, short.examples)) / members
    read, step = reading / len(short.examples.ids), 0.0
    if members > 1:
        first, all_rests = first_and_rest(members)
        rest = max(0.0, all_rests - alone[1]) / (members - 1)
        step = max(0.0, alone[1] - rest) / (steps - 1)
    # On a CPU, training a token takes at least as long as reading it twice.
    trained = max(rest / (long.tokens - short.tokens), 0 if is_gpu else 2 * read)
    job = max(0.0, (first - step) / members - reading - short.tokens * trained)
    fitted = fold.first_rows(engine.recipe.fit.rows).train
    fold.cache.features(engine, {None: {}}, [fold.pool.texts[row] for row in fitted])
    head = _seconds(lambda: fold.fit_head(None, {}, fitted)) / len(fitted)
    return Speed(job, read, trained, step, most, head)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class CostModel:
    """Estimates a fold's work, in seconds. Work `among` several trials shares its steps' cost."""

    def __init__(self, fold: Fold, speed: Speed) -> None:
        self._fold, self._config, self._tree, self._speed = fold, fold.config, fold.tree, speed
        self._fit_rows = fold.engine().recipe.fit.rows
        sample = fold.engine().base.tokenize([*fold.pool.texts, *fold.unlabelled])
        self._row_tokens = float(sample.lengths.mean())
        self.counted: set[Curriculum] = set()  # stages that an earlier estimate has paid for

    def stages(self, curriculum: Curriculum, among: int = 1) -> float:
        """Estimate the stages that are neither in the store nor counted yet."""
        tree, seconds = self._tree, 0.0
        for prefix in prefixes(curriculum):
            if tree.stages.holds_labels(prefix):
                continue  # a probe pays for these
            if prefix not in self.counted and not tree.is_ready(prefix):
                self.counted.add(prefix)
                seconds += self._stage(tree.stages.job(prefix), among)
        return seconds

    def is_repeat(self, curriculum: Curriculum) -> bool:
        """Say whether this is an outer fold, and the trial's node needs no training."""
        return self._fold.number is not None and self._tree.is_ready(curriculum)

    def probe(
        self, curriculum: Curriculum, name: str, among: int = 1, again: bool = False
    ) -> float:
        """Estimate a probe, or its repeat in a later fold. A user's own is taken to validate."""
        fold, stages = self._fold, self._tree.stages
        rows, is_cached = len(fold.pool), again and stages.is_public(curriculum)
        validation = sum(
            self._tune(len(split.train), self._config.probe, among * len(fold.probe_splits))
            + self._read(len(split.held))
            for split in fold.probe_splits
        )
        seconds = {
            "ridge": (0 if is_cached else self._read(rows)) + self._speed.job,
            "distance": self._read(rows + SAMPLE_ROWS),
            "fisher": 2 * self._tune(min(rows, SAMPLE_ROWS), ProbeConfig(passes=1), 2),
        }.get(name, validation)
        joint = [stages.job(p) for p in prefixes(curriculum) if stages.holds_labels(p)]
        return seconds + len(fold.all_splits) * sum(self._stage(job, among) for job in joint)

    def finals(
        self, target: Target, part: Part, tuned: int, size: FinalsSize | None = None
    ) -> float:
        """Estimate the finals of one part: the frozen base's, and `tuned` candidates' too."""
        final, rows, is_whole = self._config.final, len(part.pool), part is target.whole
        rates = 1 if size else len(self._config.final_rates())
        seeds = size.seeds if size else 1 if target.folds else final.seeds
        tuned, head = tuned if seeds else 0, self._speed.head
        seconds = head * rows + self._read(len(part.test)) * (1 + tuned * seeds)
        seconds += tuned * seeds * self._tune(rows, final, tuned * seeds)
        if is_whole or rates > 1 or target.task.kind.several:  # on each half of the pool
            halves = 2 * self._tune(rows // 2, final, 2 * tuned * rates) + self._read(rows)
            seconds += head * rows + self._read(rows) + tuned * rates * halves
        if is_whole and target.final_rows is not part.pool:
            rows = len(target.final_rows)
            seconds += head * rows + self._read(rows) + tuned * self._tune(rows, final, tuned)
        return seconds + (0 if size else self._self_training(target, part))

    def _self_training(self, target: Target, part: Part) -> float:
        """Estimate for each split the reading of the texts, the heads, and a teacher not kept."""
        config, texts, rows = self._config, len(self._fold.unlabelled), len(part.pool)
        sizes = [rows] * (1 if target.folds or not target.is_tested else config.final.seeds)
        if self._fold.halves and (part is target.whole or target.task.kind.several):
            sizes += [rows // 2] * 2
        if part is target.whole and target.final_rows is not part.pool:
            sizes.append(len(target.final_rows))
        student = self._read(texts + rows + len(part.test)) + 2 * texts * self._speed.head
        teachers = (
            0.0 if self._fold.teachers else sum(self._tune(n, config.final, 1) for n in sizes)
        )
        return teachers + len(sizes) * student if texts else 0.0

    def _read(self, rows: int) -> float:
        return rows * self._row_tokens * self._speed.read

    def _tune(self, rows: int, length: ProbeConfig | FinalConfig, among: int) -> float:
        steps, fitted = self._fold.steps(rows, length), min(rows, self._fit_rows)
        tokens = steps / steps_for(rows, self._config.batch_size) * rows * self._row_tokens
        head = self._read(fitted) + self._speed.head * fitted
        return head + self._speed.of_job(steps, tokens, among)

    def _stage(self, job: Job, among: int) -> float:
        lengths, speed = job.examples.lengths, self._speed
        fitted = sum(np.sum(lengths[rows[: self._fit_rows]]) for rows, _ in job.spans())
        return float(fitted * speed.read + speed.of_job(len(job.batches), job.tokens, among))
