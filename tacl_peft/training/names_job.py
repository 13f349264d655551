"""The job of a stage against names: batches of one task each, and the names for each batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tacl_peft.data.samplers import steps_for
from tacl_peft.engine.job import Examples, Job

_MOST_CHOICES = 24  # names in a step, unless its rows have more; each costs as a short row does


def first_of_each_class(labels: np.ndarray, most: int) -> np.ndarray:
    """Give the numbers of the rows that are among the first `most` of their class, if any."""
    firsts = [np.flatnonzero(labels == own)[:most] for own in np.unique(labels[labels >= 0])]
    return np.sort(np.concatenate([np.zeros(0, int), *firsts]))


def names_job(
    tasks: Sequence[tuple[Examples, Examples]], batch_size: int, steps: int, rate: float, seed: int
) -> Job:
    """Make the job, from each task's rows and names. Its `seed` also orders the batches."""
    random = np.random.default_rng([seed, 4])
    rows, names = (_spans([len(own) for own in side]) for side in zip(*tasks, strict=True))
    parts = [
        replace(own, labels=span[own.labels]) for (own, _), span in zip(tasks, names, strict=True)
    ]
    examples, planned = Examples.join(parts), list[tuple[np.ndarray, np.ndarray]]()
    while len(planned) < steps:
        one_pass = [
            (batch, _choices(examples.labels[batch], own_names, random))
            for own, own_names in zip(rows, names, strict=True)
            for batch in np.array_split(random.permutation(own), steps_for(len(own), batch_size))
        ]
        planned += [one_pass[number] for number in random.permutation(len(one_pass))]
    batches, choices = zip(*planned[:steps], strict=True)
    job = Job("names", {}, examples, batches, (), rate, seed)
    return replace(job, names=Examples.join([own for _, own in tasks]), choices=choices)


def _spans(sizes: Sequence[int]) -> list[np.ndarray]:
    return np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])


def _choices(labels: np.ndarray, names: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Give the batch's own names, and some of its task's others, in rising order."""
    own = np.unique(labels)
    others = random.permutation(np.setdiff1d(names, own))[: max(0, _MOST_CHOICES - len(own))]
    return np.union1d(own, others)
