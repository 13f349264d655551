"""What the training loop asks of a back end and of an objective."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from tacl_peft.engine.base import Base
from tacl_peft.engine.job import Examples, Pooling, Recipe, Weights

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


@dataclass(frozen=True)
class Resources:
    base: Base
    recipe: Recipe
    device: torch.device
    features: Callable[[list[Examples]], list[Tensor]]  # on the device, before any training
    word_head: Callable[[], nn.Module]


class Objective(Protocol):
    """What a cohort's members learn, on top of their encoders."""

    parameters: list[Tensor]
    shared_parameters: list[Tensor]  # those that all of a job's tasks train

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        """Give the loss of each member's `rows`, [members, most rows]. Filler's is finite."""

    def weights(self, member: int) -> dict[str, Tensor]:
        """Copy a member's weights to the CPU."""
