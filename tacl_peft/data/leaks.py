"""When two rows count as the same: duplicates, and near-copies."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # which imports this module
    from tacl_peft.data.task import Rows

_IGNORED = re.compile(r"[\W_]+")
_IGNORED_BYTES = bytes(code for code in range(128) if not chr(code).isalnum())
_TYPED_SYMBOLS = re.compile(r"(?<=[^\W\d])[+#]+(?!\w)|[:;]-?[()]")  # C++, C# and :-)

_NGRAM, _MIN_JACCARD = 4, 0.5
_MOST_CHARACTERS = 2500  # of a row, which is about as far as a model reads
# An n-gram in more of the texts than both of these is of a stop word, or of a signature.
_COMMON_SHARE, _COMMON_TEXTS = 0.1, 20
_BANDS, _HASHES_PER_BAND = 32, 3  # a pair at the threshold shares a band 99 times in 100

# A word runs to a space or to punctuation. Thai, Khmer, Japanese and Chinese have no spaces.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2010-\u205e\u3001-\u3020{_UNSPACED}]+")
_HAS_DIGIT = re.compile(r"\d")


def row_key(texts: Sequence[str]) -> str:
    """Give a key that duplicates share. It ignores case, spaces, punctuation and a pair's order."""
    return "\t".join(sorted(_letters(text) + _symbols(text) for text in texts if text))


def letters_key(texts: Sequence[str]) -> str:
    """Give a key that ignores emoji too."""
    return "\t".join(sorted(map(_letters, filter(None, texts))))


def row_hash(texts: Sequence[str]) -> str:
    """Give a short stand-in for a row's key."""
    return hashlib.sha256(row_key(texts).encode()).hexdigest()[:16]


def has_hash(rows: Iterable[Sequence[str]], hashes: Iterable[str]) -> np.ndarray:
    """Say for each row whether its `row_hash` is among `hashes`."""
    known = set(hashes)
    return np.array([row_hash(texts) in known for texts in rows], bool)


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


def near_copy_groups(rows: Sequence[Sequence[str]]) -> np.ndarray:
    """Give each row the number of the first row in its group, in time linear in the text.

    Two rows are linked if they are duplicates, or if they share half of their character n-grams,
    numbers and common n-grams aside. A group is all the rows that links connect.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    duplicates, words = first_equal(list(map(row_key, rows))), list(map(_words, rows))
    same_words = first_equal([text or number for number, text in enumerate(words)])
    distinct = np.unique(same_words)
    similar = distinct[_similar_pairs([words[number] for number in distinct])]
    numbers = np.arange(len(rows))
    links = np.hstack([[numbers, duplicates], [numbers, same_words], similar])
    graph = coo_array((np.ones(links.shape[1], bool), links), shape=(len(rows), len(rows)))
    return first_equal(connected_components(graph, directed=False)[1].tolist())


def has_near_copy(rows: Sequence[Sequence[str]], among: Sequence[Sequence[str]]) -> np.ndarray:
    """Say for each of `rows` whether it is in a group with one of `among`."""
    return near_copy_groups([*among, *rows])[len(among) :] < len(among)


def first_equal(values: Sequence[Any]) -> np.ndarray:
    """Give the position at which each value first occurs."""
    firsts: dict[Any, int] = {}
    return np.array([firsts.setdefault(value, n) for n, value in enumerate(values)], int)


def _words(texts: Sequence[str]) -> str:
    """Give a row's words in lower case, less those that hold a digit, as ids and dates do."""
    text = " ".join(text[: _MOST_CHARACTERS // len(texts)] for text in texts)
    words = _WORD.findall(normalised(text))
    return " ".join(word for word in words if word.isalpha() or not _HAS_DIGIT.search(word))


def _ngrams(text: str) -> list[str]:
    padded = f" {text} "
    return [padded[start : start + _NGRAM] for start in range(len(padded) - _NGRAM + 1)]


def _similar_pairs(texts: Sequence[str]) -> np.ndarray:
    """Find the pairs of texts whose n-grams overlap enough, as positions in `texts`: [2, pairs]."""
    from sklearn.feature_extraction.text import CountVectorizer

    if not any(map(_ngrams, texts)):
        return np.zeros((2, 0), int)
    ngrams = CountVectorizer(analyzer=_ngrams, binary=True, dtype=np.int8).fit_transform(texts)
    ngrams = ngrams[:, ngrams.getnnz(0) <= max(_COMMON_TEXTS, _COMMON_SHARE * len(texts))]
    filled = np.flatnonzero(ngrams.getnnz(1))
    ngrams, pairs = ngrams[filled], [np.zeros((2, 0), int)]
    sizes = ngrams.getnnz(1)
    for first, second in _candidate_pairs(ngrams):
        shared = ngrams[first].multiply(ngrams[second]).getnnz(1)
        is_similar = shared >= _MIN_JACCARD * (sizes[first] + sizes[second] - shared)
        pairs.append(np.stack([first, second])[:, is_similar])
    return filled[np.hstack(pairs)]


def _candidate_pairs(ngrams: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the pairs of rows that share a band of MinHash values (Broder 1997), band by band.

    Within a bucket only neighbours are paired, so that a large bucket is not quadratic.
    """
    random = np.random.default_rng(0)
    for _ in range(_BANDS if ngrams.nnz else 0):
        hashes = (random.permutation(ngrams.shape[1]) for _ in range(_HASHES_PER_BAND + 1))
        minima = [
            np.minimum.reduceat(ranks[ngrams.indices], ngrams.indptr[:-1]) for ranks in hashes
        ]
        # The extra hash only orders a bucket, so that the most alike in it are neighbours.
        order = np.lexsort(minima)
        same_bucket = ~np.diff(np.array(minima[1:])[:, order]).any(0)
        yield order[:-1][same_bucket], order[1:][same_bucket]
