"""The command `evaluate`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tacl_peft.data.loading import Origin
from tacl_peft.data.reading.labelled import choose_metric, read_test
from tacl_peft.data.spec import spec_of
from tacl_peft.data.splits import draw
from tacl_peft.engine.hardware import choose_device
from tacl_peft.inference.model import open_classifier, task_of
from tacl_peft.outputs import Evaluation
from tacl_peft.views.breakdown import break_down


def evaluate_rows(
    model: Path, name: str | None, data: Any, hints: Mapping[str, Any], device: str
) -> Evaluation:
    task, (spec, objects) = task_of(model, name), spec_of(data, hints)
    origin = Origin(spec, objects, like=task)
    task = replace(
        task, metric=choose_metric(task.name, spec.hints.metric or task.metric, task.kind)
    )
    rows = draw(read_test(task, origin.to_score(), origin.hints), spec.limit, seed=0)
    classifier = open_classifier(model, task, choose_device(device))
    predictions = task.kind.decide(classifier.logits(rows.texts))
    return Evaluation(
        spec.name,
        task.metric,
        task.score(rows.labels, predictions),
        task.majority_score(rows.labels, rows.labels),
        len(rows),
        *break_down([*task.kind.classes, *rows.unseen], rows.labels, predictions),
    )
