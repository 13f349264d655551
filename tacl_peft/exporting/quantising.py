"""What rounding a model to int8 cost, and what it saved."""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from tacl_peft.data.metrics import differ
from tacl_peft.data.task import Texts
from tacl_peft.errors import TaclError
from tacl_peft.exporting.classifiers import Predictor, sample_texts
from tacl_peft.exporting.run_model import RunModel
from tacl_peft.outputs import Quantised
from tacl_peft.runs.result import Result

_MOST_TESTED, _MOST_TIMED = 5000, 50


def cost_of_rounding(model: RunModel, both: Sequence[Predictor], sizes: Sequence[int]) -> Quantised:
    """Compare the model before and after, on the run's test rows if it keeps any."""
    task, result, labels = model.task, model.result, None
    texts = sample_texts(task)
    if isinstance(result, Result) and model.tested.texts:
        tested, labels, _ = model.tested.to_score()
        texts, labels = list(map(tuple, tested[:_MOST_TESTED])), labels[:_MOST_TESTED]
    logits = [own.logits(texts) for own in both]
    if not np.isfinite(logits).all():
        raise TaclError("In int8 the logits are not finite, so nothing was written. Try onnx.")
    found = Quantised(list(sizes), [_milliseconds(own, texts[:_MOST_TIMED]) for own in both])
    if labels is None or not isinstance(result, Result):
        return found
    said = [task.kind.decide(own) for own in logits]
    return replace(
        found,
        rows=len(texts),
        changed=int(differ(*said).sum()) if task.kind.classes else None,
        metric=task.metric,
        scores=[] if result.folds else [task.score(labels, own) for own in said],
        trained_on=bool(result.folds),
    )


def _milliseconds(predictor: Predictor, texts: Sequence[Texts]) -> float:
    """Time calls of one row, with the tokenizer."""
    seconds = []
    for row in texts:
        started = time.perf_counter()
        predictor.logits([row])
        seconds.append(time.perf_counter() - started)
    return round(1000 * median(seconds), 2)
