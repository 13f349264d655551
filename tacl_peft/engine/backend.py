"""How the training loop reaches the base."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Protocol

from torch import Tensor

from tacl_peft.engine.examples import Examples
from tacl_peft.engine.job import Pooling, Weights

Batches = Mapping[int, Examples]  # by member; one that has finished is left out
NO_VECTORS: Weights = MappingProxyType({})


class Encoders(Protocol):
    """The base, as each member of one cohort has adapted it."""

    # What trains. Each splits into equal parts, one for each member.
    parameters: list[Tensor]

    def features(self, batches: Batches, training: bool, vectors: Weights = NO_VECTORS) -> Tensor:
        """Encode to [batches, most rows, width], in fp32. A short batch repeats its own rows.

        A lone batch may have `vectors` to add to modules' outputs, each [rows, out].
        """

    def states(self, batches: Batches, training: bool) -> Tensor:
        """Give the last layer's output, [batches * most rows, longest, width], with filler."""

    def weights(self, member: int) -> dict[str, Tensor]:
        """Copy a member's weights to the CPU."""


class Backend(Protocol):
    name: str
    takes_cohorts: bool

    def root(self, seed: int) -> Weights:
        """Give the weights under which the encoder is the base."""

    def load(
        self, weights: Sequence[Weights], pooling: Pooling, recompute: bool = False
    ) -> Encoders:
        """Adapt the base for each member. Empty weights leave it as it is, and cannot train.

        `recompute` saves memory if a batch cannot be split.
        """
