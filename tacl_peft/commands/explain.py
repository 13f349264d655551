"""`predict --explain`: the labelled rows that are most like a text, by the model's own features."""

from collections.abc import Sequence

import numpy as np
from sklearn.preprocessing import normalize

from tacl_peft.console import status
from tacl_peft.data.task import LabelledRow, Texts, as_shown
from tacl_peft.engine.hardware import choose_device
from tacl_peft.errors import InputError
from tacl_peft.experiment.inputs import read_again
from tacl_peft.model.manifest import Manifest
from tacl_peft.model.opening import SavedModel
from tacl_peft.model.predictors import Unmerged
from tacl_peft.outputs import SIMILAR_ROWS, Similar
from tacl_peft.runs.rows import read_rows


class Explainer:
    """A run's model, with the features of the rows that it trained on."""

    def __init__(self, model: SavedModel, device: str) -> None:
        if isinstance(model.source, Manifest):
            raise InputError(
                f"{model.path} is an export, which holds none of your rows. Ask the run that it "
                f"came from: tacl-peft predict {model.source.run or 'RUN'} FILE --explain"
            )
        run = model.source.run
        run.target_result("--explain")
        self._rows: list[LabelledRow] = (
            read_rows(run.rows) if run.rows.exists() else read_again(run)[0].decoded()
        )
        if not self._rows:
            raise InputError(f"{run.path} has no labelled rows to show yet. Leave out --explain.")
        self.predictor = Unmerged(model.source, choose_device(device))
        _, vectors = self.predictor.encode([row.texts for row in self._rows])
        # Every text's features share a large offset, which would make them all look alike.
        self._centre = vectors.mean(0)
        self._vectors = normalize(vectors - self._centre)

    def answer(self, texts: Sequence[Texts]) -> tuple[np.ndarray, list[tuple[Similar, ...]]]:
        """Give the rows' logits, and each one's most similar labelled rows."""
        if not texts:
            return self.predictor.logits(texts), []
        logits, vectors = self.predictor.encode(texts)
        status().count_rows(len(texts))
        return logits, [self._nearest(vector) for vector in normalize(vectors - self._centre)]

    def _nearest(self, vector: np.ndarray) -> tuple[Similar, ...]:
        cosines = self._vectors @ vector
        return tuple(
            Similar(as_shown(self._rows[n].texts), self._rows[n].label, round(float(cosines[n]), 4))
            for n in np.argsort(-cosines, kind="stable")[:SIMILAR_ROWS]
        )
