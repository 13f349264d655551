"""How many tokens some rows take, and where to cut them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_SHORTEST = 128  # cut that is chosen; texts so short train quickly anyway
_STEP, _WHOLE_SHARE = 32, 0.95
_MOST_SAMPLED = 20_000
_AT_ONCE = 2048


@dataclass(frozen=True)
class Lengths:
    tokens: np.ndarray  # of each row, or of an even sample of many
    rows: int

    def needed(self) -> int:
        """Give a length that leaves nearly all the rows whole."""
        most = int(np.quantile(self.tokens, _WHOLE_SHARE, method="higher"))
        return max(_SHORTEST, _STEP * -(-most // _STEP))

    def over(self, length: int) -> int:
        return round(float(np.mean(self.tokens > length)) * self.rows)


def as_inputs(rows: Sequence[Sequence[str]]) -> list[str | tuple[str, ...]]:
    """Give rows as a tokenizer takes a batch. As in a pipeline, an empty second half is no pair."""
    return [tuple(row) if any(row[1:]) else row[0] for row in rows]


def measure_lengths(tokenizer: Any, rows: Sequence[Sequence[str]]) -> Lengths:
    sample = as_inputs(rows[:: -(-len(rows) // _MOST_SAMPLED)])
    chunks = (sample[start : start + _AT_ONCE] for start in range(0, len(sample), _AT_ONCE))
    tokens = [len(ids) for own in chunks for ids in tokenizer(own, verbose=False)["input_ids"]]
    return Lengths(np.array(tokens), len(rows))


def may_be_cut(row: Sequence[str], max_length: int) -> bool:
    """Rule out short rows cheaply. A token takes a byte or more, and a prompt at most half."""
    return 2 * (len("".join(row).encode()) + 4) > max_length


def count_cut(rows: Sequence[Sequence[str]], tokenizer: Any) -> int:
    long = [row for row in rows if may_be_cut(row, tokenizer.model_max_length)]
    return measure_lengths(tokenizer, long).over(tokenizer.model_max_length) if long else 0
