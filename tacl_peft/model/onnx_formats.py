"""The formats `onnx` and `onnx-int8`, which run with ONNX Runtime and no torch."""

import time
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from tacl_peft.data.metrics import differ
from tacl_peft.data.task import Task, Texts
from tacl_peft.engine.base import Base
from tacl_peft.engine.text_fit import as_inputs, may_be_cut
from tacl_peft.errors import InputError, TaclError
from tacl_peft.model.formats import Merged
from tacl_peft.model.manifest import Manifest
from tacl_peft.model.onnx_graph import quantise, write_graph
from tacl_peft.model.predictors import BATCH, Predictor, in_batches, sample_texts
from tacl_peft.model.run_model import RunModel, label_options
from tacl_peft.model.snippets import running_onnx
from tacl_peft.outputs import Quantised
from tacl_peft.runs.result import Result

GRAPH, _TOKENIZER = "model.onnx", "tokenizer.json"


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
            own.name: np.array(known[own.name], np.int64) for own in self._session.get_inputs()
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


_MOST_TESTED, _MOST_TIMED = 5000, 50


def cost_of_rounding(model: RunModel, both: Sequence[Predictor], sizes: Sequence[int]) -> Quantised:
    """Compare the model before and after, on the run's test rows if it keeps any."""
    task, result, labels = model.task, model.result, None
    texts = sample_texts(task)
    if isinstance(result, Result) and model.tested.texts:
        tested, labels, _ = model.tested.to_score()
        texts, labels = list(map(tuple, tested[:_MOST_TESTED])), labels[:_MOST_TESTED]
    logits = [own.logits(texts) for own in both]
    if not np.isfinite(logits).all():
        raise TaclError("In int8 the logits are not finite, so nothing was written. Try onnx.")
    found = Quantised(list(sizes), [_milliseconds(own, texts[:_MOST_TIMED]) for own in both])
    if labels is None or not isinstance(result, Result):
        return found
    said = [task.kind.decide(own) for own in logits]
    return replace(
        found,
        rows=len(texts),
        changed=int(differ(*said).sum()) if task.kind.classes else None,
        metric=task.metric,
        scores=[] if result.folds else [task.score(labels, own) for own in said],
        trained_on=bool(result.folds),
    )


def _milliseconds(predictor: Predictor, texts: Sequence[Texts]) -> float:
    """Time calls of one row, with the tokenizer."""
    seconds = []
    for row in texts:
        started = time.perf_counter()
        predictor.logits([row])
        seconds.append(time.perf_counter() - started)
    return round(1000 * median(seconds), 2)
