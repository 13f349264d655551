"""Predictions as records, beside the columns that they were made from."""

from collections.abc import Sequence

from tacl_peft.data.reading.table import is_missing
from tacl_peft.outputs import Prediction
from tacl_peft.views.table_files import JsonLinesWriter, TableWriter
from tacl_peft.views.tables import labels_cell


class PredictionWriter:
    """Lays predictions out for a format: nested in JSON, and one value a column in the others."""

    def __init__(self, writer: TableWriter, top_k: int, several: Sequence[str]) -> None:
        """`several` are the classes, if a row may have several."""
        self._writer, self._top_k, self._several = writer, top_k, several
        self._as_json = isinstance(writer, JsonLinesWriter)

    def write(self, predictions: Sequence[Prediction]) -> None:
        self._writer.write(list(map(self._record, predictions)))

    def _record(self, prediction: Prediction) -> dict[str, object]:
        """Put the answer after the input, whose own `label` or `score` gets `input_` before it."""
        answer, record = self._answer(prediction), {}
        for column, cell in prediction.row.items():
            name = column
            while name in answer or (name != column and name in prediction.row):
                name = f"input_{name}"
            record[name] = None if is_missing(cell) else cell  # NaN is not JSON
        return record | answer

    def _answer(self, prediction: Prediction) -> dict[str, object]:
        answer: dict[str, object] = {"label": prediction.label, "score": prediction.score}
        if self._several and self._as_json:
            answer = {"labels": prediction.labels, "scores": prediction.scores}
        elif self._several:
            labels, has_lists = prediction.labels or (), self._writer.has_lists
            answer = {"labels": labels if has_lists else labels_cell(labels, self._several)}
            answer |= {f"score:{own}": (prediction.scores or {}).get(own) for own in self._several}
        if self._top_k and self._as_json:
            return answer | {"top": [{"label": a, "score": b} for a, b in prediction.top]}
        for rank, (label, score) in enumerate(prediction.top or [(None, None)] * self._top_k, 1):
            answer |= {f"label_{rank}": label, f"score_{rank}": score}
        return answer
