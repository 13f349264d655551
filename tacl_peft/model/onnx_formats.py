"""The formats `onnx` and `onnx-int8`, which run with ONNX Runtime and no torch."""

import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from tacl_peft.data.metrics import differ
from tacl_peft.data.task import Task, Texts
from tacl_peft.engine.base import Base
from tacl_peft.engine.heads import HeadAnatomy, head_of, logits, pooled
from tacl_peft.engine.job import Pooling, Weights
from tacl_peft.engine.text_fit import as_inputs, may_be_cut
from tacl_peft.errors import InputError, TaclError, first_line
from tacl_peft.model.formats import Merged
from tacl_peft.model.manifest import Manifest
from tacl_peft.model.predictors import BATCH, Predictor, in_batches, sample_texts
from tacl_peft.model.run_model import RunModel, label_options
from tacl_peft.model.snippets import running_onnx
from tacl_peft.outputs import Quantised
from tacl_peft.runs.result import Result

GRAPH, _TOKENIZER = "model.onnx", "tokenizer.json"
_MOST_TESTED, _MOST_TIMED = 5000, 50
_INPUTS = "input_ids", "attention_mask", "token_type_ids"
_HEAD = "task_head"  # the attribute of `_Graph`, by which its nodes are known


class Session:
    """An ONNX folder, run as its card's code does."""

    def __init__(self, folder: Path, task: Task, batch: int) -> None:
        # The graph's bytes are kept, since a session cannot be pickled or copied.
        self.task, self._batch, self._graph = task, batch, (folder / GRAPH).read_bytes()
        self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        self._session = _start(folder / GRAPH)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _session=_start(state["_graph"]))

    def count_cut(self, texts: Sequence[Texts]) -> int:
        most = (self._tokenizer.truncation or {})["max_length"]
        long = as_inputs([row for row in texts if may_be_cut(row, most)])
        return sum(bool(row.overflowing) for row in self._tokenizer.encode_batch(long))

    def logits(self, texts: Sequence[Texts]) -> np.ndarray:
        return in_batches(self.task, texts, self._batch, self._logits)

    def _logits(self, batch: list[Any]) -> np.ndarray:
        rows = self._tokenizer.encode_batch(batch)
        known = {
            "input_ids": [row.ids for row in rows],
            "attention_mask": [row.attention_mask for row in rows],
            "token_type_ids": [row.type_ids for row in rows],
        }
        inputs = {
            port.name: np.array(known[port.name], np.int64) for port in self._session.get_inputs()
        }
        return self._session.run(["logits"], inputs)[0]


def _start(graph: Path | bytes) -> Any:
    _require("onnxruntime")
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return InferenceSession(graph, options, ["CPUExecutionProvider"])


class Onnx(Merged):
    library, batch, requirements = "onnx", BATCH, "onnxruntime tokenizers"

    def check(self, model: RunModel) -> None:
        _require("onnx", "onnxscript", "onnxruntime")

    def write(self, model: RunModel, folder: Path) -> Base:
        base, weights = model.load_base(), model.final()
        model.merge(base, weights)
        base.model.config.update(label_options(model.task))
        # Servers such as text-embeddings-inference tell a classifier by this name.
        base.model.config.architectures = [type(base.model).__name__]
        base.model.config.save_pretrained(folder)
        write_graph(base, weights, model.recipe.pooling, folder / GRAPH)
        return base

    def write_tokenizer(self, tokenizer: Any, folder: Path) -> None:
        """Put the cut and the padding into the one file, since `tokenizers` reads no other."""
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(
                f"ONNX needs a fast tokenizer, which {type(tokenizer).__name__} is not. "
                "Try --format merged."
            )
        super().write_tokenizer(tokenizer, folder)
        alone = Tokenizer.from_file(str(folder / _TOKENIZER))
        alone.enable_truncation(tokenizer.model_max_length)
        alone.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
        alone.save(str(folder / _TOKENIZER))

    def load(
        self, folder: Path, task: Task, device: torch.device, base: str | None = None
    ) -> Predictor:
        return Session(folder, task, self.batch)

    def usage(self, folder: str, manifest: Manifest) -> str:
        return running_onnx(folder, manifest.task, manifest.threshold)


class OnnxInt8(Onnx):
    # The rounding depends on all the rows of a batch, and a row's label should not.
    batch = 1

    def shrink(self, model: RunModel, folder: Path) -> Quantised:
        before, size = Session(folder, model.task, BATCH), (folder / GRAPH).stat().st_size
        quantise(folder / GRAPH)
        after = Session(folder, model.task, self.batch)
        return cost_of_rounding(model, (before, after), (size, (folder / GRAPH).stat().st_size))


def _require(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise InputError(
            f"ONNX needs {', '.join(missing)}. Install the extra: pip install 'tacl-peft[onnx]'"
        )


def cost_of_rounding(model: RunModel, both: Sequence[Predictor], sizes: Sequence[int]) -> Quantised:
    """Compare the model before and after, on the run's test rows if it keeps any."""
    task, result, labels = model.task, model.result, None
    texts = sample_texts(task)
    if isinstance(result, Result) and model.tested.texts:
        tested, labels, _ = model.tested.to_score()
        texts, labels = list(map(tuple, tested[:_MOST_TESTED])), labels[:_MOST_TESTED]
    logits = [session.logits(texts) for session in both]
    if not np.isfinite(logits).all():
        raise TaclError("In int8 the logits are not finite, so nothing was written. Try onnx.")
    cost = Quantised(list(sizes), [_milliseconds(session, texts) for session in both])
    if labels is None or not isinstance(result, Result):
        return cost
    predicted = list(map(task.kind.decide, logits))
    return replace(
        cost,
        rows=len(texts),
        changed=int(differ(*predicted).sum()) if task.kind.classes else None,
        metric=task.metric,
        scores=[] if result.trained_on_test_rows else [task.score(labels, p) for p in predicted],
        trained_on=result.trained_on_test_rows,
    )


def _milliseconds(predictor: Predictor, texts: Sequence[Texts]) -> float:
    """Time calls of one row, with the tokenizer."""
    seconds = []
    for row in texts[:_MOST_TIMED]:
        started = time.perf_counter()
        predictor.logits([row])
        seconds.append(time.perf_counter() - started)
    return round(1000 * median(seconds), 2)


class _TaskHead(nn.Module):
    def __init__(self, anatomy: HeadAnatomy, weights: Weights) -> None:
        super().__init__()
        self._anatomy = anatomy
        self._weights = {name: tensor[None] for name, tensor in head_of(weights).items()}

    def forward(self, vectors: Tensor) -> Tensor:
        return logits(self._anatomy, self._weights, vectors[None])[0]


class _Graph(nn.Module):
    """The module to export. It pools by itself, so the mean needs no added layer."""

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
    """Silence torch and ONNX Runtime, whose advice is meant for the author of a model."""
    before = logging.root.manager.disable
    handlers = list(logging.root.handlers)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        logging.root.handlers[:] = handlers  # `logging.warning` adds one
