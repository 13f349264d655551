"""From what each part of a run found to its scores and its verdict."""

from collections.abc import Mapping, Sequence

import numpy as np

from tacl_peft.data.metrics import METRICS, is_constant
from tacl_peft.data.target import Target
from tacl_peft.data.task import Rows
from tacl_peft.evaluation.resampling import Clusters
from tacl_peft.evaluation.verdict import DIRECT, interval, judge, mean_score, resampled_scores
from tacl_peft.runs.entries import Final
from tacl_peft.runs.predictions import TestedRows
from tacl_peft.runs.result import Arm, Rival, Scores, Verdict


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


def conclude(
    target: Target,
    rows: TestedRows,
    rivals: Sequence[Mapping[Rival, list[float]]],  # each part's predictions
    has_curriculum: bool,
) -> tuple[Scores, Verdict]:
    metric, labels = METRICS[target.task.metric], np.array(rows.labels)
    arms: dict[Arm, np.ndarray] = {"direct": np.array(rows.direct)}
    if has_curriculum:
        arms = {"curriculum": np.array(rows.curriculum), **arms}
    clusters = Clusters.of(rows.texts, [len(part.test) for part in target.folds])
    means = {arm: mean_score(metric, labels, own) for arm, own in arms.items()}
    resampled = {arm: resampled_scores(metric, labels, own, clusters) for arm, own in arms.items()}
    scores = Scores(
        curriculum=means.get("curriculum", means["direct"]),
        direct=means["direct"],
        majority=target.task.majority_score(target.whole.pool.labels, labels),
        rows=len(labels),
        seeds=len(rows.direct),
        constant=[arm for arm, seeds in arms.items() if any(map(is_constant, seeds))],
        baselines={
            name: metric(labels, np.array([answer for part in rivals for answer in part[name]]))
            for name in rivals[0]
        },
        intervals={arm: list(interval(own)) for arm, own in resampled.items()},
    )
    return scores, judge([*means.values()], [*resampled.values()]) if has_curriculum else DIRECT
