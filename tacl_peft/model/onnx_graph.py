"""A run's model as an ONNX graph, in fp32 or with its encoder in int8."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from tacl_peft.engine.base import Base
from tacl_peft.engine.heads import HeadAnatomy, head_of, logits, pooled
from tacl_peft.engine.job import Pooling, Weights
from tacl_peft.errors import TaclError, first_line

_INPUTS = "input_ids", "attention_mask", "token_type_ids"
_HEAD = "task_head"  # the attribute of `_Graph`, by which its nodes are known


class _TaskHead(nn.Module):
    def __init__(self, anatomy: HeadAnatomy, weights: Weights) -> None:
        super().__init__()
        self._anatomy = anatomy
        self._weights = {name: tensor[None] for name, tensor in head_of(weights).items()}

    def forward(self, vectors: Tensor) -> Tensor:
        return logits(self._anatomy, self._weights, vectors[None])[0]


class _Graph(nn.Module):
    """Pools by itself, where a stock classifier needs one more layer to take the mean."""

    def __init__(self, base: Base, weights: Weights, pooling: Pooling) -> None:
        super().__init__()
        self.encoder, self._pooling = base.model.base_model, pooling
        self.task_head = _TaskHead(base.head, weights)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        segments = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        states = self.encoder(input_ids, attention_mask=attention_mask, **segments)[0]
        return self.task_head(pooled(states, attention_mask, self._pooling, self.encoder.config))


def write_graph(base: Base, weights: Weights, pooling: Pooling, path: Path) -> None:
    """Export a base that has the weights merged in, with any batch size and any length."""
    base.model.set_attn_implementation("eager")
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
        if f"/{_HEAD}:" in node.metadata_props.get("namespace", ""):
            node.name = f"{_HEAD}/{node.name}"
        node.metadata_props.clear()  # its stack traces name this machine's folders
    program.save(path)


def quantise(path: Path) -> None:
    """Round the encoder's weights to int8. The head magnifies small differences, so it stays."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load(path)
    del model.graph.value_info[:]  # the quantiser works the shapes out again, and may disagree
    head = [node.name for node in model.graph.node if node.name.startswith(_HEAD)]
    with _hushed():
        # Seven bits, since the sums of eight overflow on x86 CPUs that lack VNNI.
        quantize_dynamic(model, path, per_channel=True, reduce_range=True, nodes_to_exclude=head)


@contextmanager
def _hushed() -> Iterator[None]:
    """Both libraries give advice that is meant for the author of a model."""
    before = logging.root.manager.disable
    handlers = list(logging.root.handlers)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        logging.root.handlers[:] = handlers  # `logging.warning` adds one
