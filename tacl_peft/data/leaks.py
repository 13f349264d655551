"""When two rows are the same: ignoring case, spaces, punctuation and the order of a pair."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # which imports this module
    from tacl_peft.data.task import Rows

_IGNORED = re.compile(r"[\W_]+")
_IGNORED_BYTES = bytes(code for code in range(128) if not chr(code).isalnum())
_TYPED_SYMBOLS = re.compile(r"(?<=[^\W\d])[+#]+(?!\w)|[:;]-?[()]")  # C++, C# and :-)


def row_key(texts: Sequence[str]) -> str:
    return "\t".join(sorted(_letters(text) + _symbols(text) for text in texts if text))


def letters_key(texts: Sequence[str]) -> str:
    """Give a key that ignores emoji too. Runs that were stored up to `31173fc` go by it."""
    return "\t".join(sorted(map(_letters, filter(None, texts))))


def row_hash(texts: Sequence[str]) -> str:
    """Give a short stand-in for a row's key."""
    return hashlib.sha256(row_key(texts).encode()).hexdigest()[:16]


def has_hash(rows: Iterable[Sequence[str]], hashes: Set[str]) -> np.ndarray:
    """Say for each row whether it is among a run's `hashes`. Those of older runs are shorter."""
    return np.array(
        [
            row_hash(texts) in hashes
            or hashlib.sha256(letters_key(texts).encode()).hexdigest()[:12] in hashes
            for texts in rows
        ],
        bool,
    )


def _symbols(text: str) -> str:
    """Give the emoji and other signs that carry meaning, as punctuation does not."""
    may_be_typed = "+" in text or "#" in text or ":" in text or ";" in text  # far faster to see
    typed = "".join(_TYPED_SYMBOLS.findall(text)) if may_be_typed else ""
    return typed if text.isascii() else typed + "".join(filter(_is_symbol, normalised(text)))


def _is_symbol(char: str) -> bool:
    # Cn is an emoji that is newer than this Python.
    return not char.isascii() and unicodedata.category(char).startswith(("S", "Cn"))


def normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _letters(text: str) -> str:
    if text.isascii():  # the same, and much faster
        return (text.encode().translate(None, _IGNORED_BYTES).decode() or text).lower()
    text = normalised(text)
    # In many scripts the vowels are marks, which `\w` leaves out.
    kept = _IGNORED.sub(_marks, text)
    return kept or text  # a text of emoji alone is not every other such text


def _marks(match: re.Match[str]) -> str:
    return "".join(char for char in match[0] if unicodedata.category(char).startswith("M"))


def keys_of(rows: "Rows") -> set[str]:
    return set(map(row_key, rows.texts))


def without(rows: "Rows", keys: Set[str], halves: bool = False) -> "Rows":
    """Drop the rows that have these keys. With `halves`, also the pairs of which one text does."""

    def repeats(texts: Sequence[str]) -> bool:
        key = row_key(texts)
        return key in keys or (halves and not keys.isdisjoint(key.split("\t")))

    return rows.take(n for n, texts in enumerate(rows.texts) if not repeats(texts))
