"""One task's part of a model for several: how its texts are read, and which weights serve it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from tacl_peft.data.task import Task, Texts
from tacl_peft.engine.base import Base
from tacl_peft.engine.job import Examples, Weights
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.prompts import with_prefix
from tacl_peft.engine.task_vectors import SUFFIX
from tacl_peft.model.variants import Variant


@dataclass(frozen=True)
class TaskView:
    variant: Variant
    task: Task
    number: int
    outputs: slice  # of the classifier

    @classmethod
    def all_of(cls, variant: Variant, tasks: Sequence[Task]) -> list[Self]:
        ends = np.cumsum([task.kind.outputs for task in tasks]).tolist()
        return [
            cls(variant, task, number, slice(end - task.kind.outputs, end))
            for number, (task, end) in enumerate(zip(tasks, ends, strict=True))
        ]

    def with_tokenizer(self, base: Base) -> Base:
        """Give the base, with the tokenizer for this task."""
        if not self.variant.task_id:
            return base
        return replace(base, tokenizer=with_task_id(base.tokenizer, self.number))

    def tokenize(
        self, base: Base, texts: Sequence[Texts], labels: np.ndarray | None = None
    ) -> Examples:
        if not self.variant.texts_apart:
            return base.tokenize(texts, labels)
        # As in the paper, a lone text stands for both of a pair.
        alone = [(row[side],) for row in texts for side in (0, -1)]
        return base.tokenize(alone, None if labels is None else labels.repeat(2, axis=0)).paired()

    def task_weights(self, weights: Weights) -> dict[str, Tensor]:
        """Give the model as one for this task alone."""
        weights = {
            name: tensor[self.number, None] if name.endswith(SUFFIX) else tensor
            for name, tensor in weights.items()
        }
        bias = weights["head.bias"] + self.number * weights.pop("head.task", 0)
        return weights | {
            "head.weight": weights["head.weight"][self.outputs],
            "head.bias": bias[self.outputs],
        }

    def logits(self, engine: Engine, weights: Weights, examples: Examples) -> np.ndarray:
        return engine.predict(
            [weights], examples.apart() if self.variant.texts_apart else examples
        )[0]


def with_task_id(tokenizer: Any, number: int) -> Any:
    task_id = _ids(tokenizer)[number]
    return with_prefix(tokenizer, [task_id], "A task id", "--variant task-embedding")


def _ids(tokenizer: Any) -> list[int]:
    """List the tokens that serve as ids: the numerals, and then the vocabulary's last."""
    words = tokenizer.get_vocab()
    numerals = [words[str(number)] for number in range(1000) if str(number) in words]
    others = set(words.values()) - {*numerals, *tokenizer.all_special_ids}
    return numerals + sorted(others, reverse=True)
