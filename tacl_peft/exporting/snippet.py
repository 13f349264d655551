"""The part of a card's code that builds a pipeline's input, and reads its answer."""

from tacl_peft.data.task import Task
from tacl_peft.outputs import Threshold


def classifying(task: Task, threshold: Threshold | None) -> str:
    """Give code that calls the pipeline `classify`, and answers as `predict` does."""
    return f"{_input(task)}\n{_answer(task, threshold)}"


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
print([own["label"] for own in scores if own["score"] > 0.5])"""
    if threshold:
        return f"""\
(best,) = classify([text], truncation=True)
print(best["label"] if best["score"] >= {threshold.min_score!r} else {task.other!r})"""
    return "print(classify(text, truncation=True))"
