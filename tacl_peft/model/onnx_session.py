"""Predicting with an ONNX export, which needs neither torch nor transformers."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from tacl_peft.console import status
from tacl_peft.data.reading.table import CHUNK_ROWS
from tacl_peft.data.task import Task, Texts
from tacl_peft.engine.text_fit import as_inputs, may_be_cut
from tacl_peft.errors import InputError

GRAPH, TOKENIZER = "model.onnx", "tokenizer.json"
BATCH_TOKENS = 512  # beyond this, a layer's activations fall out of a core's cache
_MOST_THREADS = 32  # since each holds a batch's activations


class Session:
    """An ONNX folder, loaded. A batch holds rows of one length, so that none is ever padded."""

    def __init__(self, folder: Path, task: Task, batch_tokens: int = BATCH_TOKENS) -> None:
        self.task, self._batch_tokens = task, batch_tokens
        self._graph = (folder / GRAPH).read_bytes()  # kept, since a session cannot be pickled
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.no_padding()
        self._session = _start(self._graph)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _session=_start(state["_graph"]))

    def count_cut(self, texts: Sequence[Texts]) -> int:
        most = (self._tokenizer.truncation or {})["max_length"]
        long = as_inputs([row for row in texts if may_be_cut(row, most)])
        return sum(bool(row.overflowing) for row in self._tokenizer.encode_batch_fast(long))

    def logits(self, texts: Sequence[Texts]) -> np.ndarray:
        logits = np.zeros((len(texts), self.task.kind.outputs), np.float32)
        with ThreadPoolExecutor(_thread_count()) as pool:
            for start in range(0, len(texts), CHUNK_ROWS):
                inputs = as_inputs(texts[start : start + CHUNK_ROWS])
                rows = self._tokenizer.encode_batch_fast(inputs)
                batches = equal_length_batches(np.array([*map(len, rows)]), self._batch_tokens)
                answers = pool.map(self._run, ([rows[n] for n in batch] for batch in batches))
                for batch, answer in zip(batches, answers, strict=True):
                    logits[start + batch] = answer
                    status().count_rows(len(batch))
        return logits

    def _run(self, rows: Sequence[Encoding]) -> np.ndarray:
        known = {
            "input_ids": [row.ids for row in rows],
            "attention_mask": [row.attention_mask for row in rows],
            "token_type_ids": [row.type_ids for row in rows],
        }
        ports = self._session.get_inputs()
        inputs = {port.name: np.array(known[port.name], np.int64) for port in ports}
        return self._session.run(["logits"], inputs)[0]


def equal_length_batches(lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Batch the numbers of rows that are equally long, by about `tokens` tokens or one row."""
    batches = []
    for length in dict.fromkeys(lengths.tolist()):
        rows = np.flatnonzero(lengths == length)
        batches += np.array_split(rows, min(len(rows), -(-len(rows) * length // tokens)))
    return batches


def _thread_count() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else min(os.cpu_count() or 1, _MOST_THREADS)


def _start(graph: bytes) -> Any:
    require("onnxruntime")
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = 1  # a batch for each core is a quarter faster than sharing one
    return InferenceSession(graph, options, ["CPUExecutionProvider"])


def require(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise InputError(
            f"ONNX needs {', '.join(missing)}. Install the extra: pip install 'tacl-peft[onnx]'"
        )
