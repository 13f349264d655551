"""One pass of a cohort's tokens through the base.

It reads the stock model's weights and changes nothing in it. With `firsts_only`, the last layer
computes keys and values for all tokens, and the rest for each row's first token alone.
"""

from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from tacl_peft.engine.base import first_position
from tacl_peft.engine.job import Weights
from tacl_peft.engine.packed.architectures import ARCHITECTURES, PostNorm, PreNorm
from tacl_peft.engine.packed.attention import Attention
from tacl_peft.engine.packed.layout import Layout
from tacl_peft.engine.packed.linear import LoraLinear
from tacl_peft.engine.task_vectors import added


class Forward:
    def __init__(self, model: Any, adapters: Weights, layout: Layout, vectors: Weights) -> None:
        """Set up a pass. `adapters` have a leading axis of blocks, and `vectors` one of rows."""
        self._model, self._encoder, self._config = model, model.base_model, model.config
        self._names = ARCHITECTURES[model.config.model_type]
        self._adapters, self._layout, self._vectors = adapters, layout, vectors
        self._attentions: dict[tuple[bool, int | None], Attention] = {}

    def states(self, firsts_only: bool) -> Tensor:
        """Run all the layers, to [tokens, width], or with `firsts_only` to [rows, width]."""
        if isinstance(self._names, PostNorm):
            return self._post_norm(self._names, firsts_only)
        return self._pre_norm(self._names, firsts_only)

    def _post_norm(self, names: PostNorm, firsts_only: bool) -> Tensor:
        layout = self._layout
        inputs = {
            "input_ids": layout.ids[None],
            "position_ids": layout.positions[None] + first_position(self._model),
        }
        if names.has_segments:
            inputs["token_type_ids"] = layout.segments[None]
        x = self._embed(**inputs)
        for layer in range(self._config.num_hidden_layers):
            last = firsts_only and layer == self._config.num_hidden_layers - 1
            key, value = self._linear(layer, names.key, x), self._linear(layer, names.value, x)
            if last:
                x = x.index_select(0, layout.firsts)
            mixed = self._attend(self._linear(layer, names.query, x, last), key, value, last)
            x = self._linear(layer, names.mix, mixed, last).add_(x)
            x = self._module(layer, names.attention_norm)(x)
            wide = self._module(layer, names.activation)(self._linear(layer, names.expand, x, last))
            x = self._linear(layer, names.contract, wide, last).add_(x)
            x = self._module(layer, names.output_norm)(x)
        return x

    def _pre_norm(self, names: PreNorm, firsts_only: bool) -> Tensor:
        layout, config = self._layout, self._config
        x = self._embed(input_ids=layout.ids[None])
        rotations = {
            kind: self._encoder.rotary_emb(x, layout.positions[None], kind)
            for kind in set(config.layer_types)
        }
        for layer, kind in enumerate(config.layer_types):
            last = firsts_only and layer == config.num_hidden_layers - 1
            normed = self._module(layer, names.attention_norm)(x)
            query, key, value = self._linear(layer, names.query_key_value, normed).chunk(3, dim=1)
            query, key = _rotate(query, *rotations[kind]), _rotate(key, *rotations[kind])
            if last:
                x, query = x.index_select(0, layout.firsts), query.index_select(0, layout.firsts)
            window = config.local_attention // 2 if kind == "sliding_attention" else None
            mixed = self._attend(query, key, value, last, window)
            x = self._linear(layer, names.mix, mixed, last).add_(x)
            normed = self._module(layer, names.expand_norm)(x)
            wide, gate = self._linear(layer, names.expand, normed, last).chunk(2, dim=1)
            gated = self._module(layer, names.activation)(wide) * gate
            x = self._linear(layer, names.contract, gated, last).add_(x)
        return self._encoder.final_norm(x)

    def _embed(self, **inputs: Tensor) -> Tensor:
        names = [name for name in self._vectors if name.startswith("embeddings.")]
        with added(self._encoder, {name: self._by_token(name) for name in names}):
            return self._encoder.embeddings(**inputs)[0]

    def _by_token(self, name: str) -> Tensor:
        return self._vectors[name].index_select(0, self._layout.rows)

    def _module(self, layer: int, name: str) -> Any:
        return attrgetter(name)(attrgetter(self._names.layers)(self._encoder)[layer])

    def _linear(self, layer: int, name: str, x: Tensor, firsts_only: bool = False) -> Tensor:
        frozen, path = self._module(layer, name), f"{self._names.layers}.{layer}.{name}"
        if f"{path}.lora_A" in self._adapters:
            down, up = self._adapters[f"{path}.lora_A"], self._adapters[f"{path}.lora_B"]
            if firsts_only:  # now each member's rows are one block
                down, up = (own.index_select(0, self._layout.first_blocks) for own in (down, up))
            out = LoraLinear.apply(x, frozen.weight, frozen.bias, down, up)
        else:
            out = frozen(x)
        if path not in self._vectors:
            return out
        return out + (self._vectors[path] if firsts_only else self._by_token(path)).to(out.dtype)

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, firsts: bool, window: int | None = None
    ) -> Tensor:
        if (firsts, window) not in self._attentions:
            heads = self._config.num_attention_heads
            attention = Attention(self._layout, heads, query.dtype, firsts, window)
            self._attentions[firsts, window] = attention
        return self._attentions[firsts, window](query, key, value)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn `x` [tokens, width] by position. `cos` and `sin` are [1, tokens, width / heads]."""
    heads = x.unflatten(1, (-1, cos.shape[2]))
    front, back = heads.chunk(2, dim=2)
    turned = torch.cat([-back, front], dim=2)
    return torch.addcmul(heads * cos[0, :, None], turned, sin[0, :, None]).flatten(1)
