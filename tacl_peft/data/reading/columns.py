"""Which columns hold the texts and the label."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tacl_peft.data.kinds import KindName
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.data.spellings import number_in
from tacl_peft.errors import InputError, NeedsHintError, suggest

_LABEL_NAMES = (
    "labels",
    "gold_label",
    "class",
    "category",
    "target",
    "intent",
    "sentiment",
    "score",
    "rating",
    "similarity",
    "is_duplicate",
)
_LIST_NAMES = ("tags", "categories", "topics", "intents", "classes")
_MARKS = dict.fromkeys((1, "true", "yes", "y", "x", "\N{CHECK MARK}"), True)
_MARKS |= dict.fromkeys((0, "false", "no", "n", ""), False)
_TEXT_NAMES = ("text", "sentence")
_ID_NAMES = ("id", "idx", "index", "no", "number")
_PAIR_NAMES = (
    ("text_a", "text_b"),
    ("text", "text_pair"),
    ("text1", "text2"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("premise", "hypothesis"),
    ("#1 string", "#2 string"),
)
_SAMPLE = 1000


@dataclass(frozen=True)
class Hints:
    """What the user or the catalogue has settled."""

    text: tuple[str, ...] = ()
    label: str | None = None
    kind: KindName | None = None
    metric: str | None = None
    sheet: str | None = None
    header: bool | None = None
    lines: bool = False  # each line of the file is a text
    classes: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()  # the columns that a model was trained on
    # Whether a pair with an empty half is read. It comes from a setting, and not from the task.
    half_pairs: bool = field(default=True, compare=False)

    def has_text(self, cells: Sequence[str]) -> bool:
        """Say whether a row has enough of its text columns to be read."""
        return any(cells) if self.half_pairs or len(cells) > 2 else all(cells)


def find(table: Table, names: Sequence[str]) -> tuple[str, ...] | None:
    """Give the table's own spelling of these columns, if it has them all."""
    spellings = {name.casefold(): name for name in table.columns}
    found = [name if name in table.columns else spellings.get(name.casefold()) for name in names]
    return tuple(filter(None, found)) if all(found) else None


def require(table: Table, name: str) -> str:
    if found := find(table, [name]):
        return found[0]
    raise InputError(f"{table.source} has no column {name!r}. {suggest(name, table.columns)}")


def label_column(table: Table, hints: Hints) -> str:
    if hints.label:
        return require(table, hints.label)
    others = [name for name in table.columns if name not in hints.text]
    lists = [n for n in others if n.casefold() in ("labels", *_LIST_NAMES) or _has_lists(table, n)]
    for candidates in (
        lists if hints.kind == "multilabel" else [],
        [name for name in others if name.casefold() == "label"],
        [name for name in others if name in table.classes],
        [name for name in others if name.casefold() in _LABEL_NAMES],
        [name for name in others if _repeats(table, name)],
        _beside_text(table),
        lists,
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    advice = "Name it with --label."
    if len(marked_columns(table, hints.text)) > 1:
        advice += " If each column of 0 and 1 is a label, give --kind multilabel."
    raise NeedsHintError(
        f"Cannot tell which column of {table.source} is the label: found "
        f"{', '.join(map(repr, candidates or table.columns))}. {advice}"
    )


def mark_in(cell: object) -> bool | None:
    """Say whether a cell is ticked, as by 1, `true` or `x`. None if it holds something else."""
    text = text_of(cell).casefold()
    return _MARKS.get(text if (number := number_in(text)) is None else number)


def marked_columns(table: Table, texts: Sequence[str]) -> list[str]:
    """List the columns of ticks. Stray cells do not hide one, so that they can be named."""
    samples = {name: _sample(table, name) for name in table.columns if name not in texts}
    return [
        name
        for name, cells in samples.items()
        if 2 * sum(mark_in(cell) is not None for cell in cells) > len(cells)
    ]


def named_as_labels(table: Table, others_than: Sequence[str]) -> bool:
    names = ("label", "labels", *_LIST_NAMES)
    return any(name.casefold() in names and name not in others_than for name in table.columns)


def _has_lists(table: Table, name: str) -> bool:
    return any(isinstance(cell, list | np.ndarray) for cell in table.columns[name][:_SAMPLE])


def text_columns(table: Table, named: Sequence[str], label: str | None) -> tuple[str, ...]:
    if named:
        return tuple(require(table, name) for name in named)
    for names in _PAIR_NAMES:
        if (found := find(table, names)) and label not in found:
            return found
    others = [
        name for name in table.columns if name != label and not _spells_out(table, name, label)
    ]
    usual = [name for name in others if name.casefold() in _TEXT_NAMES]
    sentences = [name for name in others if _is_prose(table, name, words=3)]
    phrases = [name for name in others if _is_prose(table, name, words=2)]
    prose = list(dict.fromkeys(usual + sentences)) or phrases or others
    if len(prose) == 1 or (len(prose) == 2 and not usual and prose in (sentences, phrases)):
        return tuple(prose)
    raise NeedsHintError(
        f"Cannot tell which columns of {table.source} are the text: found "
        f"{', '.join(map(repr, prose or table.columns))}. Name one or more with --text."
    )


def some_of_own(table: Table, names: Sequence[str]) -> tuple[str, ...] | None:
    """Give a model's columns, if the table has some, and no other that could stand for the rest."""
    found = [(find(table, [name]) or (name,))[0] for name in names]
    others = (name for name in table.columns if name not in found)
    if table.columns.keys().isdisjoint(found) or any(_is_prose(table, own, 2) for own in others):
        return None
    return tuple(found)


def _beside_text(table: Table) -> list[str]:
    """Find, of two columns, the one that is not prose, even if it seldom repeats."""
    plain = [name for name in table.columns if not _is_prose(table, name, words=3)]
    is_id = any(name.casefold() in _ID_NAMES for name in plain)
    return plain if len(table.columns) == 2 and len(plain) == 1 and not is_id else []


def _sample(table: Table, name: str) -> list[str]:
    return list(filter(None, map(text_of, table.columns[name][:_SAMPLE])))


def _repeats(table: Table, name: str) -> bool:
    cells = _sample(table, name)
    return 1 < len(set(cells)) <= len(cells) / 2


def _spells_out(table: Table, name: str, label: str | None) -> bool:
    """Say whether a column only names the label, as `label_text` does beside `label`."""
    if name.casefold() in _TEXT_NAMES or label is None or label not in table.columns:
        return False
    if not _repeats(table, name):
        return False
    cells, labels = (list(map(text_of, table.columns[key][:_SAMPLE])) for key in (name, label))
    return len(set(zip(cells, labels, strict=True))) == len(set(cells)) == len(set(labels))


def _is_prose(table: Table, name: str, words: int) -> bool:
    """Tell words from ids, dates and numbers. A script without spaces counts as words."""
    wordy = sum(
        (len(cell.split()) >= words or (not cell.isascii() and " " not in cell))
        and 2 * sum(map(str.isalpha, cell)) > len(cell)
        for cell in _sample(table, name)
    )
    return 2 * wordy > min(len(table), _SAMPLE)
