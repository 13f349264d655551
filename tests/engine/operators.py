"""Watching the operators of a training step."""

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tacl_peft.engine import head_fitting
from tacl_peft.engine.cohort import Cohort
from tacl_peft.engine.objectives.supervised import Supervised


class Watch(TorchDispatchMode):
    """Counts operators, and fails when one's tensors are on different devices."""

    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += 1
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        # A number on the CPU is passed by value, to any device.
        devices = {t.device for t in tensors if t.ndim or t.device.type != "cpu"}
        assert len(devices) <= 1, f"{operator} mixes {devices}"
        return operator(*args, **kwargs or {})


def cohort_of(engine, jobs):
    anatomy = engine.base.head
    samples = [
        head_fitting.Sample(
            torch.randn(len(job.examples), anatomy.width),
            job.examples.labels[:, None],
            np.ones(len(job.examples)),
            job.heads,
        )
        for job in jobs
    ]
    heads = head_fitting.fitted_heads(anatomy, engine.recipe.fit, samples)
    encoders = engine.backend.load(
        [engine.backend.root(job.seed) for job in jobs], engine.recipe.pooling
    )
    return Cohort(jobs, encoders, Supervised(jobs, anatomy, heads, engine.device), engine.recipe)
