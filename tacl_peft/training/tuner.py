"""Fine-tuning on the target, as probes and finals do it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from tacl_peft.data.labels import class_weights
from tacl_peft.data.metrics import is_constant
from tacl_peft.data.samplers import shuffled_batches, steps_for
from tacl_peft.data.splits import fold_numbers
from tacl_peft.data.task import Rows, Task
from tacl_peft.engine.heads import logits_of
from tacl_peft.engine.job import Examples, Head, Job, Trained, Weights
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.objectives.supervised import heads_for
from tacl_peft.errors import InputError
from tacl_peft.runs.result import Calibration, Shrunk
from tacl_peft.training.calibration import decided, fit_calibration, folded_in, row_losses
from tacl_peft.training.estimates import Validation, resamples

_FAILED = Validation(math.nan, math.nan, math.nan, constant=False)
_QUARTERS = 4


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers in the pool."""

    train: np.ndarray
    held: np.ndarray
    visible: np.ndarray  # to a stage: the training rows that another split holds out


@dataclass(frozen=True)
class Tuning:
    rate: float
    steps: int | None
    passes: int
    share: float | None = None  # of those steps, if a time limit has shrunk them

    def steps_on(self, rows: int, batch_size: int) -> int:
        return math.ceil(
            (self.share or 1) * (self.steps or steps_for(rows, batch_size, self.passes))
        )


_NO_TRAINING = Tuning(rate=0, steps=1, passes=1)


@dataclass(frozen=True)
class TunerSettings:
    probe: Tuning
    probe_folds: int
    final: Tuning
    final_rates: tuple[float, ...]  # to choose from
    final_seeds: int
    calibrates: bool
    batch_size: int
    class_weights: str | Mapping[str, float]
    label_texts: tuple[str, ...]  # for each class
    name_weight: float
    seed: int

    def shrunk(self, size: Shrunk | None) -> Self:
        if size is None:
            return self
        final, rates = replace(self.final, share=size.share), self.final_rates[:1]
        return replace(self, final=final, final_rates=rates, final_seeds=size.seeds)


def splits_of(pool: Rows, count: int, seed: int) -> list[Split]:
    """Split the pool into `count` folds, less any that would hold no row out."""
    numbers = fold_numbers(pool, count, seed)
    return [
        Split(*map(np.flatnonzero, (numbers != n, numbers == n, (numbers != n) & (numbers >= 0))))
        for n in np.unique(numbers[numbers >= 0])
    ]


def probe_splits(task: Task, pool: Rows, count: int, seed: int) -> list[Split]:
    """Split the pool for a probe. A `count` of one stands for the first of four folds."""
    splits = splits_of(pool, count if count > 1 else _QUARTERS, seed)[:count]
    if not splits:
        raise InputError(
            f"Once its test rows are set aside, {task.name} has {len(pool)} rows, too few to hold "
            "some out for a probe. Give it 6 different rows a class, or use the train command."
        )
    return splits


class Tuner:
    """Fine-tunes on the pool, which it tokenizes once. It holds no test row."""

    def __init__(self, settings: TunerSettings, engine: Engine, task: Task, pool: Rows) -> None:
        self.settings, self.engine, self.task, self.pool = settings, engine, task, pool
        self.examples = engine.base.tokenize(pool.texts, pool.labels)
        self._names = None
        if settings.name_weight and settings.label_texts:
            self._names = engine.base.tokenize([(text,) for text in settings.label_texts])

    @cached_property
    def probe_splits(self) -> list[Split]:
        return probe_splits(self.task, self.pool, self.settings.probe_folds, self.settings.seed)

    @cached_property
    def all_splits(self) -> list[Split]:
        """Give the probe's splits, and as many more as it takes to hold every row out."""
        if self.settings.probe_folds > 1:
            return self.probe_splits
        return splits_of(self.pool, _QUARTERS, self.settings.seed)

    @cached_property
    def halves(self) -> list[Split]:
        return splits_of(self.pool, 2, self.settings.seed)

    def final_tuning(self, rate: float) -> Tuning:
        return replace(self.settings.final, rate=rate)

    def final_job(self, start: Weights, rate: float, number: int) -> Job:
        seed = 1000 * self.settings.seed + number
        return self._job(start, self.examples, self.final_tuning(rate), seed)

    def sample_job(self, start: Weights, rows: int, steps: int | None = None) -> Job:
        """Make a job of the first rows, which are a stratified draw."""
        examples = self.examples.take(np.arange(min(rows, len(self.examples))))
        tuning = replace(self.settings.probe, steps=steps, passes=1)
        return self._job(start, examples, tuning, self.settings.seed)

    def fitted(self, start: Weights) -> Trained:
        """Give a node with a head fitted to the pool, and with no training."""
        job = self._job(start, self.examples, _NO_TRAINING, self.settings.seed)
        with self.engine.uncounted():
            weights = next(self.engine.train([job], "Fitting a head"))
            if weights is None or not (self.task.kind.several and self.halves):
                return weights
            # With no thresholds, it would give few labels.
            (found,) = self.calibrations([(half, [start]) for half in self.halves], [_NO_TRAINING])
        return folded_in(weights, found)

    def frozen_logits(self, start: Weights, splits: Sequence[Split]) -> list[np.ndarray]:
        """Give each split's held logits, from a head that is only fitted. It encodes once."""
        rows = Examples.join([self.examples, self._names]) if self._names else self.examples
        (features,) = self.engine.features([start], rows)
        pooled, names = features[: len(self.examples)], features[len(self.examples) :]
        jobs = [self._job(start, self.examples.take(s.train), _NO_TRAINING, 0) for s in splits]
        samples = [torch.cat([pooled[split.train], names]) for split in splits]
        anatomy = self.engine.base.head
        heads = heads_for(anatomy, self.engine.recipe.fit, jobs, samples)
        return [
            logits_of(anatomy, head, pooled[split.held])
            for head, split in zip(heads, splits, strict=True)
        ]

    def has_own_calibration(self, is_fold: bool) -> bool:
        """Say whether finals need one. Thresholds change a score, and a temperature does not."""
        kind, wanted = self.task.kind, self.settings.calibrates and not is_fold
        return bool(kind.classes and self.halves) and (kind.several or wanted)

    def calibrations(
        self, splits: Sequence[tuple[Split, Sequence[Trained]]], tunings: Sequence[Tuning]
    ) -> list[Calibration]:
        labels = self._held_labels(splits)
        return [
            fit_calibration(self.task, own, labels) for own in self.held_logits(splits, tunings)
        ]

    def features(self, starts: Sequence[Trained], rows: Examples | None = None) -> list[np.ndarray]:
        """Encode the pool, unless other `rows` are given. NaN for a node that diverged."""
        rows = rows or self.examples
        found = iter(self.engine.features([start for start in starts if start is not None], rows))
        shape = len(rows), self.engine.base.head.width
        return [np.full(shape, np.nan) if s is None else next(found).numpy() for s in starts]

    def validate(
        self, splits: Sequence[tuple[Split, Sequence[Trained]]], tunings: Sequence[Tuning] = ()
    ) -> list[Validation]:
        """Tune and measure each candidate. Each split comes with every candidate's start."""
        labels = self._held_labels(splits)
        return [self.measure(logits, labels) for logits in self.held_logits(splits, tunings)]

    def held_logits(
        self, splits: Sequence[tuple[Split, Sequence[Trained]]], tunings: Sequence[Tuning] = ()
    ) -> list[np.ndarray]:
        """Give each candidate's logits on the held rows, split after split. NaN if it diverged."""
        count = len(splits[0][1])
        jobs = {}
        for number, (split, starts) in enumerate(splits):
            train = self.examples.take(split.train)
            for candidate, start in enumerate(starts):
                tuning = tunings[candidate] if tunings else self.settings.probe
                if start is not None:
                    jobs[number, candidate] = self._job(start, train, tuning, self.settings.seed)
        tuned = dict(zip(jobs, self.engine.train(list(jobs.values()), "Probes"), strict=True))
        parts = []
        for number, (split, _) in enumerate(splits):
            alive = {c: weights for c in range(count) if (weights := tuned.get((number, c)))}
            logits = np.full((count, len(split.held), self.task.kind.outputs), np.nan)
            found = self.engine.predict(list(alive.values()), self.examples.take(split.held))
            for candidate, own in zip(alive, found, strict=True):
                logits[candidate] = own
            parts.append(logits)
        return list(np.concatenate(parts, axis=1))

    def measure(self, logits: np.ndarray, labels: np.ndarray) -> Validation:
        if not np.isfinite(logits).all():
            return _FAILED
        kind, metric, weights = self.task.kind, self.task.score, self._weights(labels)
        predictions = decided(self.task, logits, labels)

        def losses_at(scale: float) -> np.ndarray:
            return weights * row_losses(kind, scale * logits, labels)

        losses = tempered = losses_at(1)
        if kind.classes:
            # At the temperature that suits these rows best, mere overconfidence costs nothing.
            tempered = losses_at(minimize_scalar(lambda s: losses_at(s).mean(), bounds=(0, 10)).x)
        draws = resamples(len(labels))
        scores = [metric(labels[rows], predictions[rows]) for rows in draws]
        return Validation(
            score=metric(labels, predictions),
            loss=float(losses.mean()),
            calibrated=float(tempered.mean()),
            constant=is_constant(predictions),
            score_noise=float(np.std(scores)),
            loss_noise=float(losses.std() / len(losses) ** 0.5),
            calibrated_noise=float(tempered.std() / len(tempered) ** 0.5),
            score_draws=tuple(scores),
            loss_draws=tuple(losses[draws].mean(1).tolist()),
            calibrated_draws=tuple(tempered[draws].mean(1).tolist()),
        )

    def _held_labels(self, splits: Sequence[tuple[Split, Sequence[Trained]]]) -> np.ndarray:
        return np.concatenate([self.examples.labels[split.held] for split, _ in splits])

    def _job(self, start: Weights, rows: Examples, tuning: Tuning, seed: int) -> Job:
        size = self.settings.batch_size
        batches = shuffled_batches(len(rows), size, tuning.steps_on(len(rows), size), seed)
        heads = (Head(self.task.kind, len(rows)),)
        weights = self._weights(rows.labels)
        job = Job("supervised", start, rows, batches, heads, tuning.rate, seed, weights)
        return replace(job, names=self._names, name_weight=self.settings.name_weight)

    def _weights(self, labels: np.ndarray) -> np.ndarray:
        return class_weights(self.settings.class_weights, self.task, labels)
