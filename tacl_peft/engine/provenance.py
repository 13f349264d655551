"""Which version of a base this is, beyond its weights."""

import hashlib
import json
from pathlib import Path
from typing import Any

from transformers.utils import cached_file, extract_commit_hash

_INCIDENTAL = ("transformers_version", "_name_or_path")  # they change whenever a model is saved
_AWKWARD = " Why's the CAFÉ\tclosed? 日本語 🙂 3.14  ﬁne"


def revision_of(name: str, wanted: str | None) -> str | None:
    """Give the commit that a Hub model's `wanted` revision stands for. A folder has none."""
    if Path(name).is_dir():
        return None
    return extract_commit_hash(cached_file(name, "config.json", revision=wanted), None) or wanted


def digest_of(name: str, revision: str | None, tokenizer: Any) -> str:
    """Hash the whole config, and the tokenizer by what it does.

    Neither goes by what `transformers` would save, which changes from one version to the next.
    """
    config = json.loads(Path(cached_file(name, "config.json", revision=revision)).read_bytes())
    words = sorted(tokenizer.get_vocab().items())
    sample = " ".join(word for word, _ in words[:: -(-len(words) // 2000)])
    coded = tokenizer(_AWKWARD, sample, verbose=False)["input_ids"]
    kept = {key: value for key, value in config.items() if key not in _INCIDENTAL}
    return hashlib.sha256(json.dumps([kept, words, coded], sort_keys=True).encode()).hexdigest()
