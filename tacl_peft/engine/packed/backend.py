"""A cohort's adapters in one tensor, over one frozen base."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tacl_peft.engine.adapters import adapted_linears, new_adapter
from tacl_peft.engine.backend import NO_VECTORS, Batches
from tacl_peft.engine.base import Base
from tacl_peft.engine.hardware import DTYPES
from tacl_peft.engine.job import Lora, Pooling, Weights
from tacl_peft.engine.packed.forward import Forward
from tacl_peft.engine.packed.layout import Layout
from tacl_peft.engine.pooling import pooled


class Packed:
    name = "packed"
    takes_cohorts = True

    def __init__(self, base: Base, lora: Lora, precision: str, device: torch.device) -> None:
        self.model, self.lora, self.dtype, self.device = base.model, lora, DTYPES[precision], device
        self._linears = adapted_linears(base, lora)
        self.shapes = {name: tensor.shape for name, tensor in _rank_first(self.root(0)).items()}
        # Buffers keep their type: rotary frequencies need fp32.
        for parameter in base.model.parameters():
            parameter.data = parameter.data.to(self.dtype)
        base.model.to(device)

    def root(self, seed: int) -> Weights:
        return new_adapter(self._linears, self.lora.rank, seed)

    def load(
        self, weights: Sequence[Weights], pooling: Pooling, recompute: bool = False
    ) -> "PackedEncoders":
        return PackedEncoders(self, weights, pooling)


class PackedEncoders:
    """The adapters are one [members, numbers] tensor, so that clipping and AdamW are few calls."""

    def __init__(self, backend: Packed, weights: Sequence[Weights], pooling: Pooling) -> None:
        self._backend, self._pooling = backend, pooling
        lines = [
            torch.cat([own[name].flatten() for name in backend.shapes])
            for own in map(_rank_first, weights)
        ]
        self._flat = torch.stack(lines).to(backend.device).requires_grad_()
        self.parameters = [self._flat]

    def features(self, batches: Batches, training: bool, vectors: Weights = NO_VECTORS) -> Tensor:
        layout, config = Layout.of(batches, self._backend.device), self._backend.model.config
        if self._pooling == "first":
            found = self._forward(layout, vectors).states(firsts_only=True).float()
        else:
            found = pooled(self._by_row(layout, vectors), layout.row_is_real, self._pooling, config)
        return found.unflatten(0, (len(batches), -1))

    def states(self, batches: Batches, training: bool) -> Tensor:
        return self._by_row(Layout.of(batches, self._backend.device), NO_VECTORS)

    def _by_row(self, layout: Layout, vectors: Weights) -> Tensor:
        tokens = self._forward(layout, vectors).states(firsts_only=False)
        rows = tokens.index_select(0, layout.row_tokens.flatten())
        return rows.unflatten(0, layout.row_tokens.shape)

    def _forward(self, layout: Layout, vectors: Weights) -> Forward:
        backend = self._backend
        adapters = self._named(self._flat.to(backend.dtype))
        return Forward(backend.model, adapters, backend.lora.scale, layout, vectors)

    def weights(self, member: int) -> dict[str, Tensor]:
        named = self._named(self._flat.detach()[member].cpu())
        return {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in _rank_first(named).items()
        }

    def _named(self, flat: Tensor) -> dict[str, Tensor]:
        shapes = self._backend.shapes
        parts = flat.split([shape.numel() for shape in shapes.values()], dim=-1)
        return {
            name: part.unflatten(-1, shape)
            for (name, shape), part in zip(shapes.items(), parts, strict=True)
        }


def _rank_first(weights: Weights) -> Weights:
    """Transpose each B, from `peft`'s shape to the one that `LoraLinear` takes, or back."""
    return {name: t.T if name.endswith(".lora_B") else t for name, t in weights.items()}
