"""Training on labels. A job's heads are one classifier, in which each has outputs of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tacl_peft.engine import task_vectors
from tacl_peft.engine.hardware import upload
from tacl_peft.engine.head_fitting import Sample, fitted_heads, random_head
from tacl_peft.engine.heads import HeadAnatomy, head_of, logits
from tacl_peft.engine.job import Examples, HeadFit, Job, Weights, pad_columns
from tacl_peft.engine.protocols import Encoders, Resources

_FROZEN = ("head.centre", "head.scale")


class Targets:
    """A job's labels as it trains on them, and as `Kind.losses` takes them."""

    def __init__(self, job: Job) -> None:
        (labels,) = pad_columns([job.examples.labels.astype(float)])
        self.values = np.zeros((len(labels), job.outputs if job.has_several_labels else 1))
        self.first, self.count = np.zeros((2, len(labels)))  # of the outputs of a row's head
        self._means, self._spreads = torch.zeros(job.outputs), torch.ones(job.outputs)
        for head, (rows, outputs) in zip(job.heads, job.spans(), strict=True):
            self.first[rows], self.count[rows] = outputs.start, len(outputs)
            if head.kind.several:
                self.values[rows, outputs.start : outputs.stop] = labels[rows, : len(outputs)]
            else:
                self._means[outputs], self._spreads[outputs] = head.kind.unit(labels[rows, 0])
                self.values[rows, 0] = head.kind.targets(labels[rows, 0])

    def in_own_units(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        count = len(self._means)
        return weights | {
            "head.weight": weights["head.weight"][:count] * self._spreads[:, None],
            "head.bias": weights["head.bias"][:count] * self._spreads + self._means,
        }

    def in_standard_units(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return weights | {
            "head.weight": weights["head.weight"] / self._spreads[:, None],
            "head.bias": (weights["head.bias"] - self._means) / self._spreads,
        }


class Supervised:
    """A cohort's heads, stacked, with each classifier padded to the widest."""

    def __init__(
        self,
        jobs: Sequence[Job],
        anatomy: HeadAnatomy,
        heads: Sequence[Weights],
        device: torch.device,
        dropout: float = 0.0,
    ) -> None:
        self._jobs, self._targets = jobs, [Targets(job) for job in jobs]
        self._anatomy, self._dropout = anatomy, dropout
        # One of each class of kind, since a loss does not depend on the names of the labels.
        self._kinds = {type(head.kind): head.kind for job in jobs for head in job.heads}
        by_head = [[list(self._kinds).index(type(own.kind)) for own in job.heads] for job in jobs]
        self._row_kinds = [np.array(own)[job.tasks] for own, job in zip(by_head, jobs, strict=True)]
        self._stacks = {
            name: pad_sequence([own[name] for own in heads], batch_first=True)
            .to(device)
            .requires_grad_(name not in _FROZEN)
            for name in sorted(heads[0])  # an optimizer's saved state goes by their order
        }
        self._outputs = torch.arange(max(job.outputs for job in jobs), device=device)
        width = len(self._outputs) if any(job.has_several_labels for job in jobs) else 1
        self._values = pad_columns([own.values for own in self._targets], width)
        self._vectors = {
            name: tensor.to(device, copy=True).requires_grad_()
            for name, tensor in task_vectors.vectors_of(jobs[0].start).items()
        }
        in_heads = [stack for stack in self._stacks.values() if stack.requires_grad]
        self.parameters = [*in_heads, *self._vectors.values()]
        self.shared_parameters = in_heads if jobs[0].shared_head else []  # among the tasks

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        facts, values = np.zeros((4, len(rows), max(map(len, rows.values())))), []
        for line, (member, own) in enumerate(rows.items()):
            job, known = self._jobs[member], self._targets[member]
            filled = np.resize(own, facts.shape[2])
            columns = known.first, known.count, job.tasks, self._row_kinds[member]
            facts[:, line] = [column[filled] for column in columns]
            values.append(self._values[member][filled])
        members, targets, first, count, tasks, kinds = upload(
            [np.array(list(rows)), np.array(values), *facts[..., None]],
            torch.float32,
            self._outputs.device,
        )
        batches = {member: self._jobs[member].model_inputs(own) for member, own in rows.items()}
        vectors = {
            name: t.index_select(0, tasks.flatten().long()) for name, t in self._vectors.items()
        }
        pooled = encoders.features(batches, training=True, vectors=vectors)
        heads = {name: t.index_select(0, members.long()) for name, t in self._stacks.items()}
        out = logits(self._anatomy, heads, pooled, self._dropout)
        if "head.task" in heads:
            among = out + tasks * heads["head.task"][:, None]
        else:
            of_others = (self._outputs < first) | (self._outputs >= first + count)
            among = out.masked_fill(of_others, -torch.inf)
        losses = torch.zeros_like(first)
        for number, kind in enumerate(self._kinds.values()):
            is_own = kinds == number
            losses = torch.where(is_own, kind.losses(among, targets * is_own, first), losses)
        return losses[..., 0]

    def weights(self, member: int) -> dict[str, Tensor]:
        own = {name: t.detach()[member].to("cpu", copy=True) for name, t in self._stacks.items()}
        for name, vectors in self._vectors.items():
            own[name + task_vectors.SUFFIX] = vectors.detach().to("cpu", copy=True)
        return self._targets[member].in_own_units(own)


def start_supervised(jobs: Sequence[Job], resources: Resources) -> Supervised:
    """Give each job its heads: new ones, or in a later epoch those of the last."""
    if jobs[0].first_step:
        heads = [Targets(jobs[0]).in_standard_units(head_of(jobs[0].start))]
    elif resources.recipe.head == "random":
        heads = [random_head(resources.base, job) for job in jobs]
    else:
        heads = _fitted_heads(jobs, resources)
    dropout = resources.base.head.dropout if resources.recipe.lora is None else 0.0
    return Supervised(jobs, resources.base.head, heads, resources.device, dropout)


def _fitted_heads(jobs: Sequence[Job], resources: Resources) -> list[dict[str, Tensor]]:
    fit = resources.recipe.fit
    firsts = [np.concatenate([own[: fit.rows] for own, _ in job.spans()]) for job in jobs]
    inputs = [
        Examples.join([job.model_inputs(own), job.names]) if job.names else job.model_inputs(own)
        for job, own in zip(jobs, firsts, strict=True)
    ]
    samples = map(_sample, jobs, firsts, resources.features(inputs), repeat(fit.rows))
    return fitted_heads(resources.base.head, fit, list(samples))


def heads_for(
    anatomy: HeadAnatomy, fit: HeadFit, jobs: Sequence[Job], pooled: Sequence[Tensor]
) -> list[dict[str, Tensor]]:
    """Fit each job's head to all its rows, given their vectors and then those of its names."""
    samples = [
        _sample(job, np.arange(len(job.examples)), own, len(job.examples))
        for job, own in zip(jobs, pooled, strict=True)
    ]
    heads = fitted_heads(anatomy, fit, samples)
    return [Targets(job).in_own_units(head) for job, head in zip(jobs, heads, strict=True)]


def _sample(job: Job, rows: np.ndarray, pooled: Tensor, most_rows: int) -> Sample:
    """Describe a job's first rows. Their vectors are followed by those of its names, if any."""
    heads = [replace(head, rows=min(head.rows, most_rows)) for head in job.heads]
    sample = Sample(pooled, Targets(job).values[rows], job.weights_of(rows), heads, job.shared_head)
    if not job.names:
        return sample
    own, names = pooled[: len(rows)], pooled[len(rows) :]
    return replace(sample, pooled=own, names=names, name_weight=job.name_weight)
