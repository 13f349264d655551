"""The cleaning that training gave each text, folded into an export's tokenizer."""

import copy
from typing import Any

from tokenizers import Regex, normalizers

from tacl_peft.data.reading.table import text_of
from tacl_peft.engine.prompts import generic

UNCLEAN = (" Good. ", "\tWhy\r\nnot?\rSay.\n", "\N{NO-BREAK SPACE}cafe\N{COMBINING ACUTE ACCENT}")
_SPACE = r"[\s\x1c-\x1f]+"  # as Python's `strip` has it


def with_cleaning(tokenizer: Any) -> Any:
    """Give a tokenizer that does what `text_of` does. One like BERT's needs no help."""
    raw, clean = (tokenizer(list(own))["input_ids"] for own in (UNCLEAN, map(text_of, UNCLEAN)))
    if raw == clean or not hasattr(tokenizer, "backend_tokenizer"):
        return tokenizer
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    steps = [
        normalizers.Replace(Regex(rf"\A{_SPACE}|{_SPACE}\z"), ""),
        normalizers.Replace(Regex(r"\r\n?"), "\n"),
        normalizers.NFC(),
    ]
    own = [] if backend.normalizer is None else [backend.normalizer]
    backend.normalizer = normalizers.Sequence(steps + own)
    return generic(backend, tokenizer)
