"""Which columns hold the texts and the label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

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
    "is_duplicate",
)
SCORE_NAMES = ("score", "rating", "similarity")
_LIST_NAMES = ("tags", "categories", "topics", "intents", "classes")
_OF_SEVERAL = ("label", "labels", *_LIST_NAMES)
_MARKS = dict.fromkeys((1, "true", "yes", "y", "x", "\N{CHECK MARK}"), True)
_MARKS |= dict.fromkeys((0, "false", "no", "n", ""), False)
_TEXT_NAMES = ("text", "sentence")
_PROSE_NAMES = (
    *("message", "body", "comment", "content", "description", "review", "subject", "title"),
    *("utterance", "query", "question", "feedback", "tweet", "summary", "input"),
)
COLUMN_NAMES = frozenset(("label", *_LABEL_NAMES, *SCORE_NAMES, *_TEXT_NAMES, *_PROSE_NAMES))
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
    keeps_blanks: bool = False  # so that each row of an output stands beside its input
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
    others = [name for name in table.columns if name not in hints.text and _is_own(table, name)]
    lists = [n for n in others if n.casefold() in ("labels", *_LIST_NAMES) or _has_lists(table, n)]
    repeating = [name for name in others if _repeats(table, name)]
    named = [name for name in others if name.casefold() in (*_LABEL_NAMES, *SCORE_NAMES)]
    # A score is often only a remark on the row, and a topic as likely a label as a category is.
    is_weak = all(name.casefold() in SCORE_NAMES for name in named) and not _named_pair(table)
    rivals = [n for n in repeating if n.casefold() == "topic" or (is_weak and _has_words(table, n))]
    for candidates in (
        lists if hints.kind == "multilabel" else [],
        [name for name in others if name.casefold() == "label"],
        [name for name in others if name in table.classes],
        named and named + [name for name in rivals if not _is_text(table, name)],
        repeating,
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
    own = (name for name in table.columns if name not in texts and _is_own(table, name))
    samples = {name: _sample(table, name) for name in own}
    return [
        name
        for name, cells in samples.items()
        if 2 * sum(mark_in(cell) is not None for cell in cells) > len(cells)
    ]


def named_as_labels(table: Table, others_than: Sequence[str]) -> bool:
    return any(name.casefold() in _OF_SEVERAL and name not in others_than for name in table.columns)


def _is_own(table: Table, name: str) -> bool:
    """Say whether a column stands by itself. One such as `tags.bug` is a part of the labels."""
    return name not in table.inner or name.partition(".")[0].casefold() not in _OF_SEVERAL


def _has_lists(table: Table, name: str) -> bool:
    return any(isinstance(cell, list | np.ndarray) for cell in table.columns[name][:_SAMPLE])


def text_columns(table: Table, named: Sequence[str], label: str | None) -> tuple[str, ...]:
    if named:
        return tuple(require(table, name) for name in named)
    if (pair := _named_pair(table)) and label not in pair:
        return pair
    others = [
        name
        for name, cells in table.columns.items()
        if name != label and not _spells_out(table, name, label) and not _has_objects(cells)
    ]
    usual = [name for name in others if name.rpartition(".")[2].casefold() in _TEXT_NAMES]
    unlike_labels = (name for name in others if name.casefold() not in _LABEL_NAMES)
    worded = (
        others if len(table.columns) == 1 else [n for n in unlike_labels if _has_words(table, n)]
    )
    sentences = [name for name in others if _is_prose(table, name, words=3)]
    phrases = [name for name in others if _is_prose(table, name, words=2)]
    found = list(dict.fromkeys(usual + sentences)) or phrases or worded
    if not found:
        raise NeedsHintError(
            f"No column of {table.source} holds texts: found {', '.join(map(repr, table.columns))}."
            " If one does, name it with --text."
        )
    is_pair = len(found) == 2 and not usual and found in (sentences, phrases)
    rivals = [] if usual else _rivals(table, found, phrases, worded)
    if (len(found) == 1 or is_pair) and not rivals:
        return tuple(found)
    raise NeedsHintError(
        f"Cannot tell which columns of {table.source} are the text: found "
        f"{', '.join(map(repr, dict.fromkeys(found + rivals)))}. Name one or more with --text."
    )


def _rivals(table: Table, found: list[str], phrases: list[str], worded: list[str]) -> list[str]:
    """List the columns that make a guess a close one."""
    if any(_holds_names(table, name) for name in found):
        return [name for name in worded if name not in found or not _holds_names(table, name)]
    length = {name: fmean(map(len, _sample(table, name) or [""])) for name in found + phrases}
    longest = max(length[name] for name in found)
    return [name for name in phrases if name not in found and 2 * length[name] > longest]


def _named_pair(table: Table) -> tuple[str, ...] | None:
    return next(filter(None, (find(table, names) for names in _PAIR_NAMES)), None)


def _beside_text(table: Table) -> list[str]:
    """Find, of two columns, the one that is not prose, even if it seldom repeats."""
    plain = [name for name in table.columns if not _is_prose(table, name, words=3)]
    is_id = any(name.casefold() in _ID_NAMES for name in plain)
    return plain if len(table.columns) == 2 and len(plain) == 1 and not is_id else []


def _sample(table: Table, name: str) -> list[str]:
    cells = table.columns[name][:_SAMPLE]
    return [] if _has_objects(cells) else list(filter(None, map(text_of, cells)))


def _has_objects(cells: Sequence[object]) -> bool:
    return any(isinstance(cell, dict) for cell in cells[:_SAMPLE])


def _has_words(table: Table, name: str) -> bool:
    """Tell even single words, and emoji, from ids, dates and numbers."""
    cells = _sample(table, name)
    wordy = sum(not cell.isascii() or 2 * sum(map(str.isalpha, cell)) > len(cell) for cell in cells)
    return 2 * wordy > len(cells)


def _is_text(table: Table, name: str) -> bool:
    return name.casefold() in (*_TEXT_NAMES, *_PROSE_NAMES) or _is_prose(table, name, words=3)


def _holds_names(table: Table, name: str) -> bool:
    """Say whether most cells look like `Ann Lee` or `Bo van Dam`."""
    cells = [cell.split() for cell in _sample(table, name)]
    named = sum(len(own) <= 4 and own[0][0].isupper() and own[-1][0].isupper() for own in cells)
    return 2 * named > len(cells) and name.casefold() not in _PROSE_NAMES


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
