"""One pass over the whole pool for each public node, which then serves every outer fold."""

from collections.abc import Mapping

import numpy as np

from tacl_peft.data.task import Rows
from tacl_peft.engine.job import Weights
from tacl_peft.training.tuner import Tuner

_MOST_BYTES = 500_000_000  # past this, a fold encodes the pool again


class PoolFeatures:
    """Keeps the features of nodes that never saw the target, and so are alike in all folds."""

    def __init__(self, whole: Rows) -> None:
        self._texts = whole.texts
        self._places = {texts: place for place, texts in enumerate(whole.texts)}
        self._kept: dict[tuple[str, str, str | None], np.ndarray] = {}

    def of(self, tuner: Tuner, nodes: Mapping[str | None, Weights]) -> list[np.ndarray]:
        """Give the features of the tuner's pool under each node. None is the root."""
        engine = tuner.engine
        keys = {node: (engine.base.fingerprint, engine.recipe.pooling, node) for node in nodes}
        found = dict(self._kept)
        if new := [node for node in nodes if keys[node] not in found]:
            features = tuner.features([nodes[n] for n in new], engine.base.tokenize(self._texts))
            found |= zip((keys[node] for node in new), features, strict=True)
        if sum(features.nbytes for features in found.values()) <= _MOST_BYTES:
            self._kept = found
        rows = [self._places[texts] for texts in tuner.pool.texts]
        return [found[key][rows] for key in keys.values()]
