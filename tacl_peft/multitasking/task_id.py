"""A token before the text that says which task it is of. It lives in the tokenizer's template."""

import copy
from typing import Any

from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerFast

from tacl_peft.errors import InputError


def with_task_id(tokenizer: Any, number: int) -> Any:
    """Make a tokenizer that adds the id. It is generic: `BertTokenizer` resets its template."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"A task id needs a fast tokenizer, which {type(tokenizer).__name__} is not. "
            "Try --variant task-embedding."
        )
    backend, task_id = copy.deepcopy(tokenizer.backend_tokenizer), _ids(tokenizer)[number]
    backend.no_padding()
    backend.no_truncation()
    word = tokenizer.unk_token or "a"
    single, pair = backend.encode(word), backend.encode(word, word)
    backend.post_processor = TemplateProcessing(
        single=_template(single, task_id),
        pair=_template(pair, task_id),
        special_tokens=[
            {"id": f"t{own}", "ids": [own], "tokens": [backend.id_to_token(own)]}
            for own in sorted({task_id, *single.ids, *pair.ids})
        ],
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        model_input_names=tokenizer.model_input_names,
        **tokenizer.special_tokens_map,
    )


def _ids(tokenizer: Any) -> list[int]:
    """List the tokens that serve as ids: the numerals, and then the vocabulary's last."""
    words = tokenizer.get_vocab()
    numerals = [words[str(number)] for number in range(1000) if str(number) in words]
    others = set(words.values()) - {*numerals, *tokenizer.all_special_ids}
    return numerals + sorted(others, reverse=True)


def _template(sample: Any, task_id: int) -> list[str]:
    """Work out the template that made `sample`, and put the id before its first text."""
    pieces: list[str] = []
    for token, segment, text in zip(sample.ids, sample.type_ids, sample.sequence_ids, strict=True):
        if text is None:
            pieces.append(f"t{token}:{segment}")
        elif (piece := f"${'AB'[text]}:{segment}") not in pieces:
            pieces += [piece] if text else [f"t{task_id}:{segment}", piece]
    return pieces
