"""A frozen linear layer with a different LoRA for each block of tokens."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class LoraLinear(torch.autograd.Function):
    """One function, so that each LoRA product adds into the base's result in place.

    The rank is always the leading axis of a thin product, which on a CPU is twice as fast.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,  # [tokens, in]
        weight: Tensor,  # [out, in]
        bias: Tensor | None,
        down: Tensor,  # [members, rank, in]
        up: Tensor,  # [members, rank, out]
        owners: Tensor,  # [blocks]
        scale: float,
    ) -> Tensor:
        low = down.index_select(0, owners).bmm(_blocks(x, owners).mT)  # [blocks, rank, block]
        ctx.save_for_backward(x, weight, down, up, owners, low)
        ctx.scale = scale
        ups = up.index_select(0, owners)
        if bias is not None and x.device.type == "cpu":
            # A CPU spends a whole pass over the result on the bias. As one more rank it is free.
            low = F.pad(low * scale, (0, 0, 0, 1), value=1.0)
            ups, bias, scale = torch.cat([ups, bias.expand(len(owners), 1, -1)], dim=1), None, 1.0
        out = F.linear(x, weight, bias)
        _blocks(out, owners).baddbmm_(low.mT, ups, alpha=scale)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, down, up, owners, low = ctx.saved_tensors
        grad, scale = grads[0].contiguous(), ctx.scale
        grad_low = up.index_select(0, owners).bmm(_blocks(grad, owners).mT)
        grad_x = None
        if ctx.needs_input_grad[0]:
            grad_x = grad @ weight
            _blocks(grad_x, owners).baddbmm_(grad_low.mT, down.index_select(0, owners), alpha=scale)
        grad_down = _by_member(grad_low.bmm(_blocks(x, owners)), owners, len(down), scale)
        grad_up = _by_member(low.bmm(_blocks(grad, owners)), owners, len(up), scale)
        return grad_x, None, None, grad_down, grad_up, None, None


def _blocks(x: Tensor, owners: Tensor) -> Tensor:
    return x.view(len(owners), -1, x.shape[1])


def _by_member(blocks: Tensor, owners: Tensor, members: int, scale: float) -> Tensor:
    """Sum each member's blocks, in fp32, since there can be many."""
    sums = blocks.new_zeros(members, *blocks.shape[1:], dtype=torch.float32)
    return sums.index_add_(0, owners, blocks.float(), alpha=scale)
