"""How a head starts: fitted to its rows, or at random as in the paper."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.data.kinds import Classification, Levels, Multilabel, Regression
from tacl_peft.engine.base import Base
from tacl_peft.engine.hardware import has_float64, upload
from tacl_peft.engine.heads.anatomy import HeadAnatomy
from tacl_peft.engine.heads.forward import activations
from tacl_peft.engine.heads.solvers import Problem, logistic, one_against_rest, ridge, solve
from tacl_peft.engine.job import Head, HeadFit, Job

_RANDOM_SPREAD = 0.02  # BERT's
_SOLVERS = {
    Classification: logistic,
    Levels: logistic,
    Multilabel: one_against_rest,
    Regression: ridge,
}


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


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that one job's heads are fitted to."""

    pooled: Tensor  # [rows, width]
    targets: np.ndarray  # [rows, columns], as `Kind.losses` takes them
    shares: np.ndarray  # of the loss
    heads: Sequence[Head]
    shared: bool = False
    names: Tensor | None = None  # [classes, width], for a lone head
    name_weight: float = 0.0  # the most

    def on_cpu(self) -> "Sample":
        names = None if self.names is None else self.names.cpu()
        return replace(self, pooled=self.pooled.cpu(), names=names)


def fitted_heads(
    anatomy: HeadAnatomy, fit: HeadFit, samples: Sequence[Sample]
) -> list[dict[str, Tensor]]:
    """Standardise each sample's vectors, and fit all the heads at once, on their device."""
    device = samples[0].pooled.device
    if not has_float64(device):
        heads = fitted_heads(anatomy, fit, [sample.on_cpu() for sample in samples])
        return [{name: tensor.to(device) for name, tensor in head.items()} for head in heads]
    scalings = [_scaling(sample.pooled, fit) for sample in samples]
    problems = [_problems(anatomy, *pair) for pair in zip(samples, scalings, strict=True)]
    solved = solve([problem for own in problems for problem in own], fit)
    heads = []
    for sample, scaling, own in zip(samples, scalings, problems, strict=True):
        weight, bias = (torch.cat(t).float() for t in zip(*(solved[p] for p in own), strict=True))
        head = {**scaling, "head.weight": weight, "head.bias": bias}
        if sample.shared:
            head |= {"head.weight": weight[:, :-1], "head.task": weight[:, -1]}
        heads.append(head)
    return heads


def _scaling(pooled: Tensor, fit: HeadFit) -> dict[str, Tensor]:
    centre = pooled.mean(0)
    scale = fit.spread / (pooled - centre).std().clamp(min=1e-3)
    return {"head.centre": centre, "head.scale": scale[None]}


def _directions(anatomy: HeadAnatomy, names: Tensor, scaling: dict[str, Tensor]) -> Tensor:
    """Give unit vectors for what sets each name apart from the others, as the head reads it."""
    head = {"head.centre": names.mean(0)[None], "head.scale": scaling["head.scale"][None]}
    read = activations(anatomy, head, names[None])[0].double()
    return F.normalize(read - read.mean(0), eps=1e-3)  # names that encode alike say nothing


def _problems(anatomy: HeadAnatomy, sample: Sample, scaling: dict[str, Tensor]) -> list[Problem]:
    """Pose a problem for each head, or one for all if they share a softmax."""
    x = activations(anatomy, {k: v[None] for k, v in scaling.items()}, sample.pooled[None])
    x, heads = x.double().reshape(len(sample.targets), -1), sample.heads
    sizes, outputs = [head.rows for head in heads], np.array([head.outputs for head in heads])
    numbers = np.repeat(np.arange(len(heads)), sizes)
    starts = outputs.cumsum() - outputs
    columns = [sample.targets, sample.shares, numbers, starts[numbers]]
    y, shares, tasks, firsts = upload(columns, torch.float64, x.device)
    if sample.shared:
        x = torch.cat([x, tasks[:, None]], dim=1)
        return [Problem(logistic, x, y[:, 0] + firsts, shares, int(outputs.sum()))]
    prior, problems = None, []
    if sample.names is not None:
        # A softmax weighs one name against another, where a label of several has only its own.
        weight = sample.name_weight * (2 if heads[0].kind.several else 1)
        prior = weight * _directions(anatomy, sample.names, scaling)
    parts = zip(heads, starts, x.split(sizes), y.split(sizes), shares.split(sizes), strict=True)
    for head, start, own_x, own_y, own_shares in parts:
        own_y = own_y[:, start : start + head.outputs] if head.kind.several else own_y[:, 0]
        solver = _SOLVERS[type(head.kind)]
        problems.append(Problem(solver, own_x, own_y, own_shares, head.outputs, prior))
    return problems
