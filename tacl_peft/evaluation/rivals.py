"""What a short script would score: a linear model on TF-IDF, and one on the frozen base."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

from tacl_peft.data.target import Part
from tacl_peft.data.task import Task
from tacl_peft.runs.result import Rival
from tacl_peft.training.calibration import choose_cuts
from tacl_peft.training.tuner import Tuner

_STRENGTHS = (10, 1, 100)  # scikit-learn's C, for rows of length 1; of equals, the first wins


def rival_predictions(part: Part, tuner: Tuner) -> dict[Rival, np.ndarray]:
    """Train each rival on the part's pool, which also chooses its penalty, and answer the test."""
    if not part.test:
        return {"tfidf": part.test.labels, "frozen": part.test.labels}  # none, in the right shape
    return {
        "tfidf": _answers(tuner, _on_words, *_tfidf(part)),
        "frozen": _answers(tuner, _on_vectors, *_frozen(part, tuner)),
    }


def _tfidf(part: Part) -> tuple[Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    words = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    pool, test = (list(map(" ".join, rows.texts)) for rows in (part.pool, part.test))
    both = make_union(words, letters)
    return both.fit_transform(pool) / 2**0.5, both.transform(test) / 2**0.5


def _frozen(part: Part, tuner: Tuner) -> tuple[Any, Any]:
    (pool,) = tuner.features([{}])
    (test,) = tuner.features([{}], tuner.engine.base.uncut.tokenize(part.test.texts))
    centre = pool.mean(0, dtype=float)
    length = np.linalg.norm(pool - centre, axis=1).mean() or 1
    return (pool - centre) / length, (test - centre) / length


def _on_vectors(task: Task, strength: float) -> Any:
    return _linear(task, strength, one_against_rest=task.kind.several)


def _on_words(task: Task, strength: float) -> Any:
    """Take one class against the rest, since a softmax over so many features takes minutes."""
    options = {"solver": "liblinear", "dual": True, "random_state": 0}
    return _linear(task, strength, one_against_rest=True, **options)


def _linear(task: Task, strength: float, one_against_rest: bool, **options: Any) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.multiclass import OneVsRestClassifier

    if not task.kind.classes:
        return Ridge(1 / strength)
    weights = "balanced" if task.metric == "macro_f1" and not task.kind.several else None
    model = LogisticRegression(C=strength, class_weight=weights, max_iter=500, **options)
    return OneVsRestClassifier(model) if one_against_rest else model


def _answers(tuner: Tuner, make: Callable[[Task, float], Any], pool: Any, test: Any) -> np.ndarray:
    """Choose a penalty on the halves of the pool, and for several labels thresholds, as we do."""
    task, labels, halves = tuner.task, tuner.examples.labels, tuner.halves

    def said(strength: float, train: np.ndarray, rows: Any) -> np.ndarray:
        model = make(task, strength).fit(pool[train], labels[train])
        return logit(model.predict_proba(rows)) if task.kind.several else model.predict(rows)

    def decided(found: np.ndarray, cuts: list[float]) -> np.ndarray:
        return task.kind.decide(found - np.array(cuts or 0)) if task.kind.several else found

    def held_out(strength: float) -> tuple[float, list[float]]:
        if not halves:
            return 0, []
        found = np.concatenate([said(strength, half.train, pool[half.held]) for half in halves])
        truth = np.concatenate([labels[half.held] for half in halves])
        cuts = choose_cuts(task, found, truth) if task.kind.several else []
        return task.score(truth, decided(found, cuts)), cuts

    # Its warnings of many classes or slow convergence are nothing that a user could act on.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        tried = {strength: held_out(strength) for strength in _STRENGTHS}
        best = max(tried, key=lambda strength: tried[strength][0])
        return decided(said(best, np.arange(len(labels)), test), tried[best][1])
