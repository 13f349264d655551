"""How a head starts: fitted to its rows, or at random as in the paper."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.data.kinds import Classification, Levels, Regression
from tacl_peft.engine.base import Base
from tacl_peft.engine.heads.anatomy import HeadAnatomy
from tacl_peft.engine.heads.forward import activations
from tacl_peft.engine.job import Head, HeadFit, Job

_RANDOM_SPREAD = 0.02  # BERT's

_Linear = tuple[Tensor, Tensor]  # weight and bias


def random_head(base: Base, job: Job) -> dict[str, Tensor]:
    """Draw the paper's head. The dense layer goes on from the parent, as BERT's pooler does."""
    generator, width = torch.Generator().manual_seed(job.seed), base.head.width
    shape = job.outputs, 2 * width if job.texts_apart else width
    head = {
        "head.weight": _RANDOM_SPREAD * torch.randn(shape, generator=generator),
        "head.bias": torch.zeros(job.outputs),
    }
    if job.shared_head:
        head["head.task"] = torch.zeros(job.outputs)
    if base.head.dense:
        drawn = {"weight": _RANDOM_SPREAD * torch.randn(width, width, generator=generator)}
        if base.head.dense_has_bias:
            drawn["bias"] = torch.zeros(width)
        for key, tensor in (base.pretrained_dense or drawn).items():
            head[f"head.dense.{key}"] = job.start.get(f"head.dense.{key}", tensor)
    return head


def fitted_head(
    anatomy: HeadAnatomy,
    fit: HeadFit,
    pooled: Tensor,
    targets: np.ndarray,
    shares: np.ndarray,
    heads: Sequence[Head],
    shared: bool = False,
) -> dict[str, Tensor]:
    """Standardise `pooled` [rows, width], and fit each of `heads` to its weighted rows."""
    centre = pooled.mean(0)
    scale = fit.spread / (pooled - centre).std().clamp(min=1e-3)
    scaling = {"head.centre": centre, "head.scale": scale[None]}
    x = activations(anatomy, {k: v[None] for k, v in scaling.items()}, pooled[None])[0].double()
    x, sizes = x.reshape(len(targets), -1), [head.rows for head in heads]
    if shared:
        return scaling | _shared_head(x, targets, shares, heads, fit)
    parts = (own.split(sizes) for own in (x, torch.tensor(targets), torch.tensor(shares)))
    fits = [
        _SOLVERS[type(head.kind)](own, y, weights, head.outputs, fit)
        for head, own, y, weights in zip(heads, *parts, strict=True)
    ]
    weight, bias = (torch.cat(parts).float() for parts in zip(*fits, strict=True))
    return {**scaling, "head.weight": weight, "head.bias": bias}


def _shared_head(
    x: Tensor, targets: np.ndarray, shares: np.ndarray, heads: Sequence[Head], fit: HeadFit
) -> dict[str, Tensor]:
    outputs = np.array([head.outputs for head in heads])
    tasks = np.repeat(np.arange(len(heads)), [head.rows for head in heads])
    x = torch.cat([x, torch.tensor(tasks)[:, None]], dim=1)
    y = torch.tensor(targets + (outputs.cumsum() - outputs)[tasks])
    weight, bias = (t.float() for t in _logistic(x, y, torch.tensor(shares), outputs.sum(), fit))
    return {"head.weight": weight[:, :-1], "head.task": weight[:, -1], "head.bias": bias}


def _ridge(x: Tensor, y: Tensor, shares: Tensor, outputs: int, fit: HeadFit) -> _Linear:
    centred = x - x.mean(0)
    kernel = centred @ centred.T + fit.ridge_penalty * torch.eye(len(x))
    weight = centred.T @ torch.linalg.solve_ex(kernel, y - y.mean())[0]
    return weight[None], (y.mean() - x.mean(0) @ weight)[None]


@torch.enable_grad()
def _logistic(x: Tensor, y: Tensor, shares: Tensor, classes: int, fit: HeadFit) -> _Linear:
    """Fit logistic regression tightly, so that float error in `x` stays float error in the head."""
    weight = x.new_zeros(classes, x.shape[1], requires_grad=True)
    bias = x.new_zeros(classes, requires_grad=True)
    centred, y = x - x.mean(0), y.long()
    solver = torch.optim.LBFGS(
        [weight, bias],
        max_iter=300,
        history_size=10,
        tolerance_grad=1e-6,
        tolerance_change=1e-13,
        line_search_fn="strong_wolfe",
    )

    def objective() -> Tensor:
        solver.zero_grad()
        loss = F.cross_entropy(F.linear(centred, weight, bias), y, reduction="none") @ shares
        loss = loss + fit.logistic_penalty / 2 * weight.square().sum()
        loss = loss + fit.bias_penalty * bias.square().sum()
        loss.backward()
        return loss.detach()

    if x.isfinite().all():
        solver.step(objective)
    return weight.detach(), (bias - weight @ x.mean(0)).detach()


_SOLVERS: dict[type, Callable[..., _Linear]] = {
    Classification: _logistic,
    Levels: _logistic,
    Regression: _ridge,
}
