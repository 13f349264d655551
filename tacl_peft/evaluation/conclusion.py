"""From what each part of a run found to its scores and its verdict."""

from collections.abc import Mapping, Sequence

import numpy as np

from tacl_peft.data.metrics import METRICS, is_constant
from tacl_peft.data.target import Target
from tacl_peft.data.task import Rows
from tacl_peft.evaluation.verdict import DIRECT, judge, mean_score
from tacl_peft.runs.entries import Final
from tacl_peft.runs.predictions import TestedRows
from tacl_peft.runs.result import Arm, Scores, Verdict


def gather(test: Rows, parts: Sequence[Mapping[Arm, Sequence[Final]]]) -> TestedRows:
    """Put the predictions of each part's finals end to end, as their rows are in `test`."""

    def predictions(arm: Arm) -> list[list[float]]:
        seeds = zip(*(part[arm] for part in parts), strict=True)
        return [[answer for final in seed for answer in final.predictions] for seed in seeds]

    return TestedRows(
        classes=[*test.kind.classes, *test.unseen],
        texts=list(map(list, test.texts)),
        labels=test.labels.tolist(),
        curriculum=predictions("curriculum"),
        direct=predictions("direct"),
        confidence={arm: [c for p in parts for c in p[arm][0].confidence] for arm in parts[0]},
    )


def conclude(target: Target, rows: TestedRows, has_curriculum: bool) -> tuple[Scores, Verdict]:
    metric, labels = METRICS[target.task.metric], np.array(rows.labels)
    curriculum, direct = np.array(rows.curriculum), np.array(rows.direct)
    trained: dict[Arm, np.ndarray] = {"direct": direct}
    if has_curriculum:
        trained = {"curriculum": curriculum, "direct": direct}
    scores = Scores(
        curriculum=mean_score(metric, labels, curriculum),
        direct=mean_score(metric, labels, direct),
        majority=target.task.majority_score(target.whole.pool.labels, labels),
        rows=len(labels),
        seeds=len(direct),
        constant=[arm for arm, seeds in trained.items() if any(map(is_constant, seeds))],
    )
    return scores, judge(metric, labels, curriculum, direct) if has_curriculum else DIRECT
