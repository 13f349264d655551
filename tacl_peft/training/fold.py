"""Fine-tuning on one pool of the target's rows, as probes and candidates do it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch

from tacl_peft.config.schema import Config, FinalConfig, ProbeConfig
from tacl_peft.curriculum import Curriculum
from tacl_peft.data.labels import class_weights
from tacl_peft.data.metrics import is_constant
from tacl_peft.data.samplers import shuffled_batches, steps_for
from tacl_peft.data.splits import fold_numbers
from tacl_peft.data.task import Rows, Task, Texts
from tacl_peft.engine.heads import without_head
from tacl_peft.engine.job import Examples, Head, Job, Trained, Weights
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.objectives.supervised import heads_for
from tacl_peft.outputs import Validation
from tacl_peft.training.scoring import measure
from tacl_peft.training.teachers import Teachers
from tacl_peft.training.tree import Tree

_QUARTERS = 4
_MOST_CACHED_NUMBERS = 100_000_000


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers in a pool."""

    train: np.ndarray
    held: np.ndarray
    visible: np.ndarray  # to a joint stage: the training rows that another split holds out


def splits_of(pool: Rows, count: int, seed: int) -> list[Split]:
    """Split the pool `count` ways, less any split that would hold no row out."""
    numbers = fold_numbers(pool, count, seed)
    return [
        Split(*map(np.flatnonzero, (numbers != n, numbers == n, (numbers != n) & (numbers >= 0))))
        for n in np.unique(numbers[numbers >= 0])
    ]


def halves_of(pool: Rows, seed: int) -> list[Split]:
    """Split the pool in two. If that would hold out under two classes, it judges nothing."""
    halves = splits_of(pool, 2, seed)
    held = [row for half in halves for row in half.held]
    return halves if held and not is_constant(pool.labels[held]) else []


class FeatureCache:
    """Pooled vectors by node and text, so that all folds and candidates share one encoding."""

    def __init__(self) -> None:
        self._vectors: dict[tuple[str, str, str | None], dict[Texts, np.ndarray]] = {}

    def features(
        self, engine: Engine, nodes: Mapping[str | None, Weights], texts: Sequence[Texts]
    ) -> list[np.ndarray]:
        """Give [texts, width] under each node's weights. The root's id is None."""
        if sum(map(len, self._vectors.values())) * engine.base.head.width > _MOST_CACHED_NUMBERS:
            self._vectors.clear()
        start = engine.base.name, engine.recipe.pooling
        known = {node: self._vectors.setdefault((*start, node), {}) for node in nodes}
        lacking = [node for node in nodes if not known[node].keys() >= set(texts)]
        if new := [t for t in dict.fromkeys(texts) if any(t not in known[n] for n in lacking)]:
            encoded = engine.features([nodes[node] for node in lacking], engine.base.tokenize(new))
            for node, vectors in zip(lacking, encoded, strict=True):
                known[node] = dict(zip(new, vectors.numpy().copy(), strict=True)) | known[node]
                self._vectors[*start, node] = known[node]
        return [np.stack([known[node][text] for text in texts]) for node in nodes]


@dataclass(eq=False)
class Fold:
    """One pool of labelled rows on one base, with its tree of nodes. It holds no test rows."""

    config: Config
    task: Task
    pool: Rows
    label_texts: tuple[str, ...]  # a name or a description for each class
    engine: Callable[[], Engine]  # a call, since only one base is in memory at a time
    cache: FeatureCache = field(default_factory=FeatureCache)
    number: int | None = None  # of an outer fold
    unlabelled: Sequence[Texts] = ()  # to self-train on; none is a text of the pool or of a test
    teachers: Teachers | None = None  # of a run that self-trains, shared by its folds
    tree: Tree = field(init=False)  # set by a caller that trains curricula

    @cached_property
    def examples(self) -> Examples:
        return self.engine().base.tokenize(self.pool.texts, self.pool.labels)

    @cached_property
    def name_texts(self) -> list[Texts]:
        return [(text,) for text in self.label_texts if self.config.name_weight]

    @cached_property
    def _names(self) -> Examples | None:
        return self.engine().base.tokenize(self.name_texts) if self.name_texts else None

    @cached_property
    def probe_splits(self) -> list[Split]:
        """`probe.folds` of 1 stands for the first of four splits."""
        count = self.config.probe.folds
        return splits_of(self.pool, count if count > 1 else _QUARTERS, self.config.seed)[:count]

    @cached_property
    def halves(self) -> list[Split]:
        return halves_of(self.pool, self.config.seed)

    @cached_property
    def all_splits(self) -> list[Split]:
        """The probe's splits, and as many more as it takes to hold every row out."""
        is_whole = self.config.probe.folds > 1
        return self.probe_splits if is_whole else splits_of(self.pool, _QUARTERS, self.config.seed)

    def first_rows(self, most: int | None = None) -> Split:
        """Train on all rows, or on the first `most`, which are a stratified draw."""
        rows = np.arange(len(self.pool))
        return Split(rows[:most], rows[:0], rows)

    def node_weights(self, curriculum: Curriculum, split: Split) -> Trained:
        """Give a curriculum's node. A joint stage is trained without the split's held rows."""
        if not curriculum:
            return {}
        is_joint = self.tree.stages.holds_labels(curriculum)
        tree = self.tree.with_pool_rows(split.visible) if is_joint else self.tree
        return tree.weights([curriculum])[0]

    def features(self, nodes: Mapping[str | None, Weights]) -> list[np.ndarray]:
        """Encode the pool, as [rows, width], under each node."""
        return self.cache.features(self.engine(), nodes, self.pool.texts)

    def steps(self, rows: int, length: ProbeConfig | FinalConfig) -> int:
        """Count the steps of a probe or a final on so many rows."""
        return length.steps or steps_for(rows, self.config.batch_size, length.passes)

    def job(self, initial: Weights, rows: np.ndarray, steps: int, rate: float, seed: int) -> Job:
        """Make the job that fits a head to these rows, and fine-tunes from `initial` weights."""
        examples, config = self.examples.take(rows), self.config
        batches = shuffled_batches(len(rows), config.batch_size, steps, seed)
        heads, weights = (Head(self.task.kind, len(rows)),), self.row_weights(examples.labels)
        job = Job("supervised", initial, examples, batches, heads, rate, seed, weights)
        return replace(job, names=self._names, name_weight=config.name_weight)

    def probe_job(self, initial: Weights, split: Split) -> Job:
        steps = self.steps(len(split.train), self.config.probe)
        return self.job(initial, split.train, steps, self.config.rate, self.config.seed)

    def final_job(self, initial: Weights, split: Split, rate: float, seed: int) -> Job:
        steps = self.steps(len(split.train), self.config.final)
        return self.job(initial, split.train, steps, rate, seed)

    def fit_head(self, node: str | None, weights: Weights, rows: np.ndarray) -> Trained:
        """Give a node with a head that is fitted to these rows, and with no fine-tuning."""
        engine, texts = self.engine(), [self.pool.texts[row] for row in rows] + self.name_texts
        (vectors,) = self.cache.features(engine, {node: weights}, texts)
        if not np.isfinite(vectors).all():
            return None
        job = self.job(weights, rows, steps=1, rate=0, seed=0)
        encoder = weights or engine.backend.root(self.config.seed)
        return without_head(encoder) | self.head_for(job, torch.tensor(vectors))

    def head_for(self, job: Job, vectors: torch.Tensor) -> dict[str, torch.Tensor]:
        """Fit a job's head, given the features of its rows and then of the `name_texts`."""
        engine = self.engine()
        return heads_for(engine.base.head, engine.recipe.fit, [job], [vectors])[0]

    def train(self, models: Sequence[Job | Trained], description: str) -> list[Trained]:
        """Train the jobs together. What is no job is passed through: it needs no training."""
        engine, jobs = self.engine(), [job for job in models if isinstance(job, Job)]
        train = partial(self.teachers.train, engine) if self.teachers else engine.train
        trained = iter(train(jobs, description))
        return [next(trained) if isinstance(model, Job) else model for model in models]

    def held_out(
        self, splits: Sequence[Split], models: Callable[[Split], Sequence[Job | Trained]]
    ) -> list[np.ndarray]:
        """Train some `models` on each split, and give each one's logits on all the held rows.

        The logits lie split after split. They are NaN where training diverged.
        """
        by_split = list(map(models, splits))
        trained = iter(self.train([model for row in by_split for model in row], "Probes"))
        parts = []
        for split, row in zip(splits, by_split, strict=True):
            alive = {n: weights for n in range(len(row)) if (weights := next(trained))}
            predicted = self.engine().predict(list(alive.values()), self.examples.take(split.held))
            logits = np.full((len(row), len(split.held), self.task.kind.outputs), np.nan)
            for number, model_logits in zip(alive, predicted, strict=True):
                logits[number] = model_logits
            parts.append(logits)
        return list(np.concatenate(parts, axis=1))

    def cohort_size(self) -> int:
        """Count the finals that would train together."""
        return self.engine().cohort_size(self.final_job({}, self.first_rows(), rate=0, seed=0))

    def held_labels(self, splits: Sequence[Split]) -> np.ndarray:
        return self.pool.labels[np.concatenate([split.held for split in splits])]

    def measure(self, splits: Sequence[Split], logits: np.ndarray) -> Validation:
        """Score one model's `held_out` logits."""
        labels = self.held_labels(splits)
        return measure(self.task, logits, labels, self.row_weights(labels))

    def row_weights(self, labels: np.ndarray) -> np.ndarray:
        return class_weights(self.config.class_weights, self.task, labels)
