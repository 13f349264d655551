"""The kinds of task: all that differs between classification, multilabel and regression."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np

from tacl_peft.data.spellings import LabelColumn, class_key, number_in

if TYPE_CHECKING:
    from torch import Tensor

KindName = Literal["classification", "regression", "multilabel"]
Label = str | float | tuple[str, ...]  # one row's class name, score or class names

FEWEST_TO_SPLIT = 3  # a class with fewer rows stays entirely in the training set
_MAX_CONSTANT_LABELS = 32
_LEVELS = 6  # so that similarity from 0 to 5 gets the whole numbers


class Kind(ABC):
    """How a task's labels are encoded, split, trained on and predicted.

    `logits` is [rows, outputs]. `labels` is [rows], or [rows, classes] if `several` is true.
    """

    name: ClassVar[KindName]
    problem_type: ClassVar[str]  # as `transformers` calls it
    several: ClassVar[bool] = False  # whether a row can have several labels
    classes: tuple[str, ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.output_names(""))

    def output_names(self, label_column: str) -> tuple[str, ...]:
        """Name each output of the head, as in an exported model."""
        return self.classes

    @abstractmethod
    def metrics(self) -> list[str]:
        """List the metrics that fit, the default first."""

    @abstractmethod
    def encode(self, column: LabelColumn) -> tuple[np.ndarray, tuple[str, ...]]:
        """Encode raw cells as labels. Also return the class names that are not in `classes`."""

    @abstractmethod
    def decode(self, labels: np.ndarray) -> Sequence[Label]:
        """Turn encoded labels back into class names or scores."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Return each row's group id for stratified sampling and splitting."""

    def bins(self, labels: np.ndarray) -> np.ndarray:
        """Return each row's class id, or a stand-in for it, for class-balanced sampling."""
        return self.strata(labels)

    @abstractmethod
    def as_columns(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels as targets for a least-squares probe, [rows, columns]."""

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """Count the rows of each of `classes`."""
        return np.zeros(0, int)

    def only_class(self, labels: np.ndarray) -> np.ndarray:
        """Return each row's class id, or -1 if it has no label or several."""
        return labels

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels in the form that the head is trained on."""
        return self.bins(labels)

    def unit(self, labels: np.ndarray) -> tuple[float, float]:
        """Return the mean and standard deviation that map head outputs to the labels' scale."""
        return 0.0, 1.0

    def losses(self, logits: "Tensor", targets: "Tensor", first: "Tensor") -> "Tensor":
        """Return each row's loss, [..., 1]. Its task's logits start at `first`; others are -inf.

        `targets` holds a single label in column 0, or multi-hot labels aligned with `logits`.
        """
        return -logits.log_softmax(-1).gather(-1, (first + targets[..., :1]).long())

    @abstractmethod
    def decide(self, logits: np.ndarray) -> np.ndarray:
        """Return each row's predicted label."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray | None:
        """Return each class's probability, or None for regression."""
        return None

    def claims(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return predicted probabilities and whether each came true, to measure calibration."""
        return np.zeros(0), np.zeros(0, bool)

    @abstractmethod
    def constants(self, labels: np.ndarray) -> Sequence[float | np.ndarray]:
        """List the candidates for the best constant prediction on these labels."""


@dataclass(frozen=True)
class Classification(Kind):
    """One class per row. A label is the index of its class."""

    name = "classification"
    problem_type = "single_label_classification"
    classes: tuple[str, ...]

    def metrics(self) -> list[str]:
        general = ["macro_f1", "accuracy", "matthews"]
        return [*general, "f1"] if len(self.classes) == 2 else general

    def encode(self, column: LabelColumn) -> tuple[np.ndarray, tuple[str, ...]]:
        names = list(self.classes)
        by_key = {class_key(name): number for number, name in enumerate(names)}
        numbers = {name: number for number, name in enumerate(names)}
        for cell in sorted(set(column.cells) - set(numbers)):
            numbers[cell] = by_key.setdefault(class_key(cell), len(names))
            if numbers[cell] == len(names):
                names.append(cell)
        labels = np.fromiter(map(numbers.__getitem__, column.cells), np.int64)
        return labels, tuple(names[len(self.classes) :])

    def decode(self, labels: np.ndarray) -> list[str]:
        return [self.classes[number] for number in labels.tolist()]

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def as_columns(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.unique(labels)).astype(float)

    def counts(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=self.outputs)[: self.outputs]

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(1)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        odds = np.exp(logits - logits.max(1, keepdims=True))  # scipy would delay a first answer
        return odds / odds.sum(1, keepdims=True)

    def claims(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities(logits).max(1), self.decide(logits) == labels

    def constants(self, labels: np.ndarray) -> list[float]:
        # Binary F1 scores only class 1, so that class can win however rare it is.
        return [int(np.bincount(labels).argmax()), 1]


@dataclass(frozen=True)
class Multilabel(Kind):
    """Zero or more classes per row. Labels are multi-hot vectors."""

    name = "multilabel"
    problem_type = "multi_label_classification"
    several = True
    classes: tuple[str, ...]

    def metrics(self) -> list[str]:
        return ["micro_f1", "macro_f1", "accuracy"]

    def encode(self, column: LabelColumn) -> tuple[np.ndarray, tuple[str, ...]]:
        rows, single_labels = column.one_by_one()
        numbers, unseen = Classification(self.classes).encode(single_labels)
        labels = np.zeros((len(column.cells), self.outputs + len(unseen)), np.int8)
        labels[rows, numbers] = 1
        return labels, unseen

    def decode(self, labels: np.ndarray) -> list[tuple[str, ...]]:
        return [tuple(compress(self.classes, row)) for row in labels.tolist()]

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Group rows by their rarest label, or by the next rarest if that group is too small."""
        strata, counts = np.full(len(labels), labels.shape[1]), labels.sum(0)
        for label in np.argsort(counts, kind="stable"):
            rows = (labels[:, label] > 0) & (strata == labels.shape[1])
            if rows.sum() >= min(FEWEST_TO_SPLIT, counts[label]):
                strata[rows] = label
        return strata

    def as_columns(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(float)

    def counts(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, : self.outputs].sum(0)

    def only_class(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels.sum(1) == 1, labels.argmax(1), -1)

    def losses(self, logits: "Tensor", targets: "Tensor", first: "Tensor") -> "Tensor":
        from torch.nn.functional import softplus

        # Binary cross-entropy, in the one form that gives 0 and not NaN for a logit of -inf.
        return softplus(logits * (1 - 2 * targets)).sum(-1, keepdim=True)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return (logits > 0).astype(np.int8)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits))

    def claims(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities(logits).ravel(), labels[:, : self.outputs].ravel() > 0

    def constants(self, labels: np.ndarray) -> list[np.ndarray]:
        """Predict the k most common labels, for each small k and for all of them."""
        ranks = np.argsort(np.argsort(-labels.sum(0), kind="stable"))
        sizes = [*range(min(len(ranks), _MAX_CONSTANT_LABELS)), len(ranks)]
        return [(ranks < size).astype(np.int8) for size in sizes]


@dataclass(frozen=True)
class Regression(Kind):
    """One score per row. Training standardises them, so one learning rate suits any scale."""

    name = "regression"
    problem_type = "regression"

    def output_names(self, label_column: str) -> tuple[str, ...]:
        return (label_column,)

    def metrics(self) -> list[str]:
        return ["pearson"]

    def encode(self, column: LabelColumn) -> tuple[np.ndarray, tuple[str, ...]]:
        scores = list(map(number_in, column.cells))
        if None in scores:
            row = scores.index(None)
            raise column.fault(
                row,
                f"regression needs a number such as 3.5, found {column.cells[row]!r}. "
                "Correct it, or try --kind classification.",
            )
        return np.array(scores, np.float64), ()

    def decode(self, labels: np.ndarray) -> list[float]:
        return labels.tolist()

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(len(labels), int)

    def bins(self, labels: np.ndarray) -> np.ndarray:
        return Levels.spanning(labels).bins(labels)

    def as_columns(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, None]

    def targets(self, labels: np.ndarray) -> np.ndarray:
        mean, spread = self.unit(labels)
        return (labels - mean) / spread

    def unit(self, labels: np.ndarray) -> tuple[float, float]:
        return labels.mean(), labels.std() or 1.0

    def losses(self, logits: "Tensor", targets: "Tensor", first: "Tensor") -> "Tensor":
        return (logits.gather(-1, first.long()) - targets[..., :1]).square()

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return logits[:, 0].astype(float)

    def constants(self, labels: np.ndarray) -> list[float]:
        return [float(labels.mean())]


@dataclass(frozen=True)
class Levels(Regression):
    """Scores binned into a few classes, so that they can share a softmax with other tasks."""

    problem_type = Classification.problem_type
    levels: tuple[float, ...]
    targets, unit, losses = Kind.targets, Kind.unit, Kind.losses  # train like classification

    @classmethod
    def spanning(cls, scores: np.ndarray) -> Self:
        return cls(tuple(np.linspace(scores.min(), scores.max(), _LEVELS).tolist()))

    def output_names(self, label_column: str) -> tuple[str, ...]:
        return tuple(f"{level:.10g}" for level in self.levels)

    def bins(self, labels: np.ndarray) -> np.ndarray:
        return np.abs(labels[:, None] - np.array(self.levels)).argmin(1)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return np.array(self.levels)[logits.argmax(1)]


def with_classes(kind: Kind, classes: tuple[str, ...]) -> Kind:
    """Give the same kind of task, with these classes. A regression has none."""
    if not kind.classes:
        return kind
    return Multilabel(classes) if kind.several else Classification(classes)
