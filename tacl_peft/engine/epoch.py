"""One epoch of a longer training on several tasks, with gradient surgery if it asks for that.

Its weights also hold the optimizer's state, so the next epoch goes on as if there were no break.
"""

import numpy as np
import torch
from torch import Tensor

from tacl_peft.engine.backend import Encoders
from tacl_peft.engine.cohort import Cohort, take_gradients
from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Job, Recipe
from tacl_peft.engine.objectives.protocol import Objective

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
