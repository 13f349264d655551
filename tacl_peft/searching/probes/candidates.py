"""Nodes, with the measurements that probes make of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tacl_peft.curriculum import Curriculum
from tacl_peft.engine.job import Job, Trained, Weights
from tacl_peft.training.estimates import Validation
from tacl_peft.training.pool_features import PoolFeatures
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Split, Tuner

SAMPLE_ROWS = 128  # of a task, for its embedding or its mean features
# Near enough to the square of each row's own gradient, in a quarter of the passes.
_FISHER_BATCH = 4


class Nodes:
    """The `Candidates` that a probe is given: those of `curricula` that did not diverge.

    A stage that holds the target's labels is trained anew for each split, without its held rows.
    """

    def __init__(
        self,
        curricula: Sequence[Curriculum],
        tree: Tree,
        tuner: Tuner,
        shared: PoolFeatures | None = None,  # with the other outer folds
    ) -> None:
        self._tree, self._tuner, self._shared, self.kind = tree, tuner, shared, tuner.task.kind
        plain = [c for c in curricula if not tree.stages.holds_labels(c)]
        self._plain: Mapping[Curriculum, Trained] = dict(
            zip(plain, tree.weights(plain), strict=True)
        )
        self.curricula = [c for c in curricula if self._plain.get(c, {}) is not None]

    @property
    def labels(self) -> np.ndarray:
        return self._tuner.examples.labels.copy()

    def features(self) -> list[np.ndarray]:
        found = self._shared_features()
        plain = [c for c in self.curricula if c in self._plain and c not in found]
        found |= zip(plain, self._tuner.features(self._starts(plain)), strict=True)
        return [found[c] if c in found else self._unseen_features(c) for c in self.curricula]

    def validate(self) -> list[Validation]:
        return self._tuner.validate([(s, self.starts(s)) for s in self._tuner.probe_splits])

    def starts(self, split: Split) -> list[Trained]:
        return self._starts(self.curricula, split)

    def source_features(self) -> list[np.ndarray | None]:
        """Encode some rows of each last stage's sources. None where it has none."""
        return [
            None if job is None else self._tuner.features([job.start], job.examples)[0]
            for job in self._source_jobs()
        ]

    def task_embeddings(self) -> Iterator[tuple[np.ndarray, np.ndarray] | None]:
        """Yield the Fisher information's diagonal at each node: its sources', and the target's."""
        for source in self._source_jobs():
            if source is None:
                yield None
                continue
            target = self._tuner.sample_job(source.start, SAMPLE_ROWS)
            jobs = [replace(job, batches=_in_order(job)) for job in (source, target)]
            ours, theirs = self._tuner.engine.fisher(jobs)
            yield ours.numpy(), theirs.numpy()

    def _shared_features(self) -> dict[Curriculum, np.ndarray]:
        if not self._shared:
            return {}
        public = {c: self._tree.node(c) for c in self.curricula if self._tree.stages.is_public(c)}
        nodes = {node: self._plain[curriculum] or {} for curriculum, node in public.items()}
        found = dict(zip(nodes, self._shared.of(self._tuner, nodes), strict=True))
        return {curriculum: found[node] for curriculum, node in public.items()}

    def _source_jobs(self) -> Iterator[Job | None]:
        starts = self.starts(self._tuner.probe_splits[0])
        for curriculum, start in zip(self.curricula, starts, strict=True):
            job = self._tree.stages.sample_job(curriculum[-1], SAMPLE_ROWS) if curriculum else None
            yield replace(job, start=start) if job and start else None

    def _starts(self, curricula: Sequence[Curriculum], split: Split | None = None) -> list[Trained]:
        found: dict[Curriculum, Weights | None] = dict(self._plain)
        if split and (others := [c for c in curricula if c not in found]):
            found |= zip(others, self._tree.seeing(split.visible).weights(others), strict=True)
        return [found[curriculum] for curriculum in curricula]

    def _unseen_features(self, curriculum: Curriculum) -> np.ndarray:
        """Encode each row of the pool with a node that was trained without it."""
        first, *others = self._tuner.all_splits
        (features,) = self._tuner.features(self._starts([curriculum], first))
        for split in others:
            held = self._tuner.examples.take(split.held)
            (features[split.held],) = self._tuner.features(self._starts([curriculum], split), held)
        return features


def _in_order(job: Job) -> tuple[np.ndarray, ...]:
    rows = np.arange(len(job.examples))
    return tuple(np.split(rows, range(_FISHER_BATCH, len(rows), _FISHER_BATCH)))
