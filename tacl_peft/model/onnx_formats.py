"""Writing the formats `onnx` and `onnx-int8`, and measuring what int8 costs."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from tacl_peft.data.metrics import differ
from tacl_peft.data.task import Task, Texts
from tacl_peft.engine.base import Base
from tacl_peft.errors import InputError, TaclError
from tacl_peft.model.formats import Merged
from tacl_peft.model.loaded import Predictor
from tacl_peft.model.manifest import Manifest
from tacl_peft.model.onnx_graph import write_graph
from tacl_peft.model.onnx_session import GRAPH, TOKENIZER, Session, require
from tacl_peft.model.predictors import sample_texts
from tacl_peft.model.run_model import RunModel, label_options
from tacl_peft.model.snippets import running_onnx
from tacl_peft.outputs import Quantised
from tacl_peft.runs.result import Result

_MOST_TESTED, _MOST_TIMED = 5000, 50


class Onnx(Merged):
    library, requirements = "onnx", "onnxruntime tokenizers"
    js_dtype, js_graph = "fp32", "onnx/model.onnx"  # as transformers.js calls them

    def check(self, model: RunModel) -> None:
        require("onnx", "onnxscript", "onnxruntime")

    def write(self, model: RunModel, folder: Path) -> Base:
        base, weights = model.load_base(), model.final()
        model.merge(base, weights)
        base.model.config.update(label_options(model.task))
        # Servers such as text-embeddings-inference tell a classifier by this name.
        base.model.config.architectures = [type(base.model).__name__]
        # Or in a browser transformers.js would look for another file than the one that is there.
        base.model.config.update({"transformers.js_config": {"dtype": self.js_dtype}})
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
        alone = Tokenizer.from_file(str(folder / TOKENIZER))
        alone.enable_truncation(tokenizer.model_max_length)
        alone.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
        alone.save(str(folder / TOKENIZER))

    def finish(self, model: RunModel, folder: Path) -> Quantised | None:
        """Give the graph a second name, for transformers.js."""
        link = folder / self.js_graph
        link.parent.mkdir()
        try:
            link.hardlink_to(folder / GRAPH)
        except OSError:  # not every file system has links
            shutil.copyfile(folder / GRAPH, link)
        return None

    def load(
        self, folder: Path, task: Task, device: torch.device, base: str | None = None
    ) -> Predictor:
        return Session(folder, task)

    def usage(self, folder: str, manifest: Manifest) -> str:
        return running_onnx(folder, manifest.task, manifest.threshold)


class OnnxInt8(Onnx):
    js_dtype, js_graph = "q8", "onnx/model_quantized.onnx"

    def finish(self, model: RunModel, folder: Path) -> Quantised:
        from tacl_peft.model.int8 import quantise  # and so onnx, which is an extra

        before, size = Session(folder, model.task), (folder / GRAPH).stat().st_size
        quantise(folder / GRAPH)
        super().finish(model, folder)
        after = Session(folder, model.task)
        return cost_of_rounding(model, (before, after), (size, (folder / GRAPH).stat().st_size))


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
    cost = Quantised(
        list(sizes), [_milliseconds(session, texts) for session in both], by_token=True
    )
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
