"""Jobs that train together, in one pass over the base for each step."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Job, Recipe
from tacl_peft.engine.optimizer import CohortOptimizer
from tacl_peft.engine.protocols import Encoders, Objective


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
            self.optimizer.check_losses(members, means)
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


# [2, tasks, tasks]: the steps on which two tasks' gradients were compared, and conflicted.
CONFLICTS = "conflicts"

_STEPS_TO_A_COMPARISON = 16  # without surgery; it takes a pass for each task


def surgery(products: Tensor, random: np.random.Generator) -> Tensor:
    """Weigh tasks by PCGrad (Yu et al. 2020), from their gradients' products, [tasks, tasks].

    Each gradient loses its part along every other that it opposes, taken in random order.
    The sum of what remains is a weighted sum of the gradients, and these are its weights.
    """
    count = len(products)
    mixes = torch.eye(count, dtype=products.dtype, device=products.device)
    lengths = products.diagonal().clamp(min=torch.finfo(products.dtype).tiny)
    for own in range(count):
        for other in random.permutation(count).tolist():
            if other != own:
                mixes[own, other] -= (mixes[own] @ products[:, other]).clamp(max=0) / lengths[other]
    return mixes.sum(0)


class EpochCohort(Cohort):
    """A cohort of one."""

    def __init__(self, job: Job, encoders: Encoders, objective: Objective, recipe: Recipe) -> None:
        super().__init__([job], encoders, objective, recipe)
        self._job, self._shared = job, encoders.parameters + objective.shared_parameters
        self._counts = self._shared[0].new_zeros(2, len(job.heads), len(job.heads))
        if job.first_step:
            self.optimizer.restore(0, job.start)

    def step(self, step: int, most_rows: int | None = None) -> None:
        job = self._job
        operates = job.epoch is not None and job.epoch.surgery
        if not operates and step % _STEPS_TO_A_COMPARISON:
            super().step(step, most_rows)
            return
        batch = job.batches[step]
        tasks = np.unique(job.tasks[batch])
        gradients = self._shared[0].new_empty(len(tasks), sum(p.numel() for p in self._shared))
        for line, task in enumerate(tasks):
            self.add_gradients({0: batch[job.tasks[batch] == task]}, step, most_rows)
            gradients[line] = take_gradients(self._shared, 1)[0]
        products = gradients @ gradients.T
        (numbers,) = upload([tasks], torch.long, products.device)
        self._counts[:, numbers[:, None], numbers] += torch.stack(
            [products.isfinite(), products < 0]
        )
        random = np.random.default_rng([job.seed, job.first_step + step])
        total = surgery(products, random) @ gradients if operates else gradients.sum(0)
        parts = total.split([parameter.numel() for parameter in self._shared])
        for parameter, part in zip(self._shared, parts, strict=True):
            assert parameter.grad is not None
            parameter.grad.copy_(part.view_as(parameter))
        self.optimizer.step(step, [0])

    def weights(self, member: int) -> dict[str, Tensor]:
        state = self.optimizer.state(member) | {CONFLICTS: self._counts.cpu()}
        return super().weights(member) | state
