"""Detect which columns of a table hold the texts and the label."""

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
_MULTILABEL_NAMES = ("label", "labels", *_LIST_NAMES)
_FLAGS = dict.fromkeys((1, "true", "yes", "y", "x", "\N{CHECK MARK}"), True)
_FLAGS |= dict.fromkeys((0, "false", "no", "n", ""), False)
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
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Hints:
    """How to read a data set, as set by the user or the catalogue. The rest is inferred."""

    text: tuple[str, ...] = ()
    label: str | None = None
    kind: KindName | None = None
    metric: str | None = None
    sheet: str | None = None
    header: bool | None = None
    lines: bool = False  # each line of the file is a text
    keeps_blanks: bool = False  # keep blank rows, so that outputs line up with inputs
    classes: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()  # the columns that a model was trained on
    # Whether a pair with an empty half is read. It comes from a setting, and not from the task.
    half_pairs: bool = field(default=True, compare=False)

    def has_text(self, cells: Sequence[str]) -> bool:
        """Say whether enough of a row's text cells are filled for the row to be used."""
        return any(cells) if self.half_pairs or len(cells) > 2 else all(cells)


def find(table: Table, names: Sequence[str]) -> tuple[str, ...] | None:
    """Look up columns, ignoring case. Return their actual names, or None if any is missing."""
    spellings = {name.casefold(): name for name in table.columns}
    matches = [name if name in table.columns else spellings.get(name.casefold()) for name in names]
    return tuple(filter(None, matches)) if all(matches) else None


def require(table: Table, name: str) -> str:
    if matches := find(table, [name]):
        return matches[0]
    raise InputError(f"{table.source} has no column {name!r}. {suggest(name, table.columns)}")


def label_column(table: Table, hints: Hints) -> str:
    """Pick the label column by the first rule that has candidates. Ask if it has several."""
    if hints.label:
        return require(table, hints.label)
    others = _label_candidates(table, hints.text)
    lists = [n for n in others if n.casefold() in ("labels", *_LIST_NAMES) or _has_lists(table, n)]
    repeating = [name for name in others if _repeats(table, name)]
    named = [name for name in others if name.casefold() in (*_LABEL_NAMES, *SCORE_NAMES)]
    # A known name may not settle it: a score is often metadata, and `topic` rivals `category`.
    only_scores = all(name.casefold() in SCORE_NAMES for name in named) and not _named_pair(table)
    rivals = [
        n for n in repeating if n.casefold() == "topic" or (only_scores and _has_words(table, n))
    ]
    for candidates in (
        lists if hints.kind == "multilabel" else [],
        [name for name in others if name.casefold() == "label"],
        [name for name in others if name in table.classes],
        named and named + [name for name in rivals if not _is_text(table, name)],
        repeating,
        _non_prose_of_two(table),
        lists,
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    advice = "Name it with --label."
    if len(flag_columns(table, hints.text)) > 1:
        advice += " If each column of 0 and 1 is a label, give --kind multilabel."
    raise NeedsHintError(
        f"Cannot tell which column of {table.source} is the label: found "
        f"{', '.join(map(repr, candidates or table.columns))}. {advice}"
    )


def parse_flag(cell: object) -> bool | None:
    """Parse a yes/no cell such as 1, `true`, `x` or an empty one. Return None for others."""
    text = text_of(cell).casefold()
    return _FLAGS.get(text if (number := number_in(text)) is None else number)


def flag_columns(table: Table, texts: Sequence[str]) -> list[str]:
    """List the columns of mostly yes/no cells. A few bad cells pass, to be reported later."""
    return [
        name
        for name in _label_candidates(table, texts)
        if _mostly([parse_flag(cell) is not None for cell in _sample(table, name)])
    ]


def has_label_column(table: Table, ignored: Sequence[str]) -> bool:
    return any(
        name.casefold() in _MULTILABEL_NAMES and name not in ignored for name in table.columns
    )


def _label_candidates(table: Table, texts: Sequence[str]) -> list[str]:
    """List all columns but the texts and the nested fields of a label, such as `tags.bug`."""
    parts = {name for name in table.inner if name.partition(".")[0].casefold() in _MULTILABEL_NAMES}
    return [name for name in table.columns if name not in texts and name not in parts]


def _has_lists(table: Table, name: str) -> bool:
    return any(isinstance(cell, list | np.ndarray) for cell in table.columns[name][:_SAMPLE_ROWS])


def text_columns(table: Table, named: Sequence[str], label: str | None) -> tuple[str, ...]:
    """Return the `named` columns, or else detect one text column or a pair. Ask if unsure."""
    if named:
        return tuple(require(table, name) for name in named)
    if (pair := _named_pair(table)) and label not in pair:
        return pair
    others = [
        name
        for name, cells in table.columns.items()
        if name != label and not _mirrors_label(table, name, label) and not _has_objects(cells)
    ]
    by_name = [name for name in others if name.rpartition(".")[2].casefold() in _TEXT_NAMES]
    non_labels = (name for name in others if name.casefold() not in _LABEL_NAMES)
    worded = others if len(table.columns) == 1 else [n for n in non_labels if _has_words(table, n)]
    sentences = [name for name in others if _is_prose(table, name, words=3)]
    phrases = [name for name in others if _is_prose(table, name, words=2)]
    guess = list(dict.fromkeys(by_name + sentences)) or phrases or worded
    if not guess:
        raise NeedsHintError(
            f"No column of {table.source} holds texts: found {', '.join(map(repr, table.columns))}."
            " If one does, name it with --text."
        )
    is_pair = len(guess) == 2 and not by_name and guess in (sentences, phrases)
    rivals = [] if by_name else _rival_texts(table, guess, phrases, worded)
    if (len(guess) == 1 or is_pair) and not rivals:
        return tuple(guess)
    raise NeedsHintError(
        f"Cannot tell which columns of {table.source} are the text: found "
        f"{', '.join(map(repr, dict.fromkeys(guess + rivals)))}. Name one or more with --text."
    )


def _rival_texts(
    table: Table, guess: list[str], phrases: list[str], worded: list[str]
) -> list[str]:
    """List other columns that are about as likely to be the text as the `guess` is."""
    if any(_holds_person_names(table, name) for name in guess):
        return [
            name for name in worded if name not in guess or not _holds_person_names(table, name)
        ]
    length = {name: fmean(map(len, _sample(table, name) or [""])) for name in guess + phrases}
    longest = max(length[name] for name in guess)
    return [name for name in phrases if name not in guess and 2 * length[name] > longest]


def _named_pair(table: Table) -> tuple[str, ...] | None:
    return next(filter(None, (find(table, names) for names in _PAIR_NAMES)), None)


def _non_prose_of_two(table: Table) -> list[str]:
    """In a two-column table, return the column that is neither prose nor an id."""
    plain = [name for name in table.columns if not _is_prose(table, name, words=3)]
    is_id = any(name.casefold() in _ID_NAMES for name in plain)
    return plain if len(table.columns) == 2 and len(plain) == 1 and not is_id else []


def _sample(table: Table, name: str) -> list[str]:
    cells = table.columns[name][:_SAMPLE_ROWS]
    return [] if _has_objects(cells) else list(filter(None, map(text_of, cells)))


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _has_objects(cells: Sequence[object]) -> bool:
    return any(isinstance(cell, dict) for cell in cells[:_SAMPLE_ROWS])


def _has_words(table: Table, name: str) -> bool:
    """Say whether most cells are words or emoji, rather than ids, dates or numbers."""
    cells = _sample(table, name)
    wordy = [not cell.isascii() or 2 * sum(map(str.isalpha, cell)) > len(cell) for cell in cells]
    return _mostly(wordy)


def _is_text(table: Table, name: str) -> bool:
    return name.casefold() in (*_TEXT_NAMES, *_PROSE_NAMES) or _is_prose(table, name, words=3)


def _holds_person_names(table: Table, name: str) -> bool:
    """Say whether most cells look like `Ann Lee` or `Bo van Dam`."""
    cells = [cell.split() for cell in _sample(table, name)]
    hits = [len(words) <= 4 and words[0][0].isupper() and words[-1][0].isupper() for words in cells]
    return _mostly(hits) and name.casefold() not in _PROSE_NAMES


def _repeats(table: Table, name: str) -> bool:
    cells = _sample(table, name)
    return 1 < len(set(cells)) <= len(cells) / 2


def _mirrors_label(table: Table, name: str, label: str | None) -> bool:
    """Say whether a column maps one-to-one to the label, as `label_text` does to `label`."""
    if name.casefold() in _TEXT_NAMES or label is None or label not in table.columns:
        return False
    if not _repeats(table, name):
        return False
    cells, labels = (list(map(text_of, table.columns[key][:_SAMPLE_ROWS])) for key in (name, label))
    return len(set(zip(cells, labels, strict=True))) == len(set(cells)) == len(set(labels))


def _is_prose(table: Table, name: str, words: int) -> bool:
    """Say whether most cells have at least `words` words, or use a script without spaces."""
    wordy = sum(
        (len(cell.split()) >= words or (not cell.isascii() and " " not in cell))
        and 2 * sum(map(str.isalpha, cell)) > len(cell)
        for cell in _sample(table, name)
    )
    return 2 * wordy > min(len(table), _SAMPLE_ROWS)
