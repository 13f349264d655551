"""A frozen linear layer with a different LoRA for each block of tokens."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.engine.packed.layout import Layout


class ByBlock(torch.autograd.Function):
    """Gives each block its owner's adapters: [members, numbers] to [blocks, numbers]."""

    @staticmethod
    def forward(ctx: Any, adapters: Tensor, layout: Layout, dtype: torch.dtype) -> Tensor:
        ctx.blocks, ctx.shape = layout.blocks, adapters.shape
        return adapters.to(dtype).index_select(0, layout.owners)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        # In fp32, since there can be many, and in order, which `index_add_` is not on a GPU.
        sums = grads[0].new_zeros(ctx.shape, dtype=torch.float32)
        for member, own in zip(ctx.blocks, grads[0].split([*ctx.blocks.values()]), strict=True):
            torch.sum(own, 0, dtype=torch.float32, out=sums[member])
        return sums, None, None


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
        down: Tensor,  # [blocks, rank, in]
        up: Tensor,  # [blocks, rank, out]
    ) -> Tensor:
        low = down.bmm(_blocks(x, down).mT)  # [blocks, rank, block]
        ctx.save_for_backward(x, weight, down, up, low)
        if bias is not None and x.device.type == "cpu":
            # A CPU spends a whole pass over the result on the bias. As one more rank it is free.
            low = F.pad(low, (0, 0, 0, 1), value=1.0)
            up, bias = torch.cat([up, bias.expand(len(up), 1, -1)], dim=1), None
        out = F.linear(x, weight, bias)
        _blocks(out, up).baddbmm_(low.mT, up)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, down, up, low = ctx.saved_tensors
        grad = grads[0].contiguous()
        grad_low = up.bmm(_blocks(grad, up).mT)
        grad_x = None
        if ctx.needs_input_grad[0]:
            grad_x = grad @ weight
            _blocks(grad_x, down).baddbmm_(grad_low.mT, down)
        return grad_x, None, None, grad_low.bmm(_blocks(x, down)), low.bmm(_blocks(grad, up))


def _blocks(x: Tensor, adapters: Tensor) -> Tensor:
    return x.view(len(adapters), -1, x.shape[1])
