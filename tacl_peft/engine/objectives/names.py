"""Contrastive training without a head: a text must embed closest to the name of its label.

All that a source task teaches then stays in the adapter, where the target's label names use it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Examples, Job
from tacl_peft.engine.protocols import Encoders, Objective, Resources

_LOGIT_SCALE = 20  # the inverse temperature on cosine similarities


class NameMatching(Objective):
    """A row's label indexes `job.names`. Each step ranks the names in `job.choices[step]`."""

    def __init__(self, jobs: Sequence[Job], resources: Resources) -> None:
        self._jobs, self._device = jobs, resources.device

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        max_rows = max(map(len, rows.values()))
        batches, spans, answers = {}, [], []
        for member, row_ids in rows.items():
            job = self._jobs[member]
            assert job.names is not None
            texts, choices = job.examples.take(row_ids), job.choices[step]
            batches[member] = Examples.join([texts, job.names.take(choices)])
            spans.append([len(texts), len(texts) + len(choices)])  # where the batch has its names
            answers.append(len(texts) + np.resize(choices.searchsorted(texts.labels), max_rows))
        bounds, targets = upload([np.array(spans), np.array(answers)], torch.long, self._device)
        vectors = F.normalize(encoders.features(batches, training=True), dim=2)
        logits = _LOGIT_SCALE * vectors[:, :max_rows] @ vectors.mT  # [members, rows, whole batch]
        columns = torch.arange(logits.shape[2], device=self._device)
        is_name = (columns >= bounds[:, :1]) & (columns < bounds[:, 1:])
        log_probs = logits.masked_fill(~is_name[:, None], -torch.inf).log_softmax(2)
        return -log_probs.gather(2, targets[..., None])[..., 0]
