"""Where each token of a cohort's batches goes in the packed tensors. Computed once per pass.

Attention works on *lines*: sequences of equal width, each packed with one or more rows. Linear
layers work on one flat list of tokens, cut into equal *blocks* that each use one member's adapter.
On a CPU the blocks omit the lines' padding. On a GPU the blocks are the lines, rounded up to a few
fixed shapes. No block or line mixes members, and padding repeats a token of the same member, so
one member's NaN reaches no other.

Here member 0 has rows of 5, 3 and 2 tokens, and member 1 of 4 and 3. A dot is padding.

    lines    member 0   | a a a a a |
                        | b b b c c |      a mask keeps b and c apart
             member 1   | d d d d . |
                        | e e e . . |

    blocks   | a a a a | a b b b | c c . . | d d d d | e e e . |
    owners        0         0         0         1         1

    out = tokens @ frozen weight              one product, for all members
        + block @ A[owner] @ B[owner]         two batched products, over the blocks

A GPU's block is a line and not a whole member, so that short texts are not padded to the size of
another member's long ones.
"""

from bisect import bisect_left, insort
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tacl_peft.engine import hardware
from tacl_peft.engine.job import Examples, offsets, positions_in_rows
from tacl_peft.engine.protocols import Batches

_BLOCK_COST = 10  # the cost of fetching a block's adapter, in tokens of work
_LINE_TOKENS = 128  # with fixed shapes, the width of a line is a multiple of this


@dataclass(frozen=True)
class Layout:
    blocks: dict[int, int]  # each member's number of blocks, in order
    lines: list[int]  # and of lines
    owners: Tensor  # [blocks]: each block's member
    first_blocks: Tensor  # [batches]: each member's first block
    ids: Tensor  # [tokens]
    segments: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    line_rows: Tensor  # [lines, width]: each slot's row within its batch, or -1 for padding
    line_batches: Tensor  # [lines]: each line's batch
    row_tokens: Tensor  # [batches * max rows, longest]: each row's token indices
    row_lengths: Tensor  # [batches * max rows]
    # Gather indices from tokens to lines, and back. None if the blocks are the lines.
    line_tokens: Tensor | None = None  # [lines, width]
    slots: Tensor | None = None  # [tokens]

    @classmethod
    def of(cls, batches: Batches, device: torch.device) -> Self:
        rows, has_fixed_shapes = Examples.join(list(batches.values())), hardware.is_gpu(device)
        sizes = np.array([len(batch) for batch in batches.values()])  # rows per member
        counts = np.array([len(batch.ids) for batch in batches.values()])  # tokens per member
        positions = positions_in_rows(rows.lengths)

        width = _round_up(int(rows.lengths.max()), _LINE_TOKENS if has_fixed_shapes else 1)
        packed = [_pack_lines(batch.lengths, width) for batch in batches.values()]
        lines = np.array([count for _, count in packed])
        row_slots = np.concatenate([starts for starts, _ in packed])
        row_slots += np.repeat(offsets(lines) * width, sizes)
        slots = np.repeat(row_slots, rows.lengths) + positions  # of each real token, in the lines

        if has_fixed_shapes:
            lines[-1] += _bucket(int(lines.sum())) - lines.sum()
            block, blocks, places = width, lines, slots  # `places` index the flat list of tokens
        else:
            block = _block_size(counts)
            blocks = -(-counts // block)
            places = np.repeat(offsets(blocks) * block, counts) + positions_in_rows(counts)
        sources = np.repeat(offsets(counts), blocks * block)  # the real token that each place holds
        sources[places] = np.arange(len(places))

        line_rows = np.full(lines.sum() * width, -1)
        line_rows[slots] = np.repeat(positions_in_rows(sizes), rows.lengths)
        row_ids = np.arange(sizes.max())  # a short batch repeats its first row
        padded = (offsets(sizes)[:, None] + np.where(row_ids < sizes[:, None], row_ids, 0)).ravel()
        columns = np.minimum(np.arange(rows.lengths.max()), rows.lengths[padded, None] - 1)
        arrays = {
            "owners": np.repeat(list(batches), blocks),
            "first_blocks": offsets(blocks),
            "ids": rows.ids[sources],
            "segments": rows.segments[sources],
            "positions": positions[sources],
            "line_rows": line_rows.reshape(-1, width),
            "line_batches": np.repeat(np.arange(len(lines)), lines),
            "row_tokens": places[rows.starts[padded], None] + columns,
            "row_lengths": rows.lengths[padded],
        }
        if not has_fixed_shapes:
            line_tokens = np.repeat(offsets(blocks) * block, lines * width)
            line_tokens[slots] = places
            arrays |= {"line_tokens": line_tokens.reshape(-1, width), "slots": slots[sources]}
        tensors = hardware.upload(list(arrays.values()), torch.long, device)
        by_member = dict(zip(batches, blocks.tolist(), strict=True))
        return cls(by_member, lines.tolist(), **dict(zip(arrays, tensors, strict=True)))

    @property
    def has_fixed_shapes(self) -> bool:
        """Whether this is the GPU layout, in which the blocks are the lines."""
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
        """Map [tokens, ...] to [batches * max rows, longest, ...]."""
        return x.index_select(0, self.row_tokens.flatten()).unflatten(0, self.row_tokens.shape)

    @property
    def cls_tokens(self) -> Tensor:
        """The index of each row's first token."""
        return self.row_tokens[:, 0]

    @property
    def rows(self) -> Tensor:
        """Each token's row within its batch."""
        return self.from_lines(self.line_rows).clamp(min=0)

    @property
    def row_mask(self) -> Tensor:
        """Which of `row_tokens` are real, and not padding."""
        places = torch.arange(self.row_tokens.shape[1], device=self.ids.device)
        return places < self.row_lengths[:, None]


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _bucket(number: int) -> int:
    """Round up by at most an eighth, to one of eight sizes for each doubling."""
    return _round_up(number, 2 ** max(0, number.bit_length() - 4))


def _block_size(counts: np.ndarray) -> int:
    """Choose the block size with the least overhead that still gives each thread a block."""
    sizes = np.arange(min(counts.max(), -(-counts.sum() // torch.get_num_threads())), 0, -1)
    blocks = (-(-counts[:, None] // sizes)).sum(0)
    return int(sizes[np.argmin(blocks * (sizes + _BLOCK_COST))])


def _pack_lines(lengths: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """Pack rows by best-fit decreasing. Return each row's first slot, and the number of lines."""
    gaps: list[tuple[int, int]] = []  # each line's free space as (size, first slot), sorted
    slots = np.zeros(len(lengths), int)
    for row, length in sorted(enumerate(lengths.tolist()), key=lambda pair: -pair[1]):
        best = bisect_left(gaps, (length, 0))
        size, slot = gaps.pop(best) if best < len(gaps) else (width, len(gaps) * width)
        insort(gaps, (size - length, slot + length))
        slots[row] = slot
    return slots, len(gaps)
