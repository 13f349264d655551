"""Checks of how well a tokenizer suits the texts: their lengths in tokens, and their language."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tacl_peft.console import log

TOKENIZER_BATCH = 2048

_MIN_LENGTH = 128  # never truncate below this: such short texts train quickly anyway
_LENGTH_MULTIPLE, _LENGTH_QUANTILE = 32, 0.95
_MAX_MEASURED_ROWS = 20_000

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SAMPLE_TEXTS, _SAMPLE_WORDS = 1000, 200
_MAX_UNKNOWN_TOKENS, _MAX_SPLIT_WORDS = 0.05, 0.35  # fractions
_LARGEST_MONOLINGUAL = 100_000  # a larger vocabulary splits many words of any language


@dataclass(frozen=True)
class Lengths:
    tokens: np.ndarray  # each row's token count; an evenly spaced sample if there are many rows
    rows: int

    def needed(self) -> int:
        """Choose a `max_length` that leaves nearly all rows untruncated."""
        length = int(np.quantile(self.tokens, _LENGTH_QUANTILE, method="higher"))
        return max(_MIN_LENGTH, _LENGTH_MULTIPLE * -(-length // _LENGTH_MULTIPLE))

    def over(self, length: int) -> int:
        """Estimate how many rows are longer than `length`."""
        return round(float(np.mean(self.tokens > length)) * self.rows)


def as_inputs(rows: Sequence[Sequence[str]]) -> list[str | tuple[str, ...]]:
    """Convert rows to a tokenizer's batch. As in a pipeline, an empty second text is dropped."""
    return [tuple(row) if any(row[1:]) else row[0] for row in rows]


def measure_lengths(tokenizer: Any, rows: Sequence[Sequence[str]]) -> Lengths:
    sample = as_inputs(rows[:: -(-len(rows) // _MAX_MEASURED_ROWS)])
    batches = (sample[at : at + TOKENIZER_BATCH] for at in range(0, len(sample), TOKENIZER_BATCH))
    tokens = [len(ids) for batch in batches for ids in tokenizer(batch, verbose=False)["input_ids"]]
    return Lengths(np.array(tokens), len(rows))


def may_be_cut(row: Sequence[str], max_length: int) -> bool:
    """Cheaply rule out truncation: a token is a byte or more, a prompt at most half the limit."""
    return 2 * (len("".join(row).encode()) + 4) > max_length


def count_cut(rows: Sequence[Sequence[str]], tokenizer: Any) -> int:
    long = [row for row in rows if may_be_cut(row, tokenizer.model_max_length)]
    return measure_lengths(tokenizer, long).over(tokenizer.model_max_length) if long else 0


def _sample_words(rows: Sequence[Sequence[str]]) -> list[str]:
    texts = [row[0] for row in rows[:: max(1, len(rows) // _SAMPLE_TEXTS)]]
    words = [word.strip(".,;:!?\"'()") for text in texts for word in text.split()[:_SAMPLE_WORDS]]
    # Skip ids and numbers, which split into pieces in any language.
    kept = [w for w in words if w.isalpha() or (w[:1].isalpha() and not w.isascii())]
    if len(kept) < len(texts):  # hardly any words, as in texts of emoji alone
        kept += [w for w in words if not (w.isascii() or w[:1].isalpha())]
    return [f" {word[:100]}" for word in kept]  # byte-level tokenizers start a word at a space


def misfit(tokenizer: Any, rows: Sequence[Sequence[str]]) -> str | None:
    """Describe the evidence, if any, that the model was not pretrained on the texts' language."""
    if not (words := _sample_words(rows)):
        return None
    encoded = tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"]
    tokens = sum(map(len, encoded))
    unknown = sum(ids.count(tokenizer.unk_token_id) for ids in encoded) / (tokens or 1)
    if unknown > _MAX_UNKNOWN_TOKENS:
        return f"{unknown:.0%} of their tokens are unknown to it"
    split = sum(len(ids) > 1 for ids in encoded) / len(words)
    if split > _MAX_SPLIT_WORDS and len(tokenizer) <= _LARGEST_MONOLINGUAL:
        return f"it cuts {split:.0%} of their words into pieces"
    return None


def check_language(tokenizer: Any, rows: Sequence[Sequence[str]], model: str) -> bool:
    """Say whether the tokenizer suits the texts, and warn if it does not."""
    if evidence := misfit(tokenizer, rows):
        log.warning(
            f"The tokenizer of {model} fits these texts badly: {evidence}. "
            f"If they are not in English, try a multilingual model: -m {_MULTILINGUAL}"
        )
    return not evidence
