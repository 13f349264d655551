"""Probes: cheap estimates, from the pool alone, of what nodes are worth to the target."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from tacl_peft.curriculum import Curriculum
from tacl_peft.engine.job import Examples, Job, Trained
from tacl_peft.outputs import Estimate, Validation
from tacl_peft.training.fold import Fold, Split
from tacl_peft.training.scoring import leave_one_out

SAMPLE_ROWS = 128  # of a task, for its embedding or its mean features
# Near enough to the square of each row's own gradient, in a quarter of the passes.
_FISHER_BATCH = 4


class Nodes:
    """The `Candidates` that a probe is given: the nodes of `curricula` that did not diverge.

    A joint stage holds the target's labels, so it is trained anew for each split of the pool.
    `labels` and `features` leave out the rows that no score may count.
    """

    def __init__(self, curricula: Sequence[Curriculum], fold: Fold) -> None:
        self._fold, self._tree, self.kind = fold, fold.tree, fold.task.kind
        plain = [c for c in curricula if not self._tree.stages.holds_labels(c)]
        self._plain = dict(zip(plain, self._tree.weights(plain), strict=True))
        self.curricula = [c for c in curricula if self._plain.get(c, {}) is not None]

    @property
    def labels(self) -> np.ndarray:
        return self._fold.pool.labels[self._fold.pool.may_score]

    def features(self) -> list[np.ndarray]:
        nodes = {self._tree.node(c): w for c, w in self._plain.items() if w is not None}
        by_node = dict(zip(nodes, self._fold.features(nodes), strict=True))
        features = (
            by_node[self._tree.node(c)] if c in self._plain else self._held_out_features(c)
            for c in self.curricula
        )
        return [rows[self._fold.pool.may_score] for rows in features]

    def validate(self) -> list[Validation]:
        fold, splits = self._fold, self._fold.probe_splits

        def jobs(split: Split) -> list[Job | None]:
            return [w if w is None else fold.probe_job(w, split) for w in self._weights(split)]

        return [fold.measure(splits, logits) for logits in fold.held_out(splits, jobs)]

    def source_features(self) -> list[np.ndarray | None]:
        """Encode some rows of each last stage's sources. None where it has none."""
        jobs = self._source_jobs()
        return [self._encode(job.start, job.examples) if job else None for job in jobs]

    def task_embeddings(self) -> Iterator[list[np.ndarray] | None]:
        """Yield the Fisher information's diagonal at each node: its sources', and the target's."""
        fold, rows = self._fold, self._fold.first_rows(SAMPLE_ROWS).train
        for source in self._source_jobs():
            if source is None:
                yield None
                continue
            target = fold.job(source.start, rows, 1, fold.config.rate, fold.config.seed)
            jobs = [replace(job, batches=_in_order(job)) for job in (source, target)]
            yield [diagonal.numpy() for diagonal in fold.engine().fisher(jobs)]

    def _source_jobs(self) -> Iterator[Job | None]:
        nodes = self._weights(self._fold.probe_splits[0])
        for curriculum, weights in zip(self.curricula, nodes, strict=True):
            job = self._tree.stages.sample_job(curriculum[-1], SAMPLE_ROWS) if curriculum else None
            yield replace(job, start=weights) if job and weights else None

    def _weights(self, split: Split) -> list[Trained]:
        joint = [c for c in self.curricula if c not in self._plain]
        trained = self._tree.with_pool_rows(split.visible).weights(joint)
        weights = self._plain | dict(zip(joint, trained, strict=True))
        return [weights[curriculum] for curriculum in self.curricula]

    def _held_out_features(self, curriculum: Curriculum) -> np.ndarray:
        """Encode each row of the pool with a node that was trained without it."""
        fold = self._fold
        first, *others = fold.all_splits
        features = self._encode(fold.node_weights(curriculum, first), fold.examples)
        for split in others:
            held = fold.examples.take(split.held)
            features[split.held] = self._encode(fold.node_weights(curriculum, split), held)
        return features

    def _encode(self, weights: Trained, examples: Examples) -> np.ndarray:
        engine = self._fold.engine()
        if weights is None:
            return np.full((len(examples), engine.base.head.width), np.nan)
        return engine.features([weights], examples)[0].numpy()


def _in_order(job: Job) -> tuple[np.ndarray, ...]:
    rows = np.arange(len(job.examples))
    return tuple(np.split(rows, range(_FISHER_BATCH, len(rows), _FISHER_BATCH)))


NodeProbe = Callable[[Nodes], Sequence[float | Estimate]]


def score(nodes: Nodes) -> list[Estimate]:
    return [Estimate(v.score, v.constant, v.score_noise, v.score_draws) for v in nodes.validate()]


def loss(nodes: Nodes) -> list[Estimate]:
    return [_negated(v.loss, v.loss_noise, v.loss_draws) for v in nodes.validate()]


def calibrated(nodes: Nodes) -> list[Estimate]:
    return [
        _negated(v.calibrated, v.calibrated_noise, v.calibrated_draws) for v in nodes.validate()
    ]


def _negated(loss: float, noise: float, draws: tuple[float, ...]) -> Estimate:
    return Estimate(-loss, noise=noise, draws=tuple(-draw for draw in draws))


def ridge(nodes: Nodes) -> list[Estimate]:
    columns = nodes.kind.as_columns(nodes.labels)
    return [leave_one_out(features, columns) for features in nodes.features()]


def fisher(nodes: Nodes) -> list[float]:
    """Reward the cosine between the task embeddings of the last stage and of the target."""
    return [
        math.nan if pair is None else float(_unit(pair[0]) @ _unit(pair[1]))
        for pair in nodes.task_embeddings()
    ]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector.astype(float) / (np.linalg.norm(vector.astype(float)) or math.nan)


def distance(nodes: Nodes) -> list[float]:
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


def held_out_rows(probe: str, fold: Fold) -> int | None:
    """Count the rows that a probe's reward is the mean of. None if it is no such mean."""
    if probe in (score.__name__, loss.__name__, calibrated.__name__):
        return sum(len(split.held) for split in fold.probe_splits)
    return len(fold.pool.labels[fold.pool.may_score]) if probe == ridge.__name__ else None


PROBES: Mapping[str, NodeProbe] = MappingProxyType(
    {probe.__name__: probe for probe in (score, loss, calibrated, ridge, fisher, distance)}
)
