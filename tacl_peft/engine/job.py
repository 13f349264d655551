"""Rows as the engine takes them: token ids, with no padding."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
from torch import Tensor

from tacl_peft.data.kinds import Kind


@dataclass(frozen=True, eq=False)
class Examples:
    ids: np.ndarray  # [tokens]: the rows, end to end
    segments: np.ndarray  # [tokens]: which text of a pair
    lengths: np.ndarray  # [rows]
    labels: np.ndarray  # [rows]: class numbers or scores; [rows, classes] for several labels

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, rows: np.ndarray) -> Self:
        lengths = self.lengths[rows]
        tokens = np.repeat(self.starts[rows], lengths) + positions_in_rows(lengths)
        return type(self)(self.ids[tokens], self.segments[tokens], lengths, self.labels[rows])

    def paired(self) -> Self:
        """Join every two rows into one, whose `segments` tell them apart."""
        sides = np.repeat(np.arange(len(self)) % 2, self.lengths)
        return type(self)(self.ids, sides, self.lengths.reshape(-1, 2).sum(1), self.labels[::2])

    def apart(self) -> Self:
        """Give the rows that `paired` was given."""
        seconds = np.add.reduceat(self.segments, self.starts)
        lengths = np.stack([self.lengths - seconds, seconds], axis=1).flatten()
        return type(self)(self.ids, 0 * self.segments, lengths, self.labels.repeat(2, axis=0))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put rows end to end. Beside rows with several labels, one label takes a first column."""
        labels = [part.labels for part in parts]
        if any(own.ndim > 1 for own in labels):
            labels = in_columns(labels)
        columns = zip(*((part.ids, part.segments, part.lengths) for part in parts), strict=True)
        return cls(*map(np.concatenate, [*columns, labels]))


def in_columns(labels: Sequence[np.ndarray], width: int = 1) -> list[np.ndarray]:
    """Give each array as [rows, columns], padded to the widest, and to `width` at least."""
    tables = [own[:, None] if own.ndim == 1 else own for own in labels]
    width = max(width, *(own.shape[1] for own in tables))
    return [np.pad(own, [(0, 0), (0, width - own.shape[1])]) for own in tables]


def positions_in_rows(lengths: np.ndarray) -> np.ndarray:
    """Number each token within its row: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


Weights = Mapping[str, Tensor]
Trained = Weights | None  # None if the job diverged
Pooling = Literal["first", "mean"]


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: float
    layers: int | None = None  # only this many top layers adapt

    @property
    def scale(self) -> float:
        return self.alpha / self.rank


@dataclass(frozen=True)
class HeadFit:
    """How a head is fitted before its job trains."""

    rows: int = 512  # the most
    spread: float = 0.5  # of the scaled vector, which keeps tanh off its plateaus
    logistic_penalty: float = 10.0
    bias_penalty: float = 0.05  # keeps the bias finite for a class that these rows lack
    ridge_penalty: float = 100.0


@dataclass(frozen=True)
class Recipe:
    """How all jobs on one engine train. A new field needs its place in `node_key`."""

    lora: Lora | None  # None trains every weight
    head: Literal["fitted", "random"]
    precision: str
    warmup: float
    weight_decay: float
    clip: float
    pooling: Pooling = "first"
    fit: HeadFit = field(default_factory=HeadFit)


@dataclass(frozen=True)
class Head:
    """A new head, which trains on the job's next `rows`."""

    kind: Kind
    rows: int

    @property
    def outputs(self) -> int:
        return self.kind.outputs


@dataclass(frozen=True)
class Epoch:
    """A job's place in a longer training. Past the first, it starts from the last one's weights."""

    first_step: int
    steps: int  # of all the epochs
    surgery: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    objective: str  # its name in `OBJECTIVES`
    start: Weights  # empty at the root
    examples: Examples
    batches: tuple[np.ndarray, ...]  # row numbers, for each step
    heads: tuple[Head, ...]  # one for each task, if the objective has heads
    rate: float
    seed: int
    row_weights: np.ndarray | None = None  # in the loss; else all are 1
    epoch: Epoch | None = None  # only such a job takes the next two, and task vectors in `start`
    shared_head: bool = False  # one softmax over all the heads, which also reads the task's number
    texts_apart: bool = False  # the rows are `paired`, and the head reads both vectors
    names: Examples | None = None  # a text for each class, of a lone head or of the objective
    name_weight: float = 0.0  # the most that a fitted head shrinks toward them, and not to zero
    choices: tuple[np.ndarray, ...] = ()  # the names that each step scores its rows against

    @property
    def first_step(self) -> int:
        return self.epoch.first_step if self.epoch else 0

    @cached_property
    def tasks(self) -> np.ndarray:
        """The number of each row's head."""
        return np.repeat(np.arange(len(self.heads)), [head.rows for head in self.heads])

    def model_inputs(self, rows: np.ndarray) -> Examples:
        examples = self.examples.take(rows)
        return examples.apart() if self.texts_apart else examples

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.row_weights is None else self.row_weights[rows]

    @property
    def outputs(self) -> int:
        return sum(head.outputs for head in self.heads)

    @property
    def has_several_labels(self) -> bool:
        return any(head.kind.several for head in self.heads)

    def spans(self) -> Iterator[tuple[np.ndarray, range]]:
        """Yield each head's rows, and its outputs."""
        row = output = 0
        for head in self.heads:
            yield np.arange(row, row + head.rows), range(output, output + head.outputs)
            row, output = row + head.rows, output + head.outputs

    @property
    def tokens(self) -> int:
        return int(sum(own.sum() for own in self.lengths_by_step()))

    def lengths_by_step(self) -> list[np.ndarray]:
        """Give the lengths of all that each step encodes."""
        lengths = [self.examples.lengths[rows] for rows in self.batches]
        if not (self.names and self.choices):
            return lengths
        names = (self.names.lengths[own] for own in self.choices)
        return [np.append(*both) for both in zip(lengths, names, strict=True)]

    def rows_digest(self) -> str:
        """Hash the tokens and labels, in the batches that they are trained in."""
        examples, digest = self.examples, hashlib.sha256()
        names = (self.names.ids, self.names.lengths, *self.choices) if self.names else ()
        for array in examples.ids, examples.segments, examples.lengths, *self.batches, *names:
            digest.update(np.append(array, -1).astype("<i4").data)
        digest.update(examples.labels.astype("<f8").data)
        return digest.hexdigest()


def joint_job(tasks: Sequence[tuple[Examples, Kind]], rate: float, seed: int) -> Job:
    """Make one job of several tasks' rows. It is at the root, and has no batches yet."""
    heads = tuple(Head(kind, len(rows)) for rows, kind in tasks)
    return Job("supervised", {}, Examples.join([rows for rows, _ in tasks]), (), heads, rate, seed)
