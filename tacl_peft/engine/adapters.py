"""LoRA adapters as flat weights: `<module>.lora_A` is [rank, in], `<module>.lora_B` [out, rank]."""

from typing import Any

import torch
from torch import Tensor, nn

from tacl_peft.engine.base import Base
from tacl_peft.engine.job import Lora, Weights
from tacl_peft.errors import InputError


def adapted_linears(base: Base, lora: Lora) -> dict[str, nn.Linear]:
    """Return the linear layers that get LoRA, keyed by their names within the encoder."""
    linears = [
        (indices[0], name, module)
        for name, module in base.model.base_model.named_modules()
        if isinstance(module, nn.Linear)
        and (indices := [int(part) for part in name.split(".") if part.isdigit()])
    ]
    if not linears:
        raise InputError(f"The model {base.name!r} has no linear layers to adapt. Try --mode full.")
    layers = 1 + max(layer for layer, _, _ in linears)
    if lora.layers and lora.layers > layers:
        raise InputError(
            f"lora.layers is {lora.layers}, but {base.name!r} has {layers}. Set at most that."
        )
    lowest = layers - (lora.layers or layers)
    return {name: module for layer, name, module in linears if layer >= lowest}


def new_adapter(linears: dict[str, nn.Linear], rank: int, seed: int) -> dict[str, Tensor]:
    """Initialise an adapter as `peft` does: A is random and B zero, so it has no effect yet."""
    generator = torch.Generator().manual_seed(seed)
    adapter = {}
    for name, linear in linears.items():
        bound = linear.in_features**-0.5
        down = torch.empty(rank, linear.in_features).uniform_(-bound, bound, generator=generator)
        adapter[f"{name}.lora_A"] = down
        adapter[f"{name}.lora_B"] = torch.zeros(linear.out_features, rank)
    return adapter


def peft_config(base: Base, lora: Lora, **options: Any) -> Any:
    from peft import LoraConfig

    prefix = base.model.base_model_prefix
    targets = [f"{prefix}.{name}" for name in adapted_linears(base, lora)]
    return LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=targets, **options)


def peft_parameters(encoder: nn.Module) -> dict[str, nn.Parameter]:
    """Return the LoRA parameters that `peft` injected into an encoder, under our names."""
    return {
        name.removesuffix(".default.weight"): parameter
        for name, parameter in encoder.named_parameters()
        if ".lora_" in name
    }


@torch.no_grad()
def assign(parameters: dict[str, nn.Parameter], weights: Weights) -> None:
    """Overwrite every parameter, so that none keeps a value from an earlier job."""
    for name, parameter in parameters.items():
        parameter.copy_(weights[name])


@torch.no_grad()
def merge(base: Base, lora: Lora | None, weights: Weights) -> None:
    """Merge trained weights into the base's encoder, in place."""
    if lora is None:
        assign(base.encoder_parameters(), weights)
        return
    for name, linear in adapted_linears(base, lora).items():
        linear.weight.addmm_(weights[f"{name}.lora_B"], weights[f"{name}.lora_A"], alpha=lora.scale)
