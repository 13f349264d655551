"""Predictions as CSV or JSON Lines, beside the columns that they were made from."""

import csv
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from tacl_peft.data.reading.table import is_missing
from tacl_peft.errors import InputError
from tacl_peft.files import check_writable
from tacl_peft.outputs import Prediction
from tacl_peft.views.tables import csv_cell

_SUFFIXES = (".csv", ".jsonl")


def check_output(output: Path, data: object) -> None:
    if output.suffix.lower() not in _SUFFIXES or output.is_dir():
        raise InputError(
            f"Cannot write {output}: give a file that ends in {' or '.join(_SUFFIXES)}."
        )
    if (
        isinstance(data, str | os.PathLike)
        and output.resolve() == Path(data).expanduser().resolve()
    ):
        raise InputError(f"{output} is the input file. Choose another -o.")
    check_writable(output.parent)


class PredictionWriter:
    """Writes predictions a chunk at a time. In CSV, the first chunk decides the columns."""

    def __init__(self, file: TextIO, as_json: bool, top_k: int, several: Sequence[str]) -> None:
        """`several` are the classes, if a row may have several."""
        self._file, self._as_json, self._top_k = file, as_json, top_k
        self._several, self._columns = several, list[str]()

    def write(self, predictions: Sequence[Prediction]) -> None:
        records = list(map(self._record, predictions))
        if self._as_json:
            self._file.writelines(json.dumps(record, default=str) + "\n" for record in records)
        else:
            self._write_csv(records)
        self._file.flush()

    def _write_csv(self, records: list[dict[str, object]]) -> None:
        writer, shown = csv.writer(self._file, lineterminator="\n"), self._file.isatty()
        if not records:
            return
        if not self._columns:
            self._columns = list(records[0])
            writer.writerow(csv_cell(name, shown) for name in self._columns)
        if late := records[0].keys() - set(self._columns):
            raise InputError(
                f"The column {min(late)!r} first appears late in the input, where CSV cannot add "
                "it. Write JSON Lines, with --json or -o FILE.jsonl."
            )
        writer.writerows(
            (csv_cell(own.get(name), shown) for name in self._columns) for own in records
        )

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
            answer = {"labels": "; ".join(prediction.labels or ())}
            answer |= {f"score:{own}": (prediction.scores or {}).get(own) for own in self._several}
        if self._top_k and self._as_json:
            return answer | {"top": [{"label": a, "score": b} for a, b in prediction.top]}
        for rank, (label, score) in enumerate(prediction.top or [(None, None)] * self._top_k, 1):
            answer |= {f"label_{rank}": label, f"score_{rank}": score}
        return answer
