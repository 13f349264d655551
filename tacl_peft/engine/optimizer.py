"""AdamW for a cohort: each member has its own state, schedule, clipping and loss scale."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from tacl_peft.engine.job import Job, Recipe, Weights

STATE = "optimizer."  # prefix of the optimizer's tensors among an epoch's weights

_FIRST_LOSS_SCALE = 2.0**10
_STEPS_TO_GROW_SCALE = 200


def rate_at(step: int, job: Job, warmup: float) -> float:
    """Return a step's learning rate: linear warmup, then linear decay, never exactly zero."""
    step, steps = job.first_step + step, job.epoch.steps if job.epoch else len(job.batches)
    ramp = int(warmup * steps)
    return job.rate * min((step + 1) / (ramp + 1), (steps - step) / (steps - ramp))


class CohortOptimizer:
    """Updates all the members. Only `diverged` synchronises with the device."""

    def __init__(self, parameters: list[Tensor], jobs: Sequence[Job], recipe: Recipe) -> None:
        self._parameters, self._jobs, self._recipe = parameters, jobs, recipe
        self._scales_loss = recipe.precision == "fp16"
        members, device = len(jobs), parameters[0].device
        self._gradients = []
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
            self._gradients.append(parameter.grad.view(members, -1))
        self.loss_scales = torch.full(
            (members,), _FIRST_LOSS_SCALE if self._scales_loss else 1.0, device=device
        )
        self._clean_steps = torch.zeros(members, device=device)
        self._overflowed = torch.zeros(members, device=device)
        self._failed = torch.zeros(members, dtype=torch.bool, device=device)
        self._optimizers = [self._adamw(member, device) for member in range(members)]

    def _adamw(self, member: int, device: torch.device) -> torch.optim.AdamW:
        decayed: list[Tensor] = []
        exempt: list[Tensor] = []  # the encoder's biases and norms, as in BERT
        for parameter, gradients in zip(self._parameters, self._gradients, strict=True):
            view = parameter.detach().view_as(gradients)[member]
            view.grad = gradients[member]
            (decayed if parameter.ndim > 1 else exempt).append(view)
        groups: list[dict[str, Any]] = [{"params": decayed}, {"params": exempt, "weight_decay": 0}]
        fused = device.type != "meta"
        optimizer = torch.optim.AdamW(groups, weight_decay=self._recipe.weight_decay, fused=fused)
        if self._scales_loss:
            # Fused AdamW skips its step on this flag; torch's GradScaler sets it the same way.
            optimizer.found_inf = self._overflowed[member]  # type: ignore[attr-defined]
        return optimizer

    @torch.no_grad()
    def step(self, step: int, members: Iterable[int]) -> None:
        # A single member may have hundreds of tensors, which `_foreach` handles in one call.
        is_alone = len(self._jobs) == 1
        if is_alone:
            parts = torch.stack(torch._foreach_norm(self._gradients))[:, None]
        else:
            parts = torch.stack([gradients.norm(dim=1) for gradients in self._gradients])
        norms = parts.norm(dim=0) / self.loss_scales
        factors = (self._recipe.clip / (norms + 1e-6)).clamp(max=1) / self.loss_scales
        if is_alone:
            torch._foreach_mul_(self._gradients, factors[0])
        else:
            for gradients in self._gradients:
                gradients.mul_(factors[:, None])
        self._handle_overflow(~norms.isfinite())
        for member in members:
            optimizer = self._optimizers[member]
            for group in optimizer.param_groups:
                group["lr"] = rate_at(step, self._jobs[member], self._recipe.warmup)
            optimizer.step()
        torch._foreach_zero_(self._gradients)

    def _handle_overflow(self, overflowed: Tensor) -> None:
        """In fp16, adjust each member's loss scale. Otherwise an overflow means divergence."""
        if not self._scales_loss:
            self._failed |= overflowed
            return
        self._overflowed.copy_(overflowed)
        self._clean_steps = torch.where(overflowed, 0, self._clean_steps + 1)
        grown = torch.where(self._clean_steps % _STEPS_TO_GROW_SCALE == 0, 2.0, 1.0)
        self.loss_scales = self.loss_scales * torch.where(overflowed, 0.5, grown)
        self._failed |= self.loss_scales < 1

    def check_losses(self, members: Tensor, losses: Tensor) -> None:
        self._failed[members] |= ~losses.detach().isfinite()

    def diverged(self) -> list[bool]:
        return self._failed.tolist()

    def state(self, member: int) -> dict[str, Tensor]:
        return {
            f"{STATE}{index}.{key}": tensor.to("cpu", copy=True)
            for index, state in self._optimizers[member].state_dict()["state"].items()
            for key, tensor in state.items()
        }

    def restore(self, member: int, weights: Weights) -> None:
        """Load a member's optimizer state from an epoch's weights."""
        saved = self._optimizers[member].state_dict()
        for name in (name for name in weights if name.startswith(STATE)):
            index, key = name.removeprefix(STATE).split(".")
            saved["state"].setdefault(int(index), {})[key] = weights[name].clone()
        self._optimizers[member].load_state_dict(saved)

    def release(self) -> None:
        """Free the gradients, since the stock back end's parameters outlive a cohort."""
        for parameter in self._parameters:
            parameter.grad = None
