"""Prompts before every text. They go into the tokenizer's template, so exports add them too."""

import copy
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast
from transformers.utils import cached_file

from tacl_peft.errors import InputError

_E5 = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2)?")
_E5_PROMPT = "query: "  # what E5's authors recommend for classification
_PROMPT_NAMES = ("classification", "query")  # in a sentence-transformers folder, by preference


def published_prompt(model: str, revision: str | None = None) -> str:
    """Return the prompt that a model was trained with, or "" if it has none."""
    if _E5.fullmatch(Path(model).name):
        return _E5_PROMPT
    try:
        path = cached_file(model, "config_sentence_transformers.json", revision=revision)
    except OSError:  # most models have none
        return ""
    config = json.loads(Path(path).read_bytes()) if path else {}
    prompts = {name.lower(): text for name, text in (config.get("prompts") or {}).items()}
    names = (config.get("default_prompt_name") or "").lower(), *_PROMPT_NAMES
    return next((prompts[name] for name in names if name in prompts), "")


def with_prompt(tokenizer: Any, prompt: str) -> Any:
    """Return a tokenizer that prepends `prompt`, unless this one (an export's) already does."""
    ids = tokenizer(prompt.strip(), add_special_tokens=False)["input_ids"]
    if not ids or tokenizer("")["input_ids"][1:][: len(ids)] == ids:
        return tokenizer
    if len(ids) > tokenizer.model_max_length // 2:
        raise InputError(
            f"The prompt {prompt!r} takes {len(ids)} of a text's {tokenizer.model_max_length} "
            "tokens. Shorten it, or raise max_length."
        )
    return with_prefix(tokenizer, ids, "A prompt", "--set prompt=''")


def with_prefix(tokenizer: Any, ids: Sequence[int], purpose: str, instead: str) -> Any:
    """Return a tokenizer that prepends `ids`. `purpose` and `instead` word the error message."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"{purpose} needs a fast tokenizer, which {type(tokenizer).__name__} is not. "
            f"Try {instead}."
        )
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.no_padding()
    backend.no_truncation()
    word = tokenizer.unk_token or "a"
    single, pair = backend.encode(word), backend.encode(word, word)
    names = {token: backend.id_to_token(token) for token in sorted({*ids, *single.ids, *pair.ids})}
    # transformers.js takes a piece's name for its token. Only in JSON can that be one such as ":".
    processor = {
        "type": "TemplateProcessing",
        "single": _template(single, ids, names),
        "pair": _template(pair, ids, names),
        "special_tokens": {
            name: {"id": name, "ids": [token], "tokens": [name]} for token, name in names.items()
        },
    }
    edited = json.loads(backend.to_str()) | {"post_processor": processor}
    return generic(Tokenizer.from_str(json.dumps(edited)), tokenizer)


def generic(backend: Any, like: Any) -> Any:
    """Wrap an edited tokenizer in the generic class: BERT's, for one, drops edits on reload."""
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=like.model_max_length,
        model_input_names=like.model_input_names,
        **like.special_tokens_map,
    )


def _template(sample: Any, ids: Sequence[int], names: Mapping[int, str]) -> list[dict[str, Any]]:
    """Reconstruct the template that produced `sample`, with `ids` before its first text."""

    def special(token: int, segment: int) -> dict[str, Any]:
        return {"SpecialToken": {"id": names[token], "type_id": segment}}

    pieces: list[dict[str, Any]] = []
    for token, segment, text in zip(sample.ids, sample.type_ids, sample.sequence_ids, strict=True):
        if text is None:
            pieces.append(special(token, segment))
        elif (piece := {"Sequence": {"id": "AB"[text], "type_id": segment}}) not in pieces:
            pieces += [piece] if text else [*(special(added, segment) for added in ids), piece]
    return pieces
