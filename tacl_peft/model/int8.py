"""Rounding an ONNX graph to int8, with a range for each token.

ONNX Runtime's own quantiser takes one range for a whole batch, so a row's answer would depend on
the rows beside it. Of the forms that do not, static ranges changed more labels for about the same
speed, and weights alone ran slower than fp32.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_LARGEST_INPUT = 127
_LARGEST_WEIGHT = 63  # seven bits, since the sums of eight overflow on x86 CPUs that lack VNNI


def quantise(path: Path) -> None:
    """Round the matrices of the encoder and the embeddings.

    The head magnifies small differences. Its weights have three axes, and so stay as they are.
    """
    model = onnx.load(path)
    graph, builder = model.graph, _Builder()
    matrices = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT
    }
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            builder.product(*node.input, *node.output, matrix=matrices[node.input[1]])
        elif node.op_type == "Gather" and node.input[0] in matrices:
            builder.embedding(*node.input, *node.output, matrix=matrices[node.input[0]])
        else:
            builder.nodes[node.output[0]] = node
    used = {name for node in builder.nodes.values() for name in node.input}
    tensors = [t for t in [*graph.initializer, *builder.constants.values()] if t.name in used]
    nodes = builder.nodes.values()
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)


class _Builder:
    """Collects nodes and constants by name, so that what two layers share is there once."""

    def __init__(self) -> None:
        self.nodes: dict[str, onnx.NodeProto] = {}
        self.constants: dict[str, onnx.TensorProto] = {}

    def product(self, x: str, weight: str, output: str, *, matrix: np.ndarray) -> None:
        """Multiply in int8, with each token of `x` scaled to [-1, 1] and its result scaled back."""
        last_axis = self._constant("last_axis", np.array([-1]))
        tiny = self._constant("tiny", np.float32(1e-12))
        step = self._constant("step", np.float32(1 / _LARGEST_INPUT))
        zero = self._constant("zero_point", np.uint8(128))
        largest = self._node("ReduceMax", f"{x}.max", self._node("Abs", f"{x}.abs", x), last_axis)
        ranges = self._node("Add", f"{x}.range", largest, tiny)
        scaled = self._node("Div", f"{x}.scaled", x, ranges)
        rounded = self._node("QuantizeLinear", f"{x}.int8", scaled, step, zero)
        weights, steps = self._rounded(f"{weight}.columns", matrix, 0, _LARGEST_WEIGHT)
        inputs = rounded, weights, step, steps, zero
        product = self._node(
            "MatMulIntegerToFloat", f"{output}.scaled", *inputs, domain="com.microsoft"
        )
        self._node("Mul", output, product, ranges)

    def embedding(self, table: str, ids: str, output: str, *, matrix: np.ndarray) -> None:
        weights, steps = self._rounded(f"{table}.rows", matrix, 1, _LARGEST_INPUT)
        rows = self._node("Gather", f"{output}.int8", weights, ids)
        floats = self._node("Cast", f"{output}.float", rows, to=onnx.TensorProto.FLOAT)
        self._node("Mul", output, floats, self._node("Gather", f"{output}.steps", steps, ids))

    def _rounded(self, name: str, matrix: np.ndarray, axis: int, largest: int) -> tuple[str, str]:
        """Store a matrix as whole numbers, and the size of a step for each column or each row."""
        steps = np.abs(matrix).max(axis, keepdims=bool(axis)).clip(min=1e-12) / largest
        whole = (matrix / steps).round().astype(np.int8)
        return self._constant(name, whole), self._constant(f"{name}.steps", steps)

    def _constant(self, name: str, value: Any) -> str:
        self.constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def _node(self, operator: str, output: str, *inputs: str, **attributes: Any) -> str:
        self.nodes[output] = helper.make_node(operator, inputs, [output], **attributes)
        return output
