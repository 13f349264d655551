"""One pass of a cohort's tokens through the base.

It reads the stock model's weights and changes nothing in it. With `cls_only`, the last layer
computes keys and values for all tokens, and the rest for each row's first token alone.
"""

from operator import attrgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tacl_peft.engine.base import first_position
from tacl_peft.engine.job import Weights
from tacl_peft.engine.packed.architectures import ARCHITECTURES, PostNorm, PreNorm
from tacl_peft.engine.packed.layout import Layout
from tacl_peft.engine.task_vectors import added


class Forward:
    def __init__(self, model: Any, adapters: Weights, layout: Layout, vectors: Weights) -> None:
        """Set up a pass. `adapters` have a leading axis of blocks, and `vectors` one of rows."""
        self._model, self._encoder, self._config = model, model.base_model, model.config
        self._names = ARCHITECTURES[model.config.model_type]
        self._adapters, self._layout, self._vectors = adapters, layout, vectors
        self._attentions: dict[tuple[bool, int | None], Attention] = {}

    def states(self, cls_only: bool) -> Tensor:
        """Run all the layers, to [tokens, width], or with `cls_only` to [rows, width]."""
        if isinstance(self._names, PostNorm):
            return self._post_norm(self._names, cls_only)
        return self._pre_norm(self._names, cls_only)

    def _post_norm(self, names: PostNorm, cls_only: bool) -> Tensor:
        layout = self._layout
        inputs = {
            "input_ids": layout.ids[None],
            "position_ids": layout.positions[None] + first_position(self._model),
        }
        if names.has_segments:
            inputs["token_type_ids"] = layout.segments[None]
        x = self._embed(**inputs)
        for layer in range(self._config.num_hidden_layers):
            last = cls_only and layer == self._config.num_hidden_layers - 1
            key, value = self._linear(layer, names.key, x), self._linear(layer, names.value, x)
            if last:
                x = x.index_select(0, layout.cls_tokens)
            mixed = self._attend(self._linear(layer, names.query, x, last), key, value, last)
            x = self._linear(layer, names.attention_output, mixed, last).add_(x)
            x = self._module(layer, names.attention_norm)(x)
            wide = self._module(layer, names.activation)(self._linear(layer, names.ffn_in, x, last))
            x = self._linear(layer, names.ffn_out, wide, last).add_(x)
            x = self._module(layer, names.output_norm)(x)
        return x

    def _pre_norm(self, names: PreNorm, cls_only: bool) -> Tensor:
        layout, config = self._layout, self._config
        x = self._embed(input_ids=layout.ids[None])
        rotations = {
            kind: self._encoder.rotary_emb(x, layout.positions[None], kind)
            for kind in set(config.layer_types)
        }
        for layer, kind in enumerate(config.layer_types):
            last = cls_only and layer == config.num_hidden_layers - 1
            normed = self._module(layer, names.attention_norm)(x)
            query, key, value = self._linear(layer, names.query_key_value, normed).chunk(3, dim=1)
            query, key = _rotate(query, *rotations[kind]), _rotate(key, *rotations[kind])
            if last:
                x, query = (
                    x.index_select(0, layout.cls_tokens),
                    query.index_select(0, layout.cls_tokens),
                )
            window = config.local_attention // 2 if kind == "sliding_attention" else None
            mixed = self._attend(query, key, value, last, window)
            x = self._linear(layer, names.attention_output, mixed, last).add_(x)
            normed = self._module(layer, names.ffn_norm)(x)
            wide, gate = self._linear(layer, names.ffn_in, normed, last).chunk(2, dim=1)
            gated = self._module(layer, names.activation)(wide) * gate
            x = self._linear(layer, names.ffn_out, gated, last).add_(x)
        return self._encoder.final_norm(x)

    def _embed(self, **inputs: Tensor) -> Tensor:
        names = [name for name in self._vectors if name.startswith("embeddings.")]
        with added(self._encoder, {name: self._by_token(name) for name in names}):
            return self._encoder.embeddings(**inputs)[0]

    def _by_token(self, name: str) -> Tensor:
        return self._vectors[name].index_select(0, self._layout.rows)

    def _module(self, layer: int, name: str) -> Any:
        return attrgetter(name)(attrgetter(self._names.layers)(self._encoder)[layer])

    def _linear(self, layer: int, name: str, x: Tensor, cls_only: bool = False) -> Tensor:
        frozen, path = self._module(layer, name), f"{self._names.layers}.{layer}.{name}"
        if f"{path}.lora_A" in self._adapters:
            down, up = self._adapters[f"{path}.lora_A"], self._adapters[f"{path}.lora_B"]
            if cls_only:  # now each member's rows are one block
                down, up = (own.index_select(0, self._layout.first_blocks) for own in (down, up))
            out = LoraLinear.apply(x, frozen.weight, frozen.bias, down, up)
        else:
            out = frozen(x)
        if path not in self._vectors:
            return out
        return out + (self._vectors[path] if cls_only else self._by_token(path)).to(out.dtype)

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


class ByBlock(torch.autograd.Function):
    """Gives each block its owner's adapters: [members, numbers] to [blocks, numbers]."""

    @staticmethod
    def forward(ctx: Any, adapters: Tensor, layout: Layout, dtype: torch.dtype) -> Tensor:
        ctx.blocks, ctx.shape = layout.blocks, adapters.shape
        return adapters.to(dtype).index_select(0, layout.owners)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        # In fp32, since there can be many, and in order, which `index_add_` is not on a GPU.
        sums = grads[0].new_zeros(ctx.shape, dtype=torch.float32)
        for member, own in zip(ctx.blocks, grads[0].split([*ctx.blocks.values()]), strict=True):
            torch.sum(own, 0, dtype=torch.float32, out=sums[member])
        return sums, None, None


class LoraLinear(torch.autograd.Function):
    """One function, so that each LoRA product adds into the base's result in place.

    The rank is always the leading axis of a thin product, which on a CPU is twice as fast.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,  # [tokens, in]
        weight: Tensor,  # [out, in]
        bias: Tensor | None,
        down: Tensor,  # [blocks, rank, in]
        up: Tensor,  # [blocks, rank, out]
    ) -> Tensor:
        low = down.bmm(_blocks(x, down).mT)  # [blocks, rank, block]
        ctx.save_for_backward(x, weight, down, up, low)
        if bias is not None and x.device.type == "cpu":
            # A CPU spends a whole pass over the result on the bias. As one more rank it is free.
            low = F.pad(low, (0, 0, 0, 1), value=1.0)
            up, bias = torch.cat([up, bias.expand(len(up), 1, -1)], dim=1), None
        out = F.linear(x, weight, bias)
        _blocks(out, up).baddbmm_(low.mT, up)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, down, up, low = ctx.saved_tensors
        grad = grads[0].contiguous()
        grad_low = up.bmm(_blocks(grad, up).mT)
        grad_x = None
        if ctx.needs_input_grad[0]:
            grad_x = grad @ weight
            _blocks(grad_x, down).baddbmm_(grad_low.mT, down)
        return grad_x, None, None, grad_low.bmm(_blocks(x, down)), low.bmm(_blocks(grad, up))


def _blocks(x: Tensor, adapters: Tensor) -> Tensor:
    return x.view(len(adapters), -1, x.shape[1])


class Attention:
    """Every token attends to its row, or with `cls_only` each row's first token does.

    `window` is the greatest distance at which two tokens see each other.
    """

    def __init__(
        self, layout: Layout, heads: int, dtype: torch.dtype, cls_only: bool, window: int | None
    ) -> None:
        self._layout, self._heads, self._firsts_only = layout, heads, cls_only
        self._arranged = layout.to_rows if cls_only else layout.to_lines
        positions = self._arranged(layout.positions)
        if cls_only:
            allowed, distances = layout.row_mask[:, None], positions[:, None]
        else:
            allowed = layout.line_rows[:, :, None] == layout.line_rows[:, None]
            distances = positions[:, :, None] - positions[:, None]
        if window is not None:
            allowed = allowed & (distances.abs() <= window)
        self._bias = torch.where(allowed, 0.0, -torch.inf).to(dtype)[:, None]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attend. All are [tokens, width]; with `cls_only`, query and result have one a row."""
        key, value = self._by_head(key), self._by_head(value)
        if self._firsts_only:
            query = query.view(len(query), self._heads, 1, -1)
            return _attend(query, key, value, self._bias).reshape(len(query), -1)
        mixed = _attend(self._by_head(query), key, value, self._bias)
        return self._layout.from_lines(mixed.transpose(1, 2).flatten(2))

    def _by_head(self, x: Tensor) -> Tensor:
        """Map [tokens, width] to [lines or rows, heads, their tokens, width / heads]."""
        return self._arranged(x).unflatten(2, (self._heads, -1)).transpose(1, 2)


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    if query.device.type == "cpu":
        # Plain products train faster than SDPA on a CPU.
        scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
        return scores.softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value, attn_mask=bias)
