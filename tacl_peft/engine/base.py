"""Loading, checking and fingerprinting the base: the pretrained encoder and its tokenizer."""

import copy
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import cached_file, extract_commit_hash, find_adapter_config_file

from tacl_peft.engine.heads import HeadAnatomy, find_head
from tacl_peft.engine.job import Examples
from tacl_peft.engine.prompts import published_prompt, with_prompt
from tacl_peft.engine.text_fit import TOKENIZER_BATCH, as_inputs
from tacl_peft.errors import InputError, cause_of
from tacl_peft.store import checksum

# A model folder must not be able to run code, from its own files or from a pickle. Nor may
# transformers fetch kernels from the Hub, as it would on CUDA.
SAFELY = MappingProxyType({"trust_remote_code": False, "weights_only": True, "use_kernels": False})

# Config keys that change the encoder's output without showing in its weights.
_BEHAVIOUR_KEYS = (
    "model_type",
    "num_attention_heads",
    "hidden_act",
    "layer_norm_eps",
    "local_attention",
    "classifier_pooling",
)
_VOLATILE_KEYS = ("transformers_version", "_name_or_path")  # these change on every save
# Exercises a tokenizer's handling of case, accents, whitespace and Unicode.
_TEST_TEXT = " Why's the CAFÉ\tclosed? 日本語 🙂 3.14  ﬁne"


@dataclass(frozen=True, eq=False)
class Base:
    name: str
    model: Any  # a stock `...ForSequenceClassification`, loaded in fp32 on the CPU
    tokenizer: Any
    head: HeadAnatomy
    pretrained_dense: dict[str, torch.Tensor]  # such as BERT's pooler; empty if there is none
    fingerprint: str  # hash of the weights and of `_BEHAVIOUR_KEYS`
    prompt: str = ""  # the tokenizer prepends it to every text
    revision: str | None = None  # the Hub's commit
    digest: str | None = None  # hash of the config and the tokenizer

    @property
    def max_length(self) -> int:
        return int(self.tokenizer.model_max_length)

    @property
    def most_length(self) -> int:
        """The longest input that the model supports, regardless of `max_length`."""
        return _max_positions(self.model, self.max_length)

    @cached_property
    def uncut(self) -> "Base":
        """This base, truncating only at `most_length`. `max_length` exists to speed up training."""
        tokenizer = copy.copy(self.tokenizer)
        tokenizer.model_max_length = self.most_length
        return replace(self, tokenizer=tokenizer)

    def encoder_parameters(self) -> dict[str, nn.Parameter]:
        return _encoder_parameters(self.model, self.head)

    def tokenize(
        self,
        texts: Sequence[Sequence[str]],
        labels: np.ndarray | None = None,
        max_length: int | None = None,
    ) -> Examples:
        """Tokenize rows of one or two texts. `max_length` can only lower the base's limit."""
        length = min(max_length or self.max_length, self.max_length)
        parts, labels = [], np.zeros(len(texts)) if labels is None else labels
        for start in range(0, len(texts), TOKENIZER_BATCH):
            rows = slice(start, start + TOKENIZER_BATCH)
            encoded = self.tokenizer(as_inputs(texts[rows]), truncation=True, max_length=length)
            ids = np.fromiter(chain.from_iterable(encoded["input_ids"]), np.int32)
            segments = np.zeros(len(ids), np.int8)
            if "token_type_ids" in encoded:
                segments = np.fromiter(chain.from_iterable(encoded["token_type_ids"]), np.int8)
            lengths = np.array([len(row) for row in encoded["input_ids"]], np.int64)
            parts.append(Examples(ids, segments, lengths, labels[rows]))
        return Examples.join(parts)


def load_base(
    name: str, max_length: int, prompt: str | None = "", revision: str | None = None
) -> Base:
    """Load a base from the Hub or a folder. If `prompt` is None, use the model's default one."""
    try:
        _refuse_adapters(name, revision)
        revision = _resolve_revision(name, revision)
        hub = {"revision": revision, "trust_remote_code": False}
        config = AutoConfig.from_pretrained(name, **hub)
        config.return_dict = True  # or the stock classifier would answer with a tuple
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
        # Layers missing from the checkpoint are initialised at random: seed them, to be repeatable.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model, report = AutoModelForSequenceClassification.from_pretrained(
                name, config=config, dtype=torch.float32, output_loading_info=True, **hub | SAFELY
            )
        prompt = published_prompt(name, revision) if prompt is None else prompt
        digest = _config_digest(name, revision, tokenizer)
    except InputError:
        raise
    except Exception as error:  # the Hub client and each file format raise their own kinds
        at = f" at {revision}" if revision else ""
        raise InputError(
            f"Cannot load the model {name!r}{at}: {cause_of(error)}\n"
            "Check the name and your connection to the Hub, or give a model folder with --model."
        ) from error
    base = make_base(name, model, tokenizer, max_length, set(report["missing_keys"]))
    tokenizer = with_prompt(tokenizer, prompt)
    return replace(base, tokenizer=tokenizer, prompt=prompt, revision=revision, digest=digest)


def _refuse_adapters(name: str, revision: str | None) -> None:
    """Refuse an adapter folder: `transformers` would apply it, but exports would lose it."""
    if find_adapter_config_file(name, revision=revision):
        raise InputError(
            f"{name} holds an adapter (adapter_config.json), and a base is a whole model. Merge it "
            "first, as export --format merged does. If it has weights of its own too, you can "
            "move the adapter's files away."
        )


def make_base(name: str, model: Any, tokenizer: Any, max_length: int, missing: set[str]) -> Base:
    """Freeze and check a model. `missing` names the weights that its checkpoint did not hold."""
    if len(tokenizer) <= len(tokenizer.all_special_ids) or tokenizer.pad_token_id is None:
        raise InputError(
            f"The model {name!r} has no encoder's tokenizer, with a vocabulary and a padding "
            "token. Save one beside it, or try google-bert/bert-base-uncased."
        )
    if len(tokenizer) > (embedded := model.get_input_embeddings().weight.shape[0]):
        raise InputError(
            f"The tokenizer of {name!r} has {len(tokenizer):,} tokens, and the model embeddings "
            f"for {embedded:,}. Save it after resize_token_embeddings, or with its own tokenizer."
        )
    model.eval().requires_grad_(False)
    head = find_head(model, torch.tensor([tokenizer("a short text")["input_ids"]]))
    encoder = _encoder_parameters(model, head)
    if absent := [key for key in encoder if f"{model.base_model_prefix}.{key}" in missing]:
        raise InputError(
            f"The model {name!r} lacks {len(absent)} of its encoder's weights, such as "
            f"{absent[0]}. Download or save it again."
        )
    dense = {}
    if head.dense and f"{head.dense}.weight" not in missing:
        dense = {k: v.clone() for k, v in model.get_submodule(head.dense).state_dict().items()}
    tokenizer.model_max_length = min(max_length, _max_positions(model, max_length))
    tokenizer.padding_side = "right"
    behaviour = json.dumps([getattr(model.config, key, None) for key in _BEHAVIOUR_KEYS])
    fingerprint = hashlib.sha256((checksum({**encoder, **dense}) + behaviour).encode()).hexdigest()
    return Base(name, model, tokenizer, head, dense, fingerprint)


def _encoder_parameters(model: Any, head: HeadAnatomy) -> dict[str, nn.Parameter]:
    in_head = {id(p) for name in head.modules for p in model.get_submodule(name).parameters()}
    return {name: p for name, p in model.base_model.named_parameters() if id(p) not in in_head}


def first_position(model: Any) -> int:
    """Return the first position id. RoBERTa-like models start after the padding token's id."""
    embeddings = getattr(model.base_model, "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    return 0 if padding is None else int(padding) + 1


def _max_positions(model: Any, default: int) -> int:
    count = getattr(model.config, "max_position_embeddings", -1)
    return int(count) - first_position(model) if count > 0 else default


def _resolve_revision(name: str, revision: str | None) -> str | None:
    """Resolve a Hub revision to its commit hash. Returns None for a local folder."""
    if Path(name).is_dir():
        return None
    return (
        extract_commit_hash(cached_file(name, "config.json", revision=revision), None) or revision
    )


def _config_digest(name: str, revision: str | None, tokenizer: Any) -> str:
    """Hash config.json, the vocabulary, and the tokenizer's output on sample texts.

    Hashing what `transformers` would save is no option, since that changes between its versions.
    """
    config = json.loads(Path(cached_file(name, "config.json", revision=revision)).read_bytes())
    words = sorted(tokenizer.get_vocab().items())
    sample = " ".join(word for word, _ in words[:: -(-len(words) // 2000)])
    encoded = tokenizer(_TEST_TEXT, sample, verbose=False)["input_ids"]
    kept = {key: value for key, value in config.items() if key not in _VOLATILE_KEYS}
    return hashlib.sha256(json.dumps([kept, words, encoded], sort_keys=True).encode()).hexdigest()
