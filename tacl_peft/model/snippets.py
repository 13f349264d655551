"""A card's code, which builds the model's input and reads its answer as `predict` does."""

from tacl_peft.data.task import Task
from tacl_peft.outputs import Threshold


def classifying(task: Task, threshold: Threshold | None) -> str:
    """Give code that calls the pipeline `classify`, and answers as `predict` does."""
    return f"{_input(task)}\n{_answer(task, threshold)}"


def running_onnx(folder: str, task: Task, threshold: Threshold | None) -> str:
    """Give code that needs only ONNX Runtime and `tokenizers`."""
    row = 'tuple(text.values()) if text["text_pair"] else text["text"]' if task.is_pair else "text"
    return f"""\
import json
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

folder = Path({folder!r})
session = InferenceSession(folder / "model.onnx")
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
if hasattr(tokenizer, "compile"):  # from tokenizers 1.0 on
    tokenizer = tokenizer.compile()
labels = json.loads((folder / "config.json").read_bytes())["id2label"]

{_input(task)}
(coded,) = tokenizer.encode_batch([{row}])
known = {{
    "input_ids": coded.ids,
    "attention_mask": coded.attention_mask,
    "token_type_ids": coded.type_ids,
}}
inputs = {{port.name: np.array([known[port.name]], np.int64) for port in session.get_inputs()}}
logits = session.run(["logits"], inputs)[0][0]
{_from_logits(task, threshold)}
print(answer)"""


def _from_logits(task: Task, threshold: Threshold | None) -> str:
    if task.kind.several:
        return "answer = [labels[str(number)] for number in np.flatnonzero(logits > 0)]"
    if task.kind.outputs == 1:
        return "answer = float(logits[0])"
    best = "answer = labels[str(logits.argmax())]"
    if not threshold:
        return best
    return f"""\
score = 1 / np.exp(logits - logits.max()).sum()
{best} if score >= {threshold.min_score!r} else {task.other!r}"""


def _input(task: Task) -> str:
    if len(task.text_columns) == 1:
        return 'text = "Your text."'
    row = {name: f"Your text {number}." for number, name in enumerate(task.text_columns, 1)}
    if task.joined:
        return f"""\
row = {row!r}
# A line for each column that is not empty, in this order.
columns = {list(task.joined)!r}
text = "\\n".join(f"{{name}}: {{row[name]}}" for name in columns if row[name])"""
    first, second = task.text_columns
    return f"""\
row = {row!r}  # either may be ""
text = {{"text": row[{first!r}], "text_pair": row[{second!r}]}}"""


def _answer(task: Task, threshold: Threshold | None) -> str:
    if task.kind.several:
        return """\
(scores,) = classify([text], truncation=True, top_k=None)
print([each["label"] for each in scores if each["score"] > 0.5])"""
    if threshold:
        return f"""\
(best,) = classify([text], truncation=True)
print(best["label"] if best["score"] >= {threshold.min_score!r} else {task.other!r})"""
    return "print(classify(text, truncation=True))"
