"""A stock model and the run's own, and the check that they answer alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tacl_peft.console import status
from tacl_peft.data.reading.table import text_of
from tacl_peft.data.task import Task, Texts
from tacl_peft.engine.hardware import fresh_torch
from tacl_peft.engine.heads import logits_of
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.text_fit import as_inputs, count_cut
from tacl_peft.errors import TaclError
from tacl_peft.model.loaded import Predictor
from tacl_peft.model.run_model import RunModel

_BATCH_ROWS = 32
UNCLEAN = (" Good. ", "\tWhy\r\nnot?\rSay.\n", "\N{NO-BREAK SPACE}cafe\N{COMBINING ACUTE ACCENT}")
_BATCH_CHARACTERS = 32_000  # since attention over long texts takes memory by their square
_TOLERANCE = 1e-3  # relative to the largest logit, or to 1; float error is near 1e-5


@dataclass(frozen=True)
class Classifier:
    """A stock model and its tokenizer, run as a user's own code would."""

    task: Task
    model: Any
    tokenizer: Any

    def logits(self, texts: Sequence[Texts]) -> np.ndarray:
        """Batch texts that are alike in length, to save padding."""
        lengths = np.array([sum(map(len, row)) for row in texts], int)
        order, start = np.argsort(-lengths, kind="stable"), 0
        logits = np.zeros((len(texts), self.task.kind.outputs), np.float32)
        while start < len(order):
            fitting = np.clip(_BATCH_CHARACTERS // (lengths[order[start]] + 1), 1, _BATCH_ROWS)
            rows = order[start : start + fitting]
            logits[rows] = self._logits(as_inputs([texts[row] for row in rows]))
            status().count_rows(len(rows))
            start += fitting
        return logits

    def count_cut(self, texts: Sequence[Texts]) -> int:
        return count_cut(texts, self.tokenizer)

    @torch.inference_mode()
    def _logits(self, batch: list[Any]) -> np.ndarray:
        inputs = self.tokenizer(batch, truncation=True, padding=True, return_tensors="pt")
        return self.model(**inputs.to(self.model.device)).logits.float().cpu().numpy()


class Unmerged:
    """A run's model on our own engine, as it was trained."""

    def __init__(self, trained: RunModel, device: torch.device) -> None:
        self.task, self._view, self.weights = trained.task, trained.view, trained.final()
        self.engine = Engine(trained.load_base(), trained.recipe, device)

    @fresh_torch()
    def logits(self, texts: Sequence[Texts]) -> np.ndarray:
        if not texts:
            return np.zeros((0, self.task.kind.outputs), np.float32)
        examples = self._view.tokenize(self.engine.base, texts)
        logits = self._view.logits(self.engine, self.weights, examples)
        status().count_rows(len(texts))
        return logits

    @fresh_torch()
    def encode(self, texts: Sequence[Texts]) -> tuple[np.ndarray, np.ndarray]:
        """Give the logits of a target's model, and the features that its head has read."""
        (vectors,) = self.engine.features([self.weights], self.engine.base.tokenize(texts))
        return logits_of(self.engine.base.head, self.weights, vectors), vectors.numpy()

    def count_cut(self, texts: Sequence[Texts]) -> int:
        if self._view.variant.texts_apart:
            texts = [(max(row, key=len),) for row in texts]
        return count_cut(texts, self.engine.base.tokenizer)


def sample_texts(task: Task, *more: str) -> list[Texts]:
    samples = ["Good.", "Why was the café's bill so HIGH?", *more, "It rained on 3 of the days."]
    return list(zip(*[samples, samples[::-1]][: 1 + task.is_pair], strict=True))


def check_alike(reloaded: Predictor, unmerged: Unmerged) -> float:
    """Give the largest difference of their logits, from raw texts, or fail if it is too large."""
    base = unmerged.engine.base
    too_long = "This sentence goes on, and on. " * base.max_length
    unclean = UNCLEAN if hasattr(base.tokenizer, "backend_tokenizer") else ()
    texts = sample_texts(unmerged.task, too_long, *unclean)
    expected = unmerged.logits([tuple(map(text_of, row)) for row in texts])
    # Alone too, since a graph may have been fixed to one size of batch, or to one with padding.
    actual = np.concatenate([reloaded.logits(texts), reloaded.logits(texts[:1])])
    difference = float(np.abs(actual - np.concatenate([expected, expected[:1]])).max())
    if not difference <= _TOLERANCE * max(1.0, np.abs(expected).max()):
        raise TaclError(
            f"The export's logits differ from the run's by {difference:.2g}, so nothing "
            "was written. Try another --format, and please report this with the model's name."
        )
    return difference
