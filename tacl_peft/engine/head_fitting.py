"""How a head starts: fitted to its rows, or at random as in the paper."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tacl_peft.data.kinds import Classification, Levels, Multilabel, Regression
from tacl_peft.engine.base import Base
from tacl_peft.engine.hardware import has_float64, upload
from tacl_peft.engine.heads import HeadAnatomy, activations
from tacl_peft.engine.job import Head, HeadFit, Job

Linear = tuple[Tensor, Tensor]  # weight and bias

_PRIOR_COST = (
    0.5  # in the loss, of taking all of a prior, so that a chance likeness counts for none
)
_TOLERANCE = 1e-8  # of a step in any one weight
_STEPS_TO_A_CHECK, _MOST_CHECKS = 20, 100  # a check waits for the device


@dataclass(frozen=True, eq=False)
class Problem:
    solver: Callable[[Sequence["Problem"], HeadFit], list[Linear]]
    x: Tensor  # [rows, width]
    y: Tensor  # [rows], or [rows, outputs] for several labels
    shares: Tensor  # [rows]
    outputs: int
    prior: Tensor | None = None  # [outputs, width]; the weights shrink toward 0 to 1 times this


def solve(problems: Sequence[Problem], fit: HeadFit) -> dict[Problem, Linear]:
    """Solve the problems, those of one kind and shape together."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.solver, problem.outputs, problem.x.shape[1]].append(problem)
    return {
        problem: linear
        for (solver, *_), group in groups.items()
        for problem, linear in zip(group, solver(group, fit), strict=True)
    }


def ridge(problems: Sequence[Problem], fit: HeadFit) -> list[Linear]:
    fits = []
    for x, y in ((problem.x, problem.y) for problem in problems):
        centred = x - x.mean(0)
        kernel = centred @ centred.T + fit.ridge_penalty * torch.eye(len(x), device=x.device)
        weight = centred.T @ torch.linalg.solve_ex(kernel, y - y.mean())[0]
        fits.append((weight[None], (y.mean() - x.mean(0) @ weight)[None]))
    return fits


def logistic(problems: Sequence[Problem], fit: HeadFit) -> list[Linear]:
    y = pad_sequence([problem.y for problem in problems], batch_first=True)
    truth = (y[:, None] == torch.arange(problems[0].outputs, device=y.device)[:, None]).double()
    return _newton(problems, fit, truth, lambda logits: logits.softmax(1), curvature=1 / 2)


def one_against_rest(problems: Sequence[Problem], fit: HeadFit) -> list[Linear]:
    truth = pad_sequence([problem.y for problem in problems], batch_first=True).mT
    return _newton(problems, fit, truth, torch.sigmoid, curvature=1 / 4)


def _newton(
    problems: Sequence[Problem],
    fit: HeadFit,
    truth: Tensor,  # [problems, classes, rows]
    probabilities: Callable[[Tensor], Tensor],
    curvature: float,
) -> list[Linear]:
    """Fit logistic regressions by Newton's steps, under Böhning's (1992) bound on the `curvature`.

    The bound is one fixed matrix, so a step is two products, and needs no search along a line.
    Each step also takes the share of the prior that costs least with its weights.
    """
    means = [problem.x.mean(0) for problem in problems]
    centred = [
        F.pad(p.x - mean, (0, 1), value=1.0) for p, mean in zip(problems, means, strict=True)
    ]
    x = pad_sequence(centred, batch_first=True)  # [problems, rows, width + 1]
    shares = pad_sequence([problem.shares for problem in problems], batch_first=True)

    weighted = x * shares[..., None]
    penalties = x.new_full(x.shape[2:], fit.logistic_penalty)
    penalties[-1:].fill_(2 * fit.bias_penalty)
    bound = weighted.mT @ x * curvature + penalties.diag()
    inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(bound)[0])
    pull = weighted @ inverse

    none = x.new_zeros(problems[0].outputs, x.shape[2] - 1)
    priors = F.pad(torch.stack([none if p.prior is None else p.prior for p in problems]), (0, 1))
    size = priors.square().sum((1, 2), keepdim=True).clamp(min=1e-12)
    gauge, doubt = priors / size, _PRIOR_COST / fit.logistic_penalty / size
    lean = fit.logistic_penalty * priors @ inverse

    def step(weights: Tensor) -> Tensor:
        logits = weights @ x.mT  # [problems, classes, rows]
        trust = ((weights * gauge).sum((1, 2), keepdim=True) - doubt).clamp(0, 1)
        aim = (truth - probabilities(logits)).add_(logits, alpha=curvature)
        return (trust * lean).baddbmm_(aim, pull)

    found = _fixed_point(step, torch.zeros_like(priors))
    return [(w[:, :-1], w[:, -1] - w[:, :-1] @ mean) for w, mean in zip(found, means, strict=True)]


def _fixed_point(step: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """Repeat `step` with Nesterov's momentum. A problem that overshoots starts it anew."""
    found = ahead = start
    ages = start.new_zeros(len(start), 1, 1)
    for _ in range(_MOST_CHECKS):
        for _ in range(_STEPS_TO_A_CHECK):
            last, found = found, step(ahead)
            change, move = found - ahead, found - last
            ages = (ages + 1) * ((change * move).sum((1, 2), keepdim=True) > 0)
            ahead = torch.addcmul(found, ages / (ages + 3), move)
        if not (change.abs() > _TOLERANCE).any():  # a problem that holds NaN counts as done
            break
    return found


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
