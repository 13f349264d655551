"""Training steps for a cohort: jobs that share one forward and backward pass over the base.

`EpochCohort` trains a single multi-task job instead, with optional gradient surgery.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Job, Recipe
from tacl_peft.engine.optimizer import CohortOptimizer
from tacl_peft.engine.protocols import Encoders, Objective

# Key of a [2, tasks, tasks] tensor: how often two tasks' gradients were compared, and conflicted.
CONFLICTS = "conflicts"
_COMPARE_EVERY = 16  # steps, if there is no surgery; a comparison costs one pass per task


class Cohort:
    def __init__(
        self, jobs: Sequence[Job], encoders: Encoders, objective: Objective, recipe: Recipe
    ) -> None:
        self._jobs, self._encoders, self._objective = jobs, encoders, objective
        self.steps = max(len(job.batches) for job in jobs)
        parameters = [*encoders.parameters, *objective.parameters]
        self.optimizer = CohortOptimizer(parameters, jobs, recipe)

    def step(self, step: int, max_rows: int | None = None) -> None:
        """Update each member that has a batch left."""
        self.optimizer.step(step, self.backward(step, max_rows))

    def backward(self, step: int, max_rows: int | None = None) -> list[int]:
        """Accumulate a step's gradients, and return the members that had a batch."""
        rows = {m: job.batches[step] for m, job in enumerate(self._jobs) if step < len(job.batches)}
        self.add_gradients(rows, step, max_rows)
        return list(rows)

    def add_gradients(
        self, rows: Mapping[int, np.ndarray], step: int, max_rows: int | None
    ) -> None:
        """Accumulate gradients for `rows` of each member's batch, `max_rows` at a time."""
        longest = max(map(len, rows.values()))
        size = max_rows or longest
        for start in range(0, longest, size):
            chunk = {m: ids[start : start + size] for m, ids in rows.items() if start < len(ids)}
            losses = self._objective.losses(self._encoders, chunk, step)
            scales = np.zeros(losses.shape)  # padding stays at zero
            for index, (member, ids) in enumerate(chunk.items()):
                job = self._jobs[member]
                scales[index, : len(ids)] = job.weights_of(ids) / len(job.batches[step])
            members, weights = upload([np.array(list(chunk)), scales], torch.float32, losses.device)
            members, means = members.long(), (losses * weights).sum(1)
            self.optimizer.check_losses(members, means)
            means.backward(self.optimizer.loss_scales[members])

    def take_gradients(self) -> Tensor:
        """Return and zero the encoders' gradients, leaving those of the heads."""
        return take_gradients(self._encoders.parameters, len(self._jobs))

    def weights(self, member: int) -> dict[str, Tensor]:
        return self._encoders.weights(member) | self._objective.weights(member)


def take_gradients(parameters: Sequence[Tensor], members: int) -> Tensor:
    """Return the flattened gradients, [members, parameters], and reset them to zero."""
    gradients = [p.grad for p in parameters if p.grad is not None]
    taken = torch.cat([part.view(members, -1) for part in gradients], dim=1)
    for part in gradients:
        part.zero_()
    return taken


def surgery(products: Tensor, random: np.random.Generator) -> Tensor:
    """Weigh tasks by PCGrad (Yu et al. 2020), from their gradients' Gram matrix, [tasks, tasks].

    PCGrad projects each gradient off every other that it conflicts with, in random order. The sum
    of the results is a weighted sum of the original gradients, and these are its weights.
    """
    count = len(products)
    mix = torch.eye(count, dtype=products.dtype, device=products.device)
    squares = products.diagonal().clamp(min=torch.finfo(products.dtype).tiny)
    for task in range(count):
        for other in random.permutation(count).tolist():
            if other != task:
                mix[task, other] -= (mix[task] @ products[:, other]).clamp(max=0) / squares[other]
    return mix.sum(0)


class EpochCohort(Cohort):
    """One epoch of a multi-task job. Counts gradient conflicts and saves the optimizer state."""

    def __init__(self, job: Job, encoders: Encoders, objective: Objective, recipe: Recipe) -> None:
        super().__init__([job], encoders, objective, recipe)
        self._job, self._shared = job, [*encoders.parameters, *objective.shared_parameters]
        self._counts = self._shared[0].new_zeros(2, len(job.heads), len(job.heads))
        if job.first_step:
            self.optimizer.restore(0, job.start)

    def step(self, step: int, max_rows: int | None = None) -> None:
        job = self._job
        use_surgery = job.epoch is not None and job.epoch.surgery
        if not use_surgery and step % _COMPARE_EVERY:
            super().step(step, max_rows)
            return
        batch = job.batches[step]
        tasks = np.unique(job.tasks[batch])
        gradients = self._shared[0].new_empty(len(tasks), sum(p.numel() for p in self._shared))
        for index, task in enumerate(tasks):
            self.add_gradients({0: batch[job.tasks[batch] == task]}, step, max_rows)
            gradients[index] = take_gradients(self._shared, 1)[0]
        products = gradients @ gradients.T
        (ids,) = upload([tasks], torch.long, products.device)
        self._counts[:, ids[:, None], ids] += torch.stack([products.isfinite(), products < 0])
        random = np.random.default_rng([job.seed, job.first_step + step])
        total = surgery(products, random) @ gradients if use_surgery else gradients.sum(0)
        parts = total.split([parameter.numel() for parameter in self._shared])
        for parameter, part in zip(self._shared, parts, strict=True):
            assert parameter.grad is not None
            parameter.grad.copy_(part.view_as(parameter))
        self.optimizer.step(step, [0])

    def weights(self, member: int) -> dict[str, Tensor]:
        state = self.optimizer.state(member) | {CONFLICTS: self._counts.cpu()}
        return super().weights(member) | state
