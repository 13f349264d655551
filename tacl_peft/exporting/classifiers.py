"""A stock model and the run's own, and the check that they answer alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tacl_peft.console import progress
from tacl_peft.data.task import Task, Texts
from tacl_peft.engine.lengths import as_inputs
from tacl_peft.engine.loop import Engine
from tacl_peft.errors import TaclError
from tacl_peft.exporting.run_model import RunModel

_BATCH = 32
_TOLERANCE = 1e-3  # relative to the largest logit, or to 1; float error is near 1e-5


@dataclass(frozen=True)
class Classifier:
    """A stock model and its tokenizer, run as a user's own code would."""

    task: Task
    model: Any
    tokenizer: Any

    @torch.no_grad()
    def logits(self, texts: Sequence[Texts]) -> np.ndarray:
        """Give [rows, outputs]. Texts that are alike in length go together, to save padding."""
        order = np.argsort([sum(map(len, row)) for row in texts], kind="stable")
        found = np.zeros((len(texts), self.task.kind.outputs), np.float32)
        for start in progress(range(0, len(texts), _BATCH), "Predicting", "batch"):
            rows = order[start : start + _BATCH]
            batch = as_inputs([texts[row] for row in rows])
            inputs = self.tokenizer(batch, truncation=True, padding=True, return_tensors="pt")
            found[rows] = self.model(**inputs.to(self.model.device)).logits.cpu().numpy()
        return found


class Unmerged:
    """A run's model on our own engine, as it was trained."""

    def __init__(self, trained: RunModel, device: torch.device) -> None:
        self.task, self._view, self.weights = trained.task, trained.view, trained.final()
        self.engine = Engine(trained.load_base(), trained.recipe, device)

    def logits(self, texts: Sequence[Texts]) -> np.ndarray:
        if not texts:
            return np.zeros((0, self.task.kind.outputs), np.float32)
        examples = self._view.tokenize(self.engine.base, texts)
        return self._view.logits(self.engine, self.weights, examples)


def check_alike(reloaded: Classifier, unmerged: Unmerged) -> float:
    """Give the largest difference of their logits, from raw texts, or fail if it is too large."""
    too_long = "This sentence goes on, and on. " * unmerged.engine.base.max_length
    samples = ["Good.", "Why was the café's bill so HIGH?", too_long, "It rained on 3 of the days."]
    texts = list(zip(*[samples, samples[::-1]][: 1 + unmerged.task.is_pair], strict=True))
    expected = unmerged.logits(texts)
    difference = float(np.abs(reloaded.logits(texts) - expected).max())
    if not difference <= _TOLERANCE * max(1.0, np.abs(expected).max()):
        raise TaclError(
            f"The export's logits differ from the run's by {difference:.2g}, so nothing "
            "was written. Try another --format, and please report this with the model's name."
        )
    return difference
