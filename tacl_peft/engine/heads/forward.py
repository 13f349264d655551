"""How a cohort's heads run together, and how one becomes a stock model's.

A fitted head holds `head.centre` and `head.scale`, which stand for the dense layer. A random head
holds the dense layer itself. Both end in `head.weight` and `head.bias`. A head that tasks share
also has `head.task`, the weights of the task's number.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.engine.heads.anatomy import HeadAnatomy
from tacl_peft.engine.job import Weights


def head_of(weights: Weights) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in weights.items() if name.startswith("head.")}


def activations(anatomy: HeadAnatomy, heads: Weights, pooled: Tensor) -> Tensor:
    """Compute what the classifiers read. All arguments have a leading axis of members."""
    x = pooled  # [members, rows, width]
    if "head.centre" in heads:
        centre = heads["head.centre"][:, None]
        if not anatomy.dense_has_bias:
            # No bias can subtract the mean, but a matrix can remove its direction.
            centre = centre * (x @ centre.mT) / (centre @ centre.mT)
        x = (x - centre) * heads["head.scale"][:, None]
    if "head.dense.weight" in heads:
        x = x @ heads["head.dense.weight"].mT
    if "head.dense.bias" in heads:
        x = x + heads["head.dense.bias"][:, None]
    return anatomy.activate(x)


def logits(anatomy: HeadAnatomy, heads: Weights, pooled: Tensor, dropout: float = 0.0) -> Tensor:
    """Map [members, rows, width] to [members, rows, outputs]. A wide head reads two rows as one."""
    x = F.dropout(activations(anatomy, heads, pooled), dropout)
    x = x.reshape(len(x), -1, heads["head.weight"].shape[2])
    return torch.baddbmm(heads["head.bias"][:, None], x, heads["head.weight"].mT)


def logits_of(anatomy: HeadAnatomy, weights: Weights, pooled: Tensor) -> np.ndarray:
    """Map [rows, width] to [rows, outputs], with one model's head."""
    heads = {name: tensor[None] for name, tensor in head_of(weights).items()}
    return logits(anatomy, heads, pooled[None])[0].numpy()


def stock_head(anatomy: HeadAnatomy, head: Weights) -> dict[str, Tensor]:
    """Give the same function, under the names of the stock model's own layers."""
    weight, bias = head["head.weight"], head["head.bias"]
    dense = {key: head[name] for key in ("weight", "bias") if (name := f"head.dense.{key}") in head}
    if "head.centre" in head:
        centre, scale = head["head.centre"], head["head.scale"]
        identity = torch.eye(anatomy.width)
        if not anatomy.dense:
            weight, bias = weight * scale, bias - weight @ (centre * scale)
        elif anatomy.dense_has_bias:
            dense = {"weight": scale * identity, "bias": -scale * centre}
        else:
            dense = {"weight": scale * (identity - centre.outer(centre) / centre.dot(centre))}
    stock = {f"{anatomy.dense}.{key}": tensor for key, tensor in dense.items()}
    if anatomy.norm:
        stock[f"{anatomy.norm}.weight"] = torch.ones(anatomy.width)
        stock[f"{anatomy.norm}.bias"] = torch.zeros(anatomy.width)
    return {**stock, f"{anatomy.classifier}.weight": weight, f"{anatomy.classifier}.bias": bias}
