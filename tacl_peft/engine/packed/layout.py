"""Where each token of a cohort's batches stands. Worked out on the host, once for a pass.

Linear layers see one list of tokens, cut into equal blocks that each belong to one member.
Attention sees lines as wide as the longest row, and short rows share a line. No block or line
mixes members, and filler repeats a member's own token, so one member's NaN reaches no other.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tacl_peft.engine.backend import Batches
from tacl_peft.engine.examples import positions_in_rows
from tacl_peft.engine.hardware import upload

_BLOCK_COST = 4  # fetching a block's adapter, counted in tokens of work


@dataclass(frozen=True)
class Layout:
    ids: Tensor  # [tokens]
    segments: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    slots: Tensor  # [tokens]: the place in the lines
    owners: Tensor  # [blocks]: the member
    members: Tensor  # [batches]
    line_tokens: Tensor  # [lines, longest]
    line_rows: Tensor  # [lines, longest]: equal within a row, and -1 for filler
    row_tokens: Tensor  # [batches * most rows, longest]
    row_lengths: Tensor  # [batches * most rows]

    @classmethod
    def of(cls, batches: Batches, device: torch.device) -> Self:
        counts = np.array([len(batch.ids) for batch in batches.values()])
        block = _block_size(counts)
        blocks = -(-counts // block)
        longest = max(int(batch.lengths.max()) for batch in batches.values())
        most_rows = max(map(len, batches.values()))

        parts, first_token, first_slot = [], 0, 0
        for batch, tokens in zip(batches.values(), blocks * block, strict=True):
            real = np.arange(len(batch.ids))
            filled = np.pad(real, (0, tokens - len(real)))
            positions = positions_in_rows(batch.lengths)
            row_slots, lines = _share_lines(batch.lengths, longest)
            slots = np.repeat(row_slots, batch.lengths) + positions
            line_tokens, line_rows = np.zeros(lines * longest, int), np.full(lines * longest, -1)
            line_tokens[slots] = real
            line_rows[slots] = np.repeat(np.arange(len(batch)), batch.lengths)
            rows = np.pad(np.arange(len(batch)), (0, most_rows - len(batch)))
            within = np.minimum(np.arange(longest), batch.lengths[rows, None] - 1)
            parts.append(
                {
                    "ids": batch.ids[filled],
                    "segments": batch.segments[filled],
                    "positions": positions[filled],
                    "slots": first_slot + slots[filled],
                    "line_tokens": first_token + line_tokens.reshape(lines, longest),
                    "line_rows": line_rows.reshape(lines, longest),
                    "row_tokens": first_token + batch.starts[rows, None] + within,
                    "row_lengths": batch.lengths[rows],
                }
            )
            first_token, first_slot = first_token + tokens, first_slot + lines * longest

        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        arrays["members"] = np.array(list(batches))
        arrays["owners"] = np.repeat(arrays["members"], blocks)
        tensors = upload(list(arrays.values()), torch.long, device)
        return cls(**dict(zip(arrays, tensors, strict=True)))

    @property
    def firsts(self) -> Tensor:
        """Each row's first token."""
        return self.row_tokens[:, 0]

    @property
    def rows(self) -> Tensor:
        """Each token's row within its batch."""
        return self.line_rows.flatten().index_select(0, self.slots)

    @property
    def row_is_real(self) -> Tensor:
        """Which of `row_tokens` are not filler."""
        places = torch.arange(self.row_tokens.shape[1], device=self.ids.device)
        return places < self.row_lengths[:, None]


def _block_size(counts: np.ndarray) -> int:
    """Choose the size that wastes least, and leaves each of a CPU's threads a whole block."""
    sizes = np.arange(min(counts.max(), -(-counts.sum() // torch.get_num_threads())), 0, -1)
    blocks = (-(-counts[:, None] // sizes)).sum(0)
    return int(sizes[np.argmin(blocks * (sizes + _BLOCK_COST))])


def _share_lines(lengths: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """Fit rows into lines, the longest first. Give each row's first slot, and the line count."""
    used: list[int] = []
    slots = np.zeros(len(lengths), int)
    for row in np.argsort(-lengths, kind="stable"):
        length = int(lengths[row])
        line = next((i for i, taken in enumerate(used) if taken + length <= width), len(used))
        if line == len(used):
            used.append(0)
        slots[row] = line * width + used[line]
        used[line] += length
    return slots, len(used)
