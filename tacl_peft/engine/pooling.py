"""The vector that a head reads: a text's first token, or the mean of its tokens."""

import copy
from operator import attrgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.engine.job import Pooling
from tacl_peft.engine.packed.architectures import ARCHITECTURES, PostNorm, architecture_of

_MEAN_WEIGHT = 100.0  # against the first token, which a layer's residual cannot leave out


def own_pooling(config: Any) -> Pooling:
    """Name what the stock classifier reads, as it was saved."""
    return "mean" if getattr(config, "classifier_pooling", None) == "mean" else "first"


def poolings(config: Any) -> list[Pooling]:
    """List the poolings that can be exported as a stock model, the model's own first."""
    own = own_pooling(config)
    return [own, "first" if own == "mean" else "mean"] if architecture_of(config) else [own]


def pooled(states: Tensor, is_real: Tensor, pooling: Pooling, config: Any) -> Tensor:
    """Map [rows, longest, width] to [rows, width], just as after `set_stock_pooling`."""
    states = states.float()
    if pooling == "first":
        return states[:, 0]
    mean = (states * is_real[..., None]).sum(1) / is_real.sum(1, keepdim=True)
    if not isinstance(architecture_of(config), PostNorm):
        return mean
    return F.layer_norm(states[:, 0] + _MEAN_WEIGHT * mean, mean.shape[1:], eps=1e-12)


@torch.no_grad()
def set_stock_pooling(model: Any, pooling: Pooling) -> None:
    """Make a stock classifier read `pooling`."""
    if pooling == own_pooling(model.config):
        return
    names = ARCHITECTURES[model.config.model_type]
    if not isinstance(names, PostNorm):
        model.config.classifier_pooling = "mean" if pooling == "mean" else "cls"
        return
    # One more layer. With no query or key its attention is uniform, and so takes the mean.
    layers = attrgetter(names.layers)(model.base_model)
    layer = copy.deepcopy(layers[-1])
    for parameter in layer.parameters():
        parameter.zero_()
    for name in names.attention_norm, names.output_norm:
        layer.get_submodule(name).weight.fill_(1)
    layer.get_submodule(names.value).weight.fill_diagonal_(1)
    layer.get_submodule(names.mix).weight.fill_diagonal_(_MEAN_WEIGHT)
    layers.append(layer)
    model.config.num_hidden_layers += 1
