"""Epoch after epoch, until the validation rows stop gaining. No test row reaches this file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.data.samplers import Sampling, epochs_of
from tacl_peft.data.task import Rows
from tacl_peft.engine import task_vectors
from tacl_peft.engine.cohort import CONFLICTS
from tacl_peft.engine.job import Epoch, Job, Weights, joint_job
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.optimizer import STATE
from tacl_peft.errors import TaclError
from tacl_peft.model.task_view import TaskView
from tacl_peft.store import DamagedError, read_weights, write_weights


@dataclass(frozen=True)
class Progress:
    """A checkpoint: all that a run needs to go on after an epoch, in one file."""

    last: Weights  # with the optimizer's state
    best: Weights = field(default_factory=dict)
    scores: list[list[float]] = field(default_factory=list)  # [epoch][task], on validation rows

    @property
    def best_epoch(self) -> int:
        return 1 + int(np.mean(self.scores, axis=1).argmax())

    def write(self, path: Path) -> None:
        weights = {f"last.{name}": tensor for name, tensor in self.last.items()}
        # Copies, since safetensors refuses two names for one tensor.
        weights |= {f"best.{name}": tensor.clone() for name, tensor in self.best.items()}
        write_weights(path, weights | {"scores": torch.tensor(self.scores, dtype=torch.double)}, {})

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            weights = read_weights(path)
        except FileNotFoundError:
            return None
        except DamagedError as error:
            log.warning(f"{error} Training starts again.")
            return None
        last, best = (
            {name.removeprefix(part): t for name, t in weights.items() if name.startswith(part)}
            for part in ("last.", "best.")
        )
        return cls(last, best, weights["scores"].tolist())


class Epochs:
    """Trains one model on several tasks, and validates it after each epoch."""

    def __init__(
        self,
        config: Config,
        engine: Engine,
        views: Sequence[TaskView],
        train: Sequence[Rows],
        validation: Sequence[Rows],
        row_weights: np.ndarray,
    ) -> None:
        self._config, self._engine, self._views = config, engine, views
        self._variant, base = views[0].variant, engine.base
        self._vectors: dict[str, Tensor] = {}
        if self._variant.task_embedding:
            self._vectors |= task_vectors.embedding_vectors(base, len(views))
        if self._variant.task_attention:
            self._vectors |= task_vectors.attention_vectors(base, len(views))
        parts, self._classes, self._validation = [], [], []
        for view, rows, held in zip(views, train, validation, strict=True):
            kind, task_base = view.task.kind, view.with_tokenizer(base)
            parts.append((view.tokenize(task_base, rows.texts, rows.labels), kind))
            self._classes.append(kind.bins(rows.labels))
            self._validation.append(view.tokenize(task_base, held.texts, held.labels))
        self._job = replace(
            joint_job(parts, config.rate, config.seed),
            row_weights=row_weights,
            shared_head=self._variant.shared_head,
            texts_apart=self._variant.texts_apart,
        )

    def begin(self, node: Weights) -> Progress:
        """Start from a curriculum's node, or from the root if that is empty."""
        return Progress({**(node or self._engine.backend.root(self._job.seed)), **self._vectors})

    def remaining(self, progress: Progress) -> Iterator[Progress]:
        """Train the epochs that are still to come, and yield after each."""
        settings = self._config.multitask
        for number, job in islice(self._jobs(), len(progress.scores), settings.epochs):
            if progress.scores and len(progress.scores) - progress.best_epoch >= settings.patience:
                return
            (last,) = self._engine.train([replace(job, start=progress.last)], f"Epoch {number}")
            if last is None:
                self._diverged(number, progress)
                return
            last = {**last, CONFLICTS: last[CONFLICTS] + progress.last.get(CONFLICTS, 0)}
            model = {k: t for k, t in last.items() if k != CONFLICTS and not k.startswith(STATE)}
            scores = self._validate(model)
            if not np.isfinite(scores).all():
                self._diverged(number, progress)
                return
            progress = Progress(last, progress.best, [*progress.scores, scores])
            if progress.best_epoch == number:
                progress = replace(progress, best=model)
            yield progress

    def _jobs(self) -> Iterator[tuple[int, Job]]:
        config, settings = self._config, self._config.multitask
        sampling = Sampling(
            settings.sampler, config.batch_size, settings.samples, settings.temperature, config.seed
        )
        for done, batches in enumerate(epochs_of(self._classes, sampling)):
            steps = len(batches)
            epoch = Epoch(done * steps, settings.epochs * steps, self._variant.surgery)
            yield done + 1, replace(self._job, batches=batches, epoch=epoch)

    def _validate(self, model: Weights) -> list[float]:
        scores = []
        for view, examples in zip(self._views, self._validation, strict=True):
            logits = view.logits(self._engine, view.task_weights(model), examples)
            score = view.task.score(examples.labels, view.task.kind.decide(logits))
            scores.append(score if np.isfinite(logits).all() else np.nan)
        return scores

    def _diverged(self, number: int, progress: Progress) -> None:
        advice = f"Training diverged in epoch {number}. Try --set rate={self._job.rate / 4:g}."
        if not progress.scores:
            raise TaclError(advice)
        log.warning(f"{advice} The model is that of epoch {progress.best_epoch}.")
