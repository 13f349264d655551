"""Where each token of a cohort's batches stands. Worked out on the host, once for a pass.

Attention sees lines of one width, and short rows share a line. Linear layers see one list of
tokens, cut into equal blocks. On a CPU the blocks leave out the lines' filler. On a GPU the blocks
are the lines, which come in few shapes. No block or line mixes members, and filler repeats a
member's own token, so one member's NaN reaches no other.
"""

from bisect import bisect_left, insort
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tacl_peft.engine import hardware
from tacl_peft.engine.job import Examples, positions_in_rows
from tacl_peft.engine.protocols import Batches

_BLOCK_COST = 4  # fetching a block's adapter, counted in tokens of work
_LINE_TOKENS = 128  # a fixed shape's lines are a multiple of this


@dataclass(frozen=True)
class Layout:
    blocks: dict[int, int]  # how many each member has, in their order
    owners: Tensor  # [blocks]: the member
    first_blocks: Tensor  # [batches]
    ids: Tensor  # [tokens]
    segments: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    line_rows: Tensor  # [lines, width]: equal within a row, and -1 for filler
    row_tokens: Tensor  # [batches * most rows, longest]
    row_lengths: Tensor  # [batches * most rows]
    # The ways to the lines and back. There are none where the blocks are the lines.
    line_tokens: Tensor | None = None  # [lines, width]
    slots: Tensor | None = None  # [tokens]

    @classmethod
    def of(cls, batches: Batches, device: torch.device) -> Self:
        rows, has_fixed_shapes = Examples.join(list(batches.values())), hardware.is_gpu(device)
        sizes = np.array([len(batch) for batch in batches.values()])
        counts = np.array([len(batch.ids) for batch in batches.values()])
        positions = positions_in_rows(rows.lengths)

        width = _round_up(int(rows.lengths.max()), _LINE_TOKENS if has_fixed_shapes else 1)
        shared = [_share_lines(batch.lengths, width) for batch in batches.values()]
        lines = np.array([count for _, count in shared])
        row_slots = np.concatenate([own for own, _ in shared])
        row_slots += np.repeat(_starts(lines) * width, sizes)
        slots = np.repeat(row_slots, rows.lengths) + positions  # of the real tokens, in the lines

        if has_fixed_shapes:
            lines[-1] += _few_sizes(int(lines.sum())) - lines.sum()
            block, blocks, places = width, lines, slots
        else:
            block = _block_size(counts)
            blocks = -(-counts // block)
            places = np.repeat(_starts(blocks) * block, counts) + positions_in_rows(counts)
        standing = np.repeat(_starts(counts), blocks * block)  # the real token at each place
        standing[places] = np.arange(len(places))

        line_rows = np.full(lines.sum() * width, -1)
        line_rows[slots] = np.repeat(positions_in_rows(sizes), rows.lengths)
        numbers = np.arange(sizes.max())  # a short batch repeats its first row
        filled = (_starts(sizes)[:, None] + np.where(numbers < sizes[:, None], numbers, 0)).ravel()
        within = np.minimum(np.arange(rows.lengths.max()), rows.lengths[filled, None] - 1)
        arrays = {
            "owners": np.repeat(list(batches), blocks),
            "first_blocks": _starts(blocks),
            "ids": rows.ids[standing],
            "segments": rows.segments[standing],
            "positions": positions[standing],
            "line_rows": line_rows.reshape(-1, width),
            "row_tokens": places[rows.starts[filled], None] + within,
            "row_lengths": rows.lengths[filled],
        }
        if not has_fixed_shapes:
            line_tokens = np.repeat(_starts(blocks) * block, lines * width)
            line_tokens[slots] = places
            arrays |= {"line_tokens": line_tokens.reshape(-1, width), "slots": slots[standing]}
        tensors = hardware.upload(list(arrays.values()), torch.long, device)
        by_member = dict(zip(batches, blocks.tolist(), strict=True))
        return cls(by_member, **dict(zip(arrays, tensors, strict=True)))

    @property
    def has_fixed_shapes(self) -> bool:
        """Whether the blocks are the lines."""
        return self.slots is None

    def to_lines(self, x: Tensor) -> Tensor:
        """Map [tokens, ...] to [lines, width, ...]."""
        lines = x if self.line_tokens is None else x.index_select(0, self.line_tokens.flatten())
        return lines.unflatten(0, self.line_rows.shape)

    def from_lines(self, x: Tensor) -> Tensor:
        """Map [lines, width, ...] to [tokens, ...]."""
        flat = x.flatten(0, 1)
        return flat if self.slots is None else flat.index_select(0, self.slots)

    def to_rows(self, x: Tensor) -> Tensor:
        """Map [tokens, ...] to [batches * most rows, longest, ...]."""
        return x.index_select(0, self.row_tokens.flatten()).unflatten(0, self.row_tokens.shape)

    @property
    def cls_tokens(self) -> Tensor:
        """Each row's first token."""
        return self.row_tokens[:, 0]

    @property
    def rows(self) -> Tensor:
        """Each token's row within its batch."""
        return self.from_lines(self.line_rows).clamp(min=0)

    @property
    def row_mask(self) -> Tensor:
        """Which of `row_tokens` are not filler."""
        places = torch.arange(self.row_tokens.shape[1], device=self.ids.device)
        return places < self.row_lengths[:, None]


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _few_sizes(number: int) -> int:
    """Round up by at most an eighth, to one of eight sizes for each doubling."""
    return _round_up(number, 2 ** max(0, number.bit_length() - 4))


def _block_size(counts: np.ndarray) -> int:
    """Choose the size that wastes least, and leaves each of a CPU's threads a whole block."""
    sizes = np.arange(min(counts.max(), -(-counts.sum() // torch.get_num_threads())), 0, -1)
    blocks = (-(-counts[:, None] // sizes)).sum(0)
    return int(sizes[np.argmin(blocks * (sizes + _BLOCK_COST))])


def _share_lines(lengths: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """Put rows, the longest first, where they fit best. Give their first slots, and the lines."""
    gaps: list[tuple[int, int]] = []  # of each line, by size: the size, and the first slot
    slots = np.zeros(len(lengths), int)
    for row, length in sorted(enumerate(lengths.tolist()), key=lambda pair: -pair[1]):
        best = bisect_left(gaps, (length, 0))
        size, slot = gaps.pop(best) if best < len(gaps) else (width, len(gaps) * width)
        insort(gaps, (size - length, slot + length))
        slots[row] = slot
    return slots, len(gaps)
