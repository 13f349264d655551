"""How well a tokenizer suits some texts: their lengths, and their language."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tacl_peft.console import log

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


MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SAMPLE_TEXTS, _SAMPLE_WORDS = 1000, 200
_MOST_UNKNOWN, _MOST_SPLIT = 0.05, 0.35
_LARGEST_MONOLINGUAL = 100_000  # a larger vocabulary splits many words of any language


@dataclass(frozen=True)
class Fit:
    unknown: float  # the share of tokens
    split: float  # the share of words that take several tokens


def measure_fit(tokenizer: Any, rows: Sequence[Sequence[str]]) -> Fit:
    texts = [row[0] for row in rows[:: max(1, len(rows) // _SAMPLE_TEXTS)]]
    words = [word.strip(".,;:!?\"'()") for text in texts for word in text.split()[:_SAMPLE_WORDS]]
    # Ids and numbers split in any language. The space tells a byte-level tokenizer of a new word.
    spelt = [w for w in words if w.isalpha() or (w[:1].isalpha() and not w.isascii())]
    if len(spelt) < len(texts):  # as where emoji are all there is
        spelt += [w for w in words if not (w.isascii() or w[:1].isalpha())]
    words = [f" {word[:100]}" for word in spelt]
    if not words:
        return Fit(0, 0)
    coded = tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"]
    unknown = sum(ids.count(tokenizer.unk_token_id) for ids in coded)
    return Fit(unknown / (sum(map(len, coded)) or 1), sum(len(i) > 1 for i in coded) / len(coded))


def misfit(tokenizer: Any, rows: Sequence[Sequence[str]]) -> str | None:
    """Give the sign, if any, that the texts are in a language that the model never read."""
    fit = measure_fit(tokenizer, rows)
    if fit.unknown > _MOST_UNKNOWN:
        return f"{fit.unknown:.0%} of their tokens are unknown to it"
    if fit.split > _MOST_SPLIT and len(tokenizer) <= _LARGEST_MONOLINGUAL:
        return f"it cuts {fit.split:.0%} of their words into pieces"
    return None


def check_language(tokenizer: Any, rows: Sequence[Sequence[str]], model: str) -> bool:
    """Say whether the tokenizer suits the texts, and warn if it does not."""
    if sign := misfit(tokenizer, rows):
        log.warning(
            f"The tokenizer of {model} fits these texts badly: {sign}. "
            f"If they are not in English, try a multilingual model: -m {MULTILINGUAL}"
        )
    return not sign
