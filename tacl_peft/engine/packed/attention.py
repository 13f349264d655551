"""Attention over packed tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.engine.packed.layout import Layout


class Attention:
    """Every token attends to its row, or with `firsts_only` each row's first token does.

    `window` is the greatest distance at which two tokens see each other.
    """

    def __init__(
        self, layout: Layout, heads: int, dtype: torch.dtype, firsts_only: bool, window: int | None
    ) -> None:
        self._layout, self._heads, self._firsts_only = layout, heads, firsts_only
        self._arranged = layout.to_rows if firsts_only else layout.to_lines
        positions = self._arranged(layout.positions)
        if firsts_only:
            allowed, distances = layout.row_is_real[:, None], positions[:, None]
        else:
            allowed = layout.line_rows[:, :, None] == layout.line_rows[:, None]
            distances = positions[:, :, None] - positions[:, None]
        if window is not None:
            allowed = allowed & (distances.abs() <= window)
        self._bias = torch.where(allowed, 0.0, -torch.inf).to(dtype)[:, None]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attend. All are [tokens, width]; with `firsts_only`, query and result have one a row."""
        key, value = self._by_head(key), self._by_head(value)
        if self._firsts_only:
            query = query.view(len(query), self._heads, 1, -1)
            return _attend(query, key, value, self._bias).reshape(len(query), -1)
        mixed = _attend(self._by_head(query), key, value, self._bias)
        return self._layout.from_lines(mixed.transpose(1, 2).flatten(2))

    def _by_head(self, x: Tensor) -> Tensor:
        """Map [tokens, width] to [lines or rows, heads, their tokens, width / heads]."""
        return self._arranged(x).unflatten(2, (self._heads, -1)).transpose(1, 2)


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    if query.device.type == "cpu":
        # Plain products train faster than SDPA on a CPU.
        scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
        return scores.softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value, attn_mask=bias)
