"""What a probe is given, and what it answers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from tacl_peft.curriculum import Curriculum
from tacl_peft.training.estimates import Estimate, Validation

if TYPE_CHECKING:
    import numpy as np


class Candidates(Protocol):
    """Some nodes to probe. Each list has one entry for each of `curricula`."""

    @property
    def curricula(self) -> Sequence[Curriculum]: ...

    @property
    def labels(self) -> "np.ndarray":
        """The pool's labels: class numbers, or scores."""

    def features(self) -> "list[np.ndarray]":
        """Encode the pool as [rows, width], which takes one forward pass."""

    def validate(self) -> list[Validation]:
        """Fine-tune and measure each node, all with the same rows, order and seed."""


class Probe(Protocol):
    def __call__(self, candidates: Candidates, /) -> Sequence[float | Estimate]:
        """Give a reward for each candidate, whatever the others are. Higher is better."""
