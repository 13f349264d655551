"""Self-training: a model labels the unlabelled texts, and its head trains on the surest.

On tuning targets, fine-tuning on them too scored about the same, in twice the time.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit, softmax
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from torch import Tensor

from tacl_peft.data.kinds import Kind
from tacl_peft.data.task import Rows
from tacl_peft.engine.heads import logits_of, without_head
from tacl_peft.engine.job import Trained, Weights
from tacl_peft.store import checksum
from tacl_peft.training.fold import Fold

_SHARES = 0.25, 0.5, 0.75  # of each class's texts, that the rounds take
_NEIGHBOURS, _HOPS = 10, 3
_NAME_SHARPNESS = 8  # from cosines with the labels' names to logits
_GUESSED_WEIGHT = 512  # in real rows, of all the guessed ones together; or as many as there are


def self_train(fold: Fold, real: Rows, teacher: Weights) -> Trained:
    """Give the teacher a new head, in rounds that each take more of its guesses as labels."""
    engine, kind, texts = fold.engine(), fold.task.kind, list(fold.unlabelled)
    encoder, every_text = without_head(teacher), [*real.texts, *texts, *fold.name_texts]
    features = torch.tensor(
        fold.cache.features(engine, {checksum(encoder): encoder}, every_text)[0]
    )
    if not features.isfinite().all():
        return None
    known, unknown, names = features.split([len(real), len(texts), len(fold.name_texts)])
    centred = normalize(unknown - unknown.mean(0))
    logits = logits_of(engine.base.head, teacher, unknown)
    if real.are_all_seen:
        # Names are unlike texts, which skews a head on them alone. So each gets its own centre.
        logits = _NAME_SHARPNESS * centred @ normalize(names - names.mean(0)).T
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(texts))).fit(centred)
    neighbours = search.kneighbors(centred, return_distance=False)
    prior = (kind.counts(real.labels) + 0.5) / (len(real) + 1)
    for share in _SHARES:
        chosen, labels = _surest(kind, _smoothed(_aligned(kind, logits, prior), neighbours), share)
        guessed = Rows([texts[row] for row in chosen], labels, kind)
        head = _fit_head(fold, real, guessed, torch.cat([known, unknown[chosen], names]))
        logits = logits_of(engine.base.head, head, unknown)
    return encoder | head


def _fit_head(fold: Fold, real: Rows, guessed: Rows, features: Tensor) -> dict[str, Tensor]:
    """Fit a head to both kinds of row, given their features and then those of the names."""
    labels = np.concatenate([real.labels, guessed.labels])
    pool = Rows([*real.texts, *guessed.texts], labels, real.kind)
    both = Fold(fold.config, fold.task, pool, fold.label_texts, fold.engine)
    job = both.job({}, np.arange(len(labels)), steps=1, rate=0, seed=0)
    share = max(len(real), _GUESSED_WEIGHT) / len(guessed)
    weights = [fold.row_weights(real.labels), share * fold.row_weights(guessed.labels)]
    return fold.head_for(replace(job, row_weights=np.concatenate(weights)), features)


def _aligned(kind: Kind, logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Give probabilities whose classes are nearer to their shares of the labelled rows.

    Or each round would hand the likelier classes yet more rows.
    """
    if kind.several:  # each label goes to as large a share of the texts as it has of the rows
        cuts = [
            np.quantile(column, 1 - share) for column, share in zip(logits.T, prior, strict=True)
        ]
        return expit(logits - cuts)
    shift = np.zeros(len(prior))
    for _ in range(5):
        shift += np.log(prior / softmax(logits + shift, axis=1).mean(0).clip(min=1e-12))
    return softmax(logits + shift / 2, axis=1)  # half of the way, since a few rows are no census


def _smoothed(probabilities: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Mix each text's probabilities with its neighbours', as label propagation does."""
    smoothed = probabilities
    for _ in range(_HOPS):
        smoothed = (probabilities + smoothed[neighbours].mean(1)) / 2
    return smoothed


def _surest(kind: Kind, probabilities: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the numbers of the surest `share` of each class's texts, and their labels."""
    labels = kind.decide(probabilities - 0.5)
    doubts = -np.abs(probabilities - 0.5).min(1) if kind.several else -probabilities.max(1)
    order = np.argsort(doubts, kind="stable")
    strata = kind.strata(labels)[order]
    by_class = (order[strata == stratum] for stratum in np.unique(strata))
    chosen = np.concatenate([rows[: max(1, int(share * len(rows)))] for rows in by_class])
    return chosen, labels[chosen]
