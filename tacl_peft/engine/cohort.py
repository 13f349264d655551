"""Jobs that train together, in one pass over the base for each step."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from tacl_peft.engine.backend import Encoders
from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Job, Recipe
from tacl_peft.engine.objectives.protocol import Objective
from tacl_peft.engine.optimizer import CohortOptimizer


class Cohort:
    def __init__(
        self, jobs: Sequence[Job], encoders: Encoders, objective: Objective, recipe: Recipe
    ) -> None:
        self._jobs, self._encoders, self._objective = jobs, encoders, objective
        self.steps = max(len(job.batches) for job in jobs)
        self.optimizer = CohortOptimizer(encoders.parameters + objective.parameters, jobs, recipe)

    def step(self, step: int, most_rows: int | None = None) -> None:
        """Update each member that has a batch left."""
        self.optimizer.step(step, self.backward(step, most_rows))

    def backward(self, step: int, most_rows: int | None = None) -> list[int]:
        """Add up a step's gradients. Returns who took part."""
        rows = {m: job.batches[step] for m, job in enumerate(self._jobs) if step < len(job.batches)}
        self.add_gradients(rows, step, most_rows)
        return list(rows)

    def add_gradients(
        self, rows: Mapping[int, np.ndarray], step: int, most_rows: int | None
    ) -> None:
        """Add the gradients of some of each member's batch, in passes of at most `most_rows`."""
        longest = max(map(len, rows.values()))
        size = most_rows or longest
        for start in range(0, longest, size):
            part = {m: own[start : start + size] for m, own in rows.items() if start < len(own)}
            losses = self._objective.losses(self._encoders, part, step)
            shares = np.zeros(losses.shape)
            for line, (member, own) in enumerate(part.items()):
                job = self._jobs[member]
                shares[line, : len(own)] = job.weights_of(own) / len(job.batches[step])
            numbers, weights = upload([np.array(list(part)), shares], torch.float32, losses.device)
            members, means = numbers.long(), (losses * weights).sum(1)
            self.optimizer.note_losses(members, means)
            means.backward(self.optimizer.loss_scales[members])

    def take_gradients(self) -> Tensor:
        """Take the gradients of the encoders alone."""
        return take_gradients(self._encoders.parameters, len(self._jobs))

    def weights(self, member: int) -> dict[str, Tensor]:
        return self._encoders.weights(member) | self._objective.weights(member)


def take_gradients(parameters: Sequence[Tensor], members: int) -> Tensor:
    """Give the gradients, [members, numbers], and start them again from zero."""
    gradients = [p.grad for p in parameters if p.grad is not None]
    taken = torch.cat([part.view(members, -1) for part in gradients], dim=1)
    for part in gradients:
        part.zero_()
    return taken
