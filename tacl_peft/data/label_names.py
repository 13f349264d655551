"""What each of the target's labels means, in words: its name, or the user's description."""

import re
from collections.abc import Mapping
from pathlib import Path

from tacl_peft.data.reading import columns
from tacl_peft.data.reading.files import read_file
from tacl_peft.data.reading.table import text_of
from tacl_peft.data.spellings import class_key
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError, some_of

_SEPARATORS = re.compile(r"[\s_/-]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def in_words(name: str) -> str:
    """Write `refund_request` or `RefundRequest` as `refund request`."""
    return _SEPARATORS.sub(" ", name).strip().lower() or name


def label_texts(task: Task, descriptions: Mapping[str, str] | None) -> tuple[str, ...]:
    """Give a text for each class. One that has no description goes by its name."""
    return tuple((descriptions or {}).get(name) or in_words(name) for name in task.kind.classes)


def read_descriptions(
    task: Task, describe: Path | Mapping[str, str] | None
) -> dict[str, str] | None:
    """Check what `--describe` gives, and key it by the task's own spelling of each class."""
    classes = task.kind.classes
    if describe is None:
        return None
    if not classes:
        raise InputError(f"{task.name} is a regression, so it has no labels to --describe.")
    source = str(describe) if isinstance(describe, Path) else "describe"
    pairs = _read(describe.expanduser()) if isinstance(describe, Path) else list(describe.items())
    known = set(map(class_key, classes))
    unknown = [label for label, _ in pairs if class_key(label) not in known]
    if unknown or not any(text.strip() for _, text in pairs):
        raise InputError(
            f"{source} describes {some_of(list(map(repr, unknown))) or 'nothing'}, and the labels "
            f"of {task.name} are {some_of(list(map(repr, classes)), 200)}. Use those."
        )
    described: dict[str, str] = {}
    for label, text in pairs:
        if text.strip() and described.setdefault(class_key(label), text) != text:
            raise InputError(f"{source} has two descriptions of {label!r}. Keep one.")
    return {name: described[class_key(name)] for name in classes if class_key(name) in described}


def _read(path: Path) -> list[tuple[str, str]]:
    if not path.exists():
        raise InputError(
            f"The labels' descriptions, {path}, are not there. Give --describe a file."
        )
    table = read_file(path)
    if not (names := columns.find(table, ["label", "description"])):
        raise InputError(
            f"Expected the columns label and description in {path}, found "
            f"{some_of(list(table.columns))}. Put those two names in its first line."
        )
    labels, texts = (map(text_of, table.columns[name]) for name in names)
    return [pair for pair in zip(labels, texts, strict=True) if any(pair)]
