"""When two rows are the same: ignoring case, spaces, punctuation and the order of a pair."""

import hashlib
import re
import unicodedata
from collections.abc import Set

from tacl_peft.data.task import Rows, Texts

_IGNORED = re.compile(r"[\W_]+")
_IGNORED_BYTES = bytes(code for code in range(128) if not chr(code).isalnum())


def row_key(texts: Texts) -> str:
    return "\t".join(sorted(map(_letters, filter(None, texts))))


def row_hash(texts: Texts) -> str:
    """Give a short stand-in for a row's key."""
    return hashlib.sha256(row_key(texts).encode()).hexdigest()[:12]


def _letters(text: str) -> str:
    if text.isascii():  # the same, and much faster
        return (text.encode().translate(None, _IGNORED_BYTES).decode() or text).lower()
    text = unicodedata.normalize("NFKC", text).casefold()
    # In many scripts the vowels are marks, which `\w` leaves out.
    kept = _IGNORED.sub(_marks, text)
    return kept or text  # a text of emoji alone is not every other such text


def _marks(match: re.Match[str]) -> str:
    return "".join(char for char in match[0] if unicodedata.category(char).startswith("M"))


def keys_of(rows: Rows) -> set[str]:
    return set(map(row_key, rows.texts))


def without(rows: Rows, keys: Set[str], halves: bool = False) -> Rows:
    """Drop the rows that have these keys. With `halves`, also the pairs of which one text does."""

    def repeats(texts: Texts) -> bool:
        key = row_key(texts)
        return key in keys or (halves and not keys.isdisjoint(key.split("\t")))

    return rows.take(n for n, texts in enumerate(rows.texts) if not repeats(texts))
