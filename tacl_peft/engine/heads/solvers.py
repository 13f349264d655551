"""Linear fits in fp64, tight enough that float error in the rows stays float error in a head."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tacl_peft.engine.job import HeadFit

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
