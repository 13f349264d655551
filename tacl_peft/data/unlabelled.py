"""Texts without labels, for masked-language training."""

from collections.abc import Sequence

from tacl_peft.data.leaks import row_key
from tacl_peft.data.loading import Objects, Origin
from tacl_peft.data.reading import columns
from tacl_peft.data.spec import Spec
from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows, Task, Texts
from tacl_peft.errors import InputError


def read_unlabelled(spec: Spec, objects: Objects, task: Task, seed: int) -> Rows:
    origin = Origin(spec, objects, like=task)
    table, named = origin.train(), origin.hints.text
    same = None if named else columns.find(table, task.text_columns)
    names = same or columns.text_columns(table, named, task.label_column)
    texts = list(filter(origin.hints.has_text, table.texts(names)))
    if len(names) == len(task.text_columns):
        texts = list(map(task.texts_of, texts))
    elif len(names) > 2:
        texts = [("\n".join(filter(None, row)),) for row in texts]
    if not texts:
        raise InputError(f"{spec.location} has no text. Give --unlabelled a file of texts.")
    return draw(Rows.unlabelled(texts), spec.limit, seed)


def less_test_text(rows: Rows, test: Sequence[Texts]) -> Rows:
    """Drop the rows that share a text with a test row. Half of a pair counts too."""
    known = {row_key((text,)) for texts in test for text in texts if text}
    kept = (n for n, own in enumerate(rows.texts) if known.isdisjoint(row_key((t,)) for t in own))
    return rows.take(kept)
