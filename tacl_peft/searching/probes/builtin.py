"""The paper's four probes, a calibrated loss, and a closed-form probe."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from tacl_peft.training.estimates import Estimate, leave_one_out

if TYPE_CHECKING:
    from tacl_peft.searching.probes.candidates import Nodes

NodeProbe = Callable[["Nodes"], Sequence[float | Estimate]]


def score(nodes: "Nodes") -> list[Estimate]:
    return [Estimate(v.score, v.constant, v.score_noise, v.score_draws) for v in nodes.validate()]


def loss(nodes: "Nodes") -> list[Estimate]:
    return [_negated(v.loss, v.loss_noise, v.loss_draws) for v in nodes.validate()]


def calibrated(nodes: "Nodes") -> list[Estimate]:
    return [
        _negated(v.calibrated, v.calibrated_noise, v.calibrated_draws) for v in nodes.validate()
    ]


def _negated(loss: float, noise: float, draws: tuple[float, ...]) -> Estimate:
    return Estimate(-loss, noise=noise, draws=tuple(-draw for draw in draws))


def ridge(nodes: "Nodes") -> list[Estimate]:
    columns = nodes.kind.as_columns(nodes.labels)
    return [leave_one_out(features, columns) for features in nodes.features()]


def fisher(nodes: "Nodes") -> list[float]:
    """Reward the cosine between the task embeddings of the last stage and of the target."""
    return [
        math.nan if pair is None else float(_unit(pair[0]) @ _unit(pair[1]))
        for pair in nodes.task_embeddings()
    ]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector.astype(float) / (np.linalg.norm(vector.astype(float)) or math.nan)


def distance(nodes: "Nodes") -> list[float]:
    """Reward how near the mean features of the last stage's sources are to the pool's.

    Its unit is the pool's own spread, so that a node gains nothing by shrinking its features.
    """
    return [
        math.nan
        if source is None
        else -float(
            np.linalg.norm(source.mean(0) - pool.mean(0)) / (pool.var(0).sum() or math.nan) ** 0.5
        )
        for source, pool in zip(nodes.source_features(), nodes.features(), strict=True)
    ]


PROBES: Mapping[str, NodeProbe] = MappingProxyType(
    {probe.__name__: probe for probe in (score, loss, calibrated, ridge, fisher, distance)}
)
