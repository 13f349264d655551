"""The interfaces between the training loop, the back ends and the objectives.

A cohort is a group of jobs that train side by side on one base. Each job is a member of it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from tacl_peft.engine.base import Base
from tacl_peft.engine.job import Examples, Pooling, Recipe, Weights

Batches = Mapping[int, Examples]  # keyed by member; finished members are left out
NO_VECTORS: Weights = MappingProxyType({})


class Encoders(Protocol):
    """The base encoder with each cohort member's weights applied."""

    parameters: list[Tensor]  # trainable; each splits into equal parts, one per member

    def features(self, batches: Batches, training: bool, vectors: Weights = NO_VECTORS) -> Tensor:
        """Return pooled fp32 features, [batches, max rows, width]. Short batches repeat a row.

        A single batch may come with task `vectors`, each [rows, out], to add to modules' outputs.
        """

    def states(self, batches: Batches) -> Tensor:
        """Run a training pass to the last hidden states, [batches * max rows, longest, width]."""

    def weights(self, member: int) -> dict[str, Tensor]:
        """Copy a member's weights to the CPU."""


class Backend(Protocol):
    name: str
    takes_cohorts: bool

    def root(self, seed: int) -> Weights:
        """Return initial weights, with which the encoder equals the pretrained one."""

    def load(
        self, weights: Sequence[Weights], pooling: Pooling, recompute: bool = False
    ) -> Encoders:
        """Apply each member's weights. Empty weights mean the plain base, and cannot be trained.

        `recompute` asks for activation checkpointing, to save memory where a batch cannot be split.
        """


@dataclass(frozen=True)
class Resources:
    """What the engine provides to build an objective."""

    base: Base
    recipe: Recipe
    device: torch.device
    features: Callable[[list[Examples]], list[Tensor]]  # encodes each member's rows, on the device
    word_head: Callable[[], nn.Module]


class Objective(Protocol):
    """A cohort's loss, and any weights that it trains on top of the encoders."""

    parameters: Sequence[Tensor] = ()
    shared_parameters: Sequence[Tensor] = ()  # those that all of a job's tasks train

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        """Return the loss of each member's `rows`, [members, max rows]. Padding must be finite."""

    def weights(self, member: int) -> dict[str, Tensor]:
        """Copy a member's weights to the CPU."""
        return {}
