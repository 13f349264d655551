"""Where a stock classifier keeps its head, found by watching one forward pass.

Encoders end alike under different names: a pooled vector, a dense layer, an activation, and the
classifier. Our heads take that shape, so that each of them exports as a stock model.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.activations import ACT2FN

from tacl_peft.errors import InputError

_ACTIVATIONS = ("tanh", "relu", "gelu", "gelu_new", "silu", "linear")


@dataclass(frozen=True)
class HeadAnatomy:
    classifier: str
    width: int
    dense: str | None = None
    dense_has_bias: bool = True
    activation: str = "linear"
    norm: str | None = None
    norm_eps: float = 0.0
    dropout: float = 0.0

    @property
    def modules(self) -> list[str]:
        """The head's modules in the order that they run, so the first reads the pooled vector."""
        return [name for name in (self.dense, self.norm, self.classifier) if name]

    def activate(self, x: Tensor) -> Tensor:
        x = ACT2FN[self.activation](x)
        return F.layer_norm(x, x.shape[-1:], eps=self.norm_eps) if self.norm else x


@torch.no_grad()
def find_head(model: nn.Module, ids: Tensor) -> HeadAnatomy:
    """Find the head's layers. `ids` is one tokenized text, [1, tokens]."""
    inputs = _vector_inputs(model, ids)
    modules: dict[str, Any] = {name: model.get_submodule(name) for name in inputs}
    linears, norms, dropouts = (
        [(name, modules[name]) for name in modules if isinstance(modules[name], kind)]
        for kind in (nn.Linear, nn.LayerNorm, nn.Dropout)
    )
    if len(linears) == 1:
        return HeadAnatomy(linears[0][0], inputs[linears[0][0]].shape[1])
    if len(linears) == 2 and len(norms) <= 1:
        (dense_name, dense), (classifier_name, _) = linears
        width = inputs[dense_name].shape[1]
        # A wide range of values tells the activations apart.
        ramp = torch.linspace(-4, 4, width)[None]
        with dense.register_forward_hook(lambda *_: ramp):
            activated = _vector_inputs(model, ids)[norms[0][0] if norms else classifier_name]
        for activation in _ACTIVATIONS:
            if torch.allclose(ACT2FN[activation](ramp), activated, atol=1e-5):
                return HeadAnatomy(
                    classifier=classifier_name,
                    width=width,
                    dense=dense_name,
                    dense_has_bias=dense.bias is not None,
                    activation=activation,
                    norm=norms[0][0] if norms else None,
                    norm_eps=norms[0][1].eps if norms else 0.0,
                    dropout=dropouts[-1][1].p if dropouts else 0.0,
                )
    raise InputError(
        f"{type(model).__name__} does not classify a pooled vector as encoders do. "
        "Try an encoder, such as google-bert/bert-base-uncased."
    )


def _vector_inputs(model: nn.Module, ids: Tensor) -> dict[str, Tensor]:
    """Record, in order, the inputs of the modules that see one vector for the whole text."""
    seen: dict[str, Tensor] = {}

    def record(name: str, _: nn.Module, args: tuple[object, ...]) -> None:
        if args and isinstance(x := args[0], Tensor) and x.shape[:-1] == (1,):
            seen[name] = x

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(record, name)))
        model(input_ids=ids)
    return seen
