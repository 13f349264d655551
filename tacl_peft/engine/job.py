"""The engine's inputs: tokenized rows, the settings that all jobs share, and one training job."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
from torch import Tensor

from tacl_peft.data.kinds import Kind

Weights = Mapping[str, Tensor]
Trained = Weights | None  # None if the job diverged
Pooling = Literal["first", "mean"]


@dataclass(frozen=True, eq=False)
class Examples:
    """Tokenized rows, concatenated without padding."""

    ids: np.ndarray  # [tokens]
    segments: np.ndarray  # [tokens]: token type ids
    lengths: np.ndarray  # [rows]
    labels: np.ndarray  # [rows]: class indices or scores; [rows, classes] if multilabel

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return offsets(self.lengths)

    def take(self, rows: np.ndarray) -> Self:
        lengths = self.lengths[rows]
        tokens = np.repeat(self.starts[rows], lengths) + positions_in_rows(lengths)
        return type(self)(self.ids[tokens], self.segments[tokens], lengths, self.labels[rows])

    def paired(self) -> Self:
        """Merge each two consecutive rows into one, with `segments` marking the two texts."""
        sides = np.repeat(np.arange(len(self)) % 2, self.lengths)
        return type(self)(self.ids, sides, self.lengths.reshape(-1, 2).sum(1), self.labels[::2])

    def apart(self) -> Self:
        """Split each row back into its two texts: the inverse of `paired`."""
        second = np.add.reduceat(self.segments, self.starts)
        lengths = np.stack([self.lengths - second, second], axis=1).flatten()
        return type(self)(self.ids, 0 * self.segments, lengths, self.labels.repeat(2, axis=0))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate rows. If any part is multilabel, single labels go into the first column."""
        labels = [part.labels for part in parts]
        if any(part.labels.ndim > 1 for part in parts):
            labels = pad_columns(labels)
        columns = zip(*((part.ids, part.segments, part.lengths) for part in parts), strict=True)
        return cls(*map(np.concatenate, [*columns, labels]))


def pad_columns(labels: Sequence[np.ndarray], width: int = 1) -> list[np.ndarray]:
    """Make each array [rows, columns], zero-padded to the widest and to at least `width`."""
    tables = [array[:, None] if array.ndim == 1 else array for array in labels]
    width = max(width, *(table.shape[1] for table in tables))
    return [np.pad(table, [(0, 0), (0, width - table.shape[1])]) for table in tables]


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Return where each of consecutive parts starts: [2, 3, 4] gives [0, 2, 5]."""
    return np.cumsum(sizes) - sizes


def positions_in_rows(lengths: np.ndarray) -> np.ndarray:
    """Number each token within its row: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(offsets(lengths), lengths)


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: float
    layers: int | None = None  # adapt only this many top layers; None adapts all

    @property
    def scale(self) -> float:
        return self.alpha / self.rank


@dataclass(frozen=True)
class HeadFit:
    """Settings for fitting a head to frozen features, before fine-tuning starts."""

    rows: int = 512  # fit on at most this many rows per task
    spread: float = 0.5  # standard deviation of the scaled features, small so tanh won't saturate
    logistic_penalty: float = 10.0
    bias_penalty: float = 0.05  # keeps the bias finite for a class that these rows lack
    ridge_penalty: float = 100.0


@dataclass(frozen=True)
class Recipe:
    """Settings shared by all jobs on one engine. Add any new field to `node_key` too."""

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
    """One task's output layer. It trains on the next `rows` rows of the job's examples."""

    kind: Kind
    rows: int

    @property
    def outputs(self) -> int:
        return self.kind.outputs


@dataclass(frozen=True)
class Epoch:
    """Marks a job as one epoch of a longer run. A later epoch resumes the previous one's state."""

    first_step: int
    steps: int  # in all epochs together
    surgery: bool = False  # whether to apply PCGrad


@dataclass(frozen=True, eq=False)
class Job:
    """One training run: its initial weights, data, batches and learning rate."""

    objective: str  # a key of `OBJECTIVES`
    start: Weights  # initial weights; empty to start from the pretrained model
    examples: Examples
    batches: tuple[np.ndarray, ...]  # each step's row indices
    heads: tuple[Head, ...]  # one for each task, if the objective has heads
    rate: float
    seed: int
    row_weights: np.ndarray | None = None  # each row's weight in the loss; None means 1
    epoch: Epoch | None = None  # required by the next two fields, and by task vectors in `start`
    shared_head: bool = False  # one softmax over all the heads, with the task index as an input
    texts_apart: bool = False  # the rows are `paired`, and the head reads both vectors
    names: Examples | None = None  # label names, for a single head or for the objective "names"
    name_weight: float = 0.0  # greatest strength of the label-name prior on a fitted head
    choices: tuple[np.ndarray, ...] = ()  # each step's candidate labels, as indices into `names`

    @property
    def first_step(self) -> int:
        return self.epoch.first_step if self.epoch else 0

    @cached_property
    def tasks(self) -> np.ndarray:
        """Each row's task, as an index into `heads`."""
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
        """Yield each head's row indices, and its range of the classifier's outputs."""
        row = output = 0
        for head in self.heads:
            yield np.arange(row, row + head.rows), range(output, output + head.outputs)
            row, output = row + head.rows, output + head.outputs

    @property
    def tokens(self) -> int:
        return int(sum(lengths.sum() for lengths in self.lengths_by_step()))

    def lengths_by_step(self) -> list[np.ndarray]:
        """Return the lengths of the texts that each step encodes, label names included."""
        lengths = [self.examples.lengths[rows] for rows in self.batches]
        if not (self.names and self.choices):
            return lengths
        name_lengths = (self.names.lengths[choices] for choices in self.choices)
        return [np.append(*pair) for pair in zip(lengths, name_lengths, strict=True)]

    def rows_digest(self) -> str:
        """Hash the tokens, the labels and the order of the batches."""
        examples, digest = self.examples, hashlib.sha256()
        names = (self.names.ids, self.names.lengths, *self.choices) if self.names else ()
        for array in examples.ids, examples.segments, examples.lengths, *self.batches, *names:
            digest.update(np.append(array, -1).astype("<i4").data)
        digest.update(examples.labels.astype("<f8").data)
        return digest.hexdigest()


def joint_job(tasks: Sequence[tuple[Examples, Kind]], rate: float, seed: int) -> Job:
    """Combine several tasks into one job. The caller fills in `start` and `batches`."""
    heads = tuple(Head(kind, len(rows)) for rows, kind in tasks)
    return Job("supervised", {}, Examples.join([rows for rows, _ in tasks]), (), heads, rate, seed)
