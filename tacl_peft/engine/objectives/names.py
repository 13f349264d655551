"""Training with no head: a text has to lie nearer to its own label's name than to the others.

What a source teaches about its labels then stays in the adapter, where the target's names use it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Examples, Job
from tacl_peft.engine.protocols import Encoders, Resources

_SHARPNESS = 20  # a cosine, times this, is a logit


class NameMatching:
    """A row's label is the number of its name, and a step has its own `choices` of names."""

    def __init__(self, jobs: Sequence[Job], resources: Resources) -> None:
        self._jobs, self._device = jobs, resources.device
        self.parameters: list[Tensor] = []
        self.shared_parameters: list[Tensor] = []

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        most_rows = max(map(len, rows.values()))
        batches, spans, answers = {}, [], []
        for member, own in rows.items():
            job = self._jobs[member]
            assert job.names is not None
            texts, choices = job.examples.take(own), job.choices[step]
            batches[member] = Examples.join([texts, job.names.take(choices)])
            spans.append([len(own), len(own) + len(choices)])  # of the names, in that batch
            answers.append(len(own) + np.resize(choices.searchsorted(texts.labels), most_rows))
        ends, places = upload([np.array(spans), np.array(answers)], torch.long, self._device)
        vectors = F.normalize(encoders.features(batches, training=True), dim=2)
        logits = _SHARPNESS * vectors[:, :most_rows] @ vectors.mT  # [members, rows, whole batch]
        columns = torch.arange(logits.shape[2], device=self._device)
        is_name = (columns >= ends[:, :1]) & (columns < ends[:, 1:])
        shares = logits.masked_fill(~is_name[:, None], -torch.inf).log_softmax(2)
        return -shares.gather(2, places[..., None])[..., 0]

    def weights(self, member: int) -> dict[str, Tensor]:
        return {}
