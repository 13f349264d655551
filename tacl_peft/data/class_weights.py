"""How much each of the target's rows counts in the loss."""

from collections.abc import Mapping

import numpy as np

from tacl_peft.data.spellings import class_key
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError, suggest


def class_weights(setting: str | Mapping[str, float], task: Task, labels: np.ndarray) -> np.ndarray:
    """Weigh each of `labels`. The weights' mean is 1, which leaves the learning rate as it is."""
    if setting == "auto":  # macro-F1 counts each class alike, so the loss should too
        setting = "balanced" if task.metric == "macro_f1" and not task.kind.several else "none"
    if setting == "none":
        return np.ones(len(labels))
    if not task.kind.classes:
        raise InputError(
            f"{task.name} is a regression, so it has no class_weights. Leave them out."
        )
    if task.kind.several:
        raise InputError(
            f"{task.name} has several labels a row, so its thresholds do the work of "
            "class_weights. Leave them out; for rare labels, try --metric macro_f1."
        )
    if isinstance(setting, str):
        weights = 1 / np.bincount(labels).clip(min=1)
    else:
        weights = np.ones(len(task.kind.classes))
        numbers = {class_key(name): number for number, name in enumerate(task.kind.classes)}
        for name, weight in setting.items():
            if class_key(name) not in numbers:
                raise InputError(
                    f"class_weights names {name!r}, which is no label of {task.name}. "
                    + suggest(name, task.kind.classes)
                )
            weights[numbers[class_key(name)]] = weight
    return weights[labels] / weights[labels].mean()
