"""Batch samplers, which choose the rows of each training step, for one task or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

SAMPLERS = ("exhaustive", "looped", "balanced", "round-robin", "temperature")
_MAX_EPOCH_SAMPLES = 20_000  # applies if `Sampling.samples` is not set


@dataclass(frozen=True)
class Sampling:
    """How an epoch draws its rows from several tasks."""

    sampler: str
    batch_size: int
    samples: int | None
    temperature: float
    seed: int


def steps_for(rows: int, batch_size: int, passes: int = 1) -> int:
    return passes * -(-rows // batch_size)


def shuffled_batches(rows: int, batch_size: int, steps: int, seed: int) -> tuple[np.ndarray, ...]:
    """Return `steps` batches of row indices, reshuffling for each pass over the data."""
    random = np.random.default_rng([seed, 3])
    batches: list[np.ndarray] = []
    while len(batches) < steps:
        # Even sizes, since a last batch of one row would weigh as much as a full one.
        batches += np.array_split(random.permutation(rows), steps_for(rows, batch_size))
    return tuple(batches[:steps])


def epochs_of(classes: Sequence[np.ndarray], how: Sampling) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield each epoch's batches forever. Row indices refer to the concatenated tasks.

    `classes` holds one array per task, with the class id of each row.
    """
    sampler, batch_size = how.sampler, how.batch_size
    sizes = np.array([len(labels) for labels in classes])
    if sampler == "exhaustive":
        steps = steps_for(sizes.sum(), batch_size)
        for number in count():
            yield shuffled_batches(sizes.sum(), batch_size, steps, 1000 * how.seed + number)
    random = np.random.default_rng([how.seed, 4])
    streams = []  # per task: one stream of rows, or one per class if balanced
    for labels, offset in zip(classes, sizes.cumsum() - sizes, strict=True):
        groups = labels if sampler == "balanced" else np.zeros(len(labels))
        streams.append(
            [_looped(offset + np.flatnonzero(groups == n), random) for n in np.unique(groups)]
        )
    samples = how.samples or min(sizes.sum(), _MAX_EPOCH_SAMPLES)
    shares = sizes ** (1 / how.temperature if sampler == "temperature" else 0.0)
    while True:
        if sampler == "round-robin":
            whole = batch_size - batch_size % len(sizes)
            steps = steps_for(samples, whole)
            tasks = np.arange(steps * whole) % len(sizes)
        else:
            steps = steps_for(samples, batch_size)
            tasks = random.choice(len(sizes), samples, p=shares / shares.sum())
        rows = [next(streams[task][random.integers(len(streams[task]))]) for task in tasks]
        yield tuple(np.array_split(np.array(rows), steps))


def _looped(rows: np.ndarray, random: np.random.Generator) -> Iterator[int]:
    """Yield rows without replacement, reshuffling whenever they run out."""
    while True:
        yield from random.permutation(rows).tolist()
