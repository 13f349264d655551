"""Encoding without training, in passes of rows that are alike in length."""

import numpy as np
import torch
from torch import Tensor

from tacl_peft.console import progress
from tacl_peft.engine.backend import NO_VECTORS, Encoders
from tacl_peft.engine.examples import Examples
from tacl_peft.engine.hardware import upload
from tacl_peft.engine.job import Weights


def longest_first(examples: Examples, tokens: int, rows: int | None = None) -> list[np.ndarray]:
    """Cut the rows into batches of about `tokens`, and of at most `rows`."""
    order, rows = np.argsort(-examples.lengths, kind="stable"), rows or len(examples)
    numbers = np.cumsum(examples.lengths[order]) // tokens
    batches = np.split(order, np.flatnonzero(np.diff(numbers)) + 1)
    return [batch[at : at + rows] for batch in batches for at in range(0, len(batch), rows)]


@torch.no_grad()
def encode(
    encoders: Encoders,
    examples: list[Examples],
    tokens: int,
    rows: int | None,
    vectors: Weights = NO_VECTORS,
) -> list[Tensor]:
    """Give each member's pooled vectors. They stay on the device, so nothing waits for it.

    A pass takes about `tokens` in all, and at most `rows` of each member.
    """
    plans = [longest_first(own, -(-tokens // len(examples)), rows) for own in examples]
    found: list[list[Tensor]] = [[] for _ in examples]
    for index in progress(range(max(map(len, plans))), "Encoding", "batch"):
        batches = {m: examples[m].take(p[index]) for m, p in enumerate(plans) if index < len(p)}
        by_row = {name: vector.expand(len(batches[0]), -1) for name, vector in vectors.items()}
        pooled = encoders.features(batches, training=False, vectors=by_row)
        for (member, batch), own in zip(batches.items(), pooled, strict=True):
            found[member].append(own[: len(batch)].clone())  # a view would keep all the states
    orders = [np.argsort(np.concatenate(plan)) for plan in plans]
    places = upload(orders, torch.long, found[0][0].device)
    return [torch.cat(parts).index_select(0, own) for parts, own in zip(found, places, strict=True)]
