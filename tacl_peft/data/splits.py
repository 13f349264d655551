"""Drawing and splitting rows, stratified and by seed alone."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from tacl_peft.data.kinds import FEWEST_TO_SPLIT
from tacl_peft.data.leaks import row_key
from tacl_peft.data.task import Rows

HoldOut = Callable[[Rows, float, int], tuple[np.ndarray, np.ndarray]]

_MOST_ROWS_COMPARED = 5000  # each with each


def draw(rows: Rows, limit: int | None, seed: int) -> Rows:
    """Shuffle so that every prefix has the classes in proportion, and keep the first `limit`."""
    random, strata = np.random.default_rng([seed, 1]), rows.kind.strata(rows.labels)
    shuffled = random.permutation(len(rows))
    places = np.zeros(len(rows))
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        places[members] = (np.arange(len(members)) + random.random()) / len(members)
        places[members[0]] = -1  # a rare class is not lost to a limit
    return rows.take(np.argsort(places, kind="stable")[:limit])


def hold_out(rows: Rows, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the rows to keep, and of those to hold out."""
    groups, classes = _splittable(rows, seed)
    held = [
        leader
        for members in classes
        for leader in members[: np.clip(round(share * len(members)), 1, len(members) - 1)]
    ]
    is_held = np.isin(groups, held)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


class SharedSplit:
    """Holds rows out of several tasks. A text stays on the side where an earlier task put it."""

    def __init__(self) -> None:
        self._is_held: dict[str, bool] = {}

    def __call__(self, rows: Rows, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        keys = list(map(row_key, rows.texts))
        if new := [number for number, key in enumerate(keys) if key not in self._is_held]:
            kept, held = hold_out(rows.take(new), share, seed)
            self._is_held |= {keys[new[n]]: False for n in kept}
            self._is_held |= {keys[new[n]]: True for n in held}
        is_held = np.array([self._is_held[key] for key in keys])
        return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def fold_numbers(rows: Rows, count: int, seed: int, likeness: float = 1) -> np.ndarray:
    """Give the fold that holds each row out, or -1 for a row that always stays in training.

    Rows of one class that are more alike than `likeness` share a fold, as duplicates do.
    """
    groups, classes = _splittable(rows, seed, likeness)
    dealt = np.concatenate([np.zeros(0, int), *classes])
    by_leader = np.full(len(rows), -1)
    by_leader[dealt] = np.arange(len(dealt)) % count
    return by_leader[groups]


def _splittable(rows: Rows, seed: int, likeness: float = 1) -> tuple[np.ndarray, list[np.ndarray]]:
    """Group the rows. Duplicates follow their first row, the leader; a tiny class is left out.

    Returns each row's leader, and the shuffled leaders of each class that may be split.
    """
    first_of: dict[str, int] = {}
    groups = np.array([first_of.setdefault(row_key(t), n) for n, t in enumerate(rows.texts)])
    strata = rows.kind.strata(rows.labels)
    if likeness < 1 and len(rows) <= _MOST_ROWS_COMPARED:
        near = _near_leaders(rows, groups, likeness)
        # A class whose rows all follow one pattern would else never be tested.
        sizes = Counter(strata[np.unique(near)].tolist())
        groups = np.where([sizes[own] >= FEWEST_TO_SPLIT for own in strata[groups]], near, groups)
    leaders = np.random.default_rng([seed, 2]).permutation(np.unique(groups))
    classes = [leaders[strata[leaders] == stratum] for stratum in np.unique(strata)]
    return groups, [members for members in classes if len(members) >= FEWEST_TO_SPLIT]


def _near_leaders(rows: Rows, leaders: np.ndarray, likeness: float) -> np.ndarray:
    """Have each leader follow the first that is like it. Likeness is not passed along a chain."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), use_idf=False)
    vectors, strata = (
        trigrams.fit_transform(map(" ".join, rows.texts)),
        rows.kind.strata(rows.labels),
    )
    follows = np.full(len(rows), -1)
    for row in np.unique(leaders):
        if follows[row] < 0:
            is_alike = vectors @ vectors[row].toarray()[0] > likeness
            follows[is_alike & (strata == strata[row]) & (follows < 0)] = row
            follows[row] = row
    return follows[leaders]
