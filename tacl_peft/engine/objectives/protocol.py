"""What an objective is given, and what the loop asks of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from tacl_peft.engine.backend import Encoders
from tacl_peft.engine.base import Base
from tacl_peft.engine.examples import Examples
from tacl_peft.engine.job import Recipe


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
