"""Training on labels. A job has one classifier, and each task uses a slice of its outputs."""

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
from tacl_peft.engine.protocols import Encoders, Objective, Resources

_FROZEN = ("head.centre", "head.scale")


class Targets:
    """A job's labels in the form that `Kind.losses` takes, with regression targets standardised."""

    def __init__(self, job: Job) -> None:
        (labels,) = pad_columns([job.examples.labels.astype(float)])
        self.values = np.zeros((len(labels), job.outputs if job.has_several_labels else 1))
        self.first, self.count = np.zeros((2, len(labels)))  # each row's slice of the outputs
        self._means, self._stds = torch.zeros(job.outputs), torch.ones(job.outputs)
        for head, (rows, outputs) in zip(job.heads, job.spans(), strict=True):
            self.first[rows], self.count[rows] = outputs.start, len(outputs)
            if head.kind.several:
                self.values[rows, outputs.start : outputs.stop] = labels[rows, : len(outputs)]
            else:
                self._means[outputs], self._stds[outputs] = head.kind.unit(labels[rows, 0])
                self.values[rows, 0] = head.kind.targets(labels[rows, 0])

    def in_label_units(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Rescale a head to predict in the labels' original units, and drop its padding."""
        count = len(self._means)
        return weights | {
            "head.weight": weights["head.weight"][:count] * self._stds[:, None],
            "head.bias": weights["head.bias"][:count] * self._stds + self._means,
        }

    def in_standard_units(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Rescale a head to predict standardised targets."""
        return weights | {
            "head.weight": weights["head.weight"] / self._stds[:, None],
            "head.bias": (weights["head.bias"] - self._means) / self._stds,
        }


class Supervised(Objective):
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
        # One `Kind` per type is enough, since a loss does not depend on the label names.
        self._kinds = {type(head.kind): head.kind for job in jobs for head in job.heads}
        kind_ids = {kind: index for index, kind in enumerate(self._kinds)}
        self._row_kinds = [
            np.array([kind_ids[type(head.kind)] for head in job.heads])[job.tasks] for job in jobs
        ]
        self._stacks = {
            name: pad_sequence([head[name] for head in heads], batch_first=True)
            .to(device)
            .requires_grad_(name not in _FROZEN)
            for name in sorted(heads[0])  # a saved optimizer state relies on this order
        }
        self._outputs = torch.arange(max(job.outputs for job in jobs), device=device)
        width = len(self._outputs) if any(job.has_several_labels for job in jobs) else 1
        self._values = pad_columns([targets.values for targets in self._targets], width)
        self._vectors = {
            name: tensor.to(device, copy=True).requires_grad_()
            for name, tensor in task_vectors.vectors_of(jobs[0].start).items()
        }
        trainable = [stack for stack in self._stacks.values() if stack.requires_grad]
        self.parameters = [*trainable, *self._vectors.values()]
        self.shared_parameters = trainable if jobs[0].shared_head else []

    def losses(self, encoders: Encoders, rows: Mapping[int, np.ndarray], step: int) -> Tensor:
        max_rows = max(map(len, rows.values()))
        row_info, values = np.zeros((4, len(rows), max_rows)), []
        for index, (member, row_ids) in enumerate(rows.items()):
            job, labels = self._jobs[member], self._targets[member]
            padded = np.resize(row_ids, max_rows)
            columns = labels.first, labels.count, job.tasks, self._row_kinds[member]
            row_info[:, index] = [column[padded] for column in columns]
            values.append(self._values[member][padded])
        arrays = [np.array(list(rows)), np.array(values), *row_info[..., None]]
        device = self._outputs.device
        members, targets, first, count, tasks, kinds = upload(arrays, torch.float32, device)

        batches = {member: self._jobs[member].model_inputs(ids) for member, ids in rows.items()}
        vectors = {k: t.index_select(0, tasks.flatten().long()) for k, t in self._vectors.items()}
        pooled = encoders.features(batches, training=True, vectors=vectors)
        heads = {name: t.index_select(0, members.long()) for name, t in self._stacks.items()}
        out = logits(self._anatomy, heads, pooled, self._dropout)
        if "head.task" in heads:
            out = out + tasks * heads["head.task"][:, None]
        else:
            is_other_task = (self._outputs < first) | (self._outputs >= first + count)
            out = out.masked_fill(is_other_task, -torch.inf)
        losses = torch.zeros_like(first)
        for index, kind in enumerate(self._kinds.values()):
            is_kind = kinds == index
            losses = torch.where(is_kind, kind.losses(out, targets * is_kind, first), losses)
        return losses[..., 0]

    def weights(self, member: int) -> dict[str, Tensor]:
        head = {name: t.detach()[member].to("cpu", copy=True) for name, t in self._stacks.items()}
        for name, vectors in self._vectors.items():
            head[name + task_vectors.SUFFIX] = vectors.detach().to("cpu", copy=True)
        return self._targets[member].in_label_units(head)


def start_supervised(jobs: Sequence[Job], resources: Resources) -> Supervised:
    """Build the objective with new heads, or with the previous epoch's when resuming."""
    if jobs[0].first_step:
        heads = [Targets(jobs[0]).in_standard_units(head_of(jobs[0].start))]
    elif resources.recipe.head == "random":
        heads = [random_head(resources.base, job) for job in jobs]
    else:
        heads = _fitted_heads(jobs, resources)
    dropout = resources.base.head.dropout if resources.recipe.lora is None else 0.0
    return Supervised(jobs, resources.base.head, heads, resources.device, dropout)


def _fitted_heads(jobs: Sequence[Job], resources: Resources) -> list[dict[str, Tensor]]:
    """Encode the first rows of each task, and any label names, and fit the heads to them."""
    fit = resources.recipe.fit
    fit_rows = [np.concatenate([rows[: fit.rows] for rows, _ in job.spans()]) for job in jobs]
    inputs = [
        Examples.join([job.model_inputs(rows), job.names]) if job.names else job.model_inputs(rows)
        for job, rows in zip(jobs, fit_rows, strict=True)
    ]
    samples = map(_sample, jobs, fit_rows, resources.features(inputs), repeat(fit.rows))
    return fitted_heads(resources.base.head, fit, list(samples))


def heads_for(
    anatomy: HeadAnatomy, fit: HeadFit, jobs: Sequence[Job], pooled: Sequence[Tensor]
) -> list[dict[str, Tensor]]:
    """Fit each job's head to all its rows, given their vectors and then those of its names."""
    samples = [
        _sample(job, np.arange(len(job.examples)), vectors, len(job.examples))
        for job, vectors in zip(jobs, pooled, strict=True)
    ]
    heads = fitted_heads(anatomy, fit, samples)
    return [Targets(job).in_label_units(head) for job, head in zip(jobs, heads, strict=True)]


def _sample(job: Job, rows: np.ndarray, pooled: Tensor, max_rows: int) -> Sample:
    """Collect the data to fit on. `pooled` has the features of `rows`, then of any label names."""
    heads = [replace(head, rows=min(head.rows, max_rows)) for head in job.heads]
    sample = Sample(pooled, Targets(job).values[rows], job.weights_of(rows), heads, job.shared_head)
    if not job.names:
        return sample
    texts, names = pooled[: len(rows)], pooled[len(rows) :]
    return replace(sample, pooled=texts, names=names, name_weight=job.name_weight)
