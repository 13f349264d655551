"""Tracing a merged model into an ONNX graph, with ONNX Runtime's fused attention."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

from tacl_peft.engine.base import Base
from tacl_peft.engine.heads import HeadAnatomy, head_of, logits, pooled
from tacl_peft.engine.job import Pooling, Weights
from tacl_peft.errors import TaclError, first_line

_INPUTS = "input_ids", "attention_mask", "token_type_ids"
_FUSED = "onnx_runtime"  # our name for `_fused_attention`, among those of transformers


class _Graph(nn.Module):
    """The module to export. It pools by itself, so the mean needs no added layer."""

    def __init__(self, base: Base, weights: Weights, pooling: Pooling) -> None:
        super().__init__()
        self.encoder, self._pooling = base.model.base_model, pooling
        self._anatomy: HeadAnatomy = base.head
        self._head = {name: tensor[None] for name, tensor in head_of(weights).items()}

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        segments = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        states = self.encoder(input_ids, attention_mask=attention_mask, **segments)[0]
        features = pooled(states, attention_mask, self._pooling, self.encoder.config)
        return logits(self._anatomy, self._head, features[None])[0]


def write_graph(base: Base, weights: Weights, pooling: Pooling, path: Path) -> None:
    """Export a base that has the weights merged in, with any batch size and any length."""
    AttentionInterface.register(_FUSED, _fused_attention)
    AttentionMaskInterface.register(_FUSED, eager_mask)
    # DeBERTa and MPNet have an attention of their own, which stays unfused.
    base.model.set_attn_implementation(_FUSED if base.model.is_backend_compatible() else "eager")
    # Rows of two lengths, so that the trace cannot leave the mask out.
    coded = base.tokenizer(["a", "a b c d"], padding=True, return_tensors="pt")
    inputs = {name: coded[name] for name in _INPUTS if name in coded}
    try:
        with _hushed():
            program = torch.onnx.export(
                _Graph(base, weights, pooling).eval(),
                kwargs=inputs,
                output_names=["logits"],
                dynamic_shapes={name: {0: "batch", 1: "length"} for name in inputs},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise TaclError(
            f"torch cannot export {base.name}: {cause}\nTry --format merged."
        ) from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # its stack traces name this machine's folders
    program.save(path)


def _fused_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any
) -> tuple[Tensor, None]:
    """Put one `MultiHeadAttention` into the graph. Inputs are [rows, heads, tokens, head width]."""
    heads, width = query.shape[1], query.shape[3]
    query, key, value = (x.transpose(1, 2).flatten(2) for x in (query, key, value))
    attended = torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        [query, key, value, None, None, mask],
        {"num_heads": heads, "scale": options.get("scaling") or width**-0.5},
        dtype=query.dtype,
        shape=query.shape,
        version=1,
    )
    return attended.unflatten(2, (heads, width)), None


@contextmanager
def _hushed() -> Iterator[None]:
    """Silence torch's exporter, whose advice is meant for the author of a model."""
    before = logging.root.manager.disable
    handlers = list(logging.root.handlers)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        logging.root.handlers[:] = handlers  # `logging.warning` adds one
