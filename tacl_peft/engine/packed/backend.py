"""The packed back end: all of a cohort's adapters in one tensor, over one frozen base."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tacl_peft.engine.adapters import adapted_linears, new_adapter
from tacl_peft.engine.base import Base
from tacl_peft.engine.hardware import DTYPES
from tacl_peft.engine.heads import pooled
from tacl_peft.engine.job import Lora, Pooling, Weights
from tacl_peft.engine.packed.forward import ByBlock, Forward
from tacl_peft.engine.packed.layout import Layout
from tacl_peft.engine.protocols import NO_VECTORS, Batches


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

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """View flat adapters, [..., parameters], as named tensors."""
        parts = flat.split([shape.numel() for shape in self.shapes.values()], dim=-1)
        return {
            name: part.unflatten(-1, shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }


class PackedEncoders:
    """Holds the adapters as one [members, parameters] tensor, so clipping and AdamW are cheap."""

    def __init__(self, backend: Packed, weights: Sequence[Weights], pooling: Pooling) -> None:
        self._backend, self._pooling = backend, pooling
        flat = torch.empty(len(weights), 0)  # without adapters, the LoRA products are skipped
        if any(weights):
            members = [_rank_first(adapter or backend.root(0)) for adapter in weights]
            parts = [adapter[name].flatten() for adapter in members for name in backend.shapes]
            flat = torch.cat(parts).view(len(weights), -1)
        self._flat = flat.to(backend.device).requires_grad_()
        self.parameters = [self._flat]

    def features(self, batches: Batches, training: bool, vectors: Weights = NO_VECTORS) -> Tensor:
        layout, config = Layout.of(batches, self._backend.device), self._backend.model.config
        if self._pooling == "mean":
            states = layout.to_rows(self._encode(layout, vectors))
            features = pooled(states, layout.row_mask, self._pooling, config)
        elif layout.has_fixed_shapes:  # `cls_only` would make shapes depend on the number of rows
            features = self._encode(layout, vectors).index_select(0, layout.cls_tokens)
        else:
            features = self._encode(layout, vectors, cls_only=True)
        return features.float().unflatten(0, (len(batches), -1))

    def states(self, batches: Batches) -> Tensor:
        layout = Layout.of(batches, self._backend.device)
        return layout.to_rows(self._encode(layout, NO_VECTORS))

    def _encode(self, layout: Layout, vectors: Weights, cls_only: bool = False) -> Tensor:
        backend = self._backend
        # A and B each take the square root of LoRA's scale, so that no layer has to apply it.
        by_block = ByBlock.apply(self._flat * backend.lora.scale**0.5, layout, backend.dtype)
        adapters = backend.named(by_block) if by_block.numel() else {}
        return Forward(backend.model, adapters, layout, vectors).states(cls_only)

    def weights(self, member: int) -> dict[str, Tensor]:
        named = self._backend.named(self._flat.detach()[member].cpu())
        return {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in _rank_first(named).items()
        }


def _rank_first(weights: Weights) -> Weights:
    """Transpose each B, from `peft`'s shape to the one that `LoraLinear` takes, or back."""
    return {name: t.T if name.endswith(".lora_B") else t for name, t in weights.items()}
