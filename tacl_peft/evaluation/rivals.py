"""What a short script would score: a linear model on TF-IDF, and one on the frozen base."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tacl_peft.data.target import Part
from tacl_peft.data.task import Task
from tacl_peft.runs.result import Rival
from tacl_peft.training.tuner import Tuner

_STRENGTHS = (10, 1, 100)  # scikit-learn's C, for rows of length 1; of equals, the first wins


def rival_predictions(part: Part, tuner: Tuner) -> dict[Rival, list[float]]:
    """Train each rival on the part's pool, which also chooses its penalty, and answer the test."""
    if not part.test:
        return {"tfidf": [], "frozen": []}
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
    (test,) = tuner.features([{}], tuner.engine.base.tokenize(part.test.texts))
    centre = pool.mean(0, dtype=float)
    length = np.linalg.norm(pool - centre, axis=1).mean() or 1
    return (pool - centre) / length, (test - centre) / length


def _on_vectors(task: Task, strength: float, **options: Any) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge

    if not task.kind.classes:
        return Ridge(1 / strength)
    weights = "balanced" if task.metric == "macro_f1" else None
    return LogisticRegression(C=strength, class_weight=weights, max_iter=500, **options)


def _on_words(task: Task, strength: float) -> Any:
    """Take one class against the rest, since a softmax over so many features takes minutes."""
    from sklearn.multiclass import OneVsRestClassifier

    model = _on_vectors(task, strength, solver="liblinear", dual=True, random_state=0)
    return OneVsRestClassifier(model) if task.kind.classes else model


def _answers(tuner: Tuner, make: Callable[[Task, float], Any], pool: Any, test: Any) -> list[float]:
    task, labels = tuner.task, tuner.examples.labels

    def held_out(strength: float) -> float:
        said = [make(task, strength).fit(pool[h.train], labels[h.train]) for h in tuner.halves]
        answers = [model.predict(pool[h.held]) for model, h in zip(said, tuner.halves, strict=True)]
        truth = [labels[half.held] for half in tuner.halves]
        return task.score(np.concatenate(truth), np.concatenate(answers)) if truth else 0

    # Its warnings of many classes or slow convergence are nothing that a user could act on.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = make(task, max(_STRENGTHS, key=held_out)).fit(pool, labels)
    return list(model.predict(test).tolist())
