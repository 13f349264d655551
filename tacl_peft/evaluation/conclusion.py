"""From what each part of a run found to its scores and its verdict."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from tacl_peft.data.leaks import row_hash
from tacl_peft.data.metrics import METRICS, is_constant
from tacl_peft.data.target import Target
from tacl_peft.data.task import Task
from tacl_peft.evaluation.resampling import Clusters
from tacl_peft.evaluation.verdict import DIRECT, interval, judge, mean_score, resampled_scores
from tacl_peft.runs.journal import Final
from tacl_peft.runs.predictions import Labels, Reliability, TestedRows
from tacl_peft.runs.result import Arm, OutOfScope, Rival, Scores, Verdict


def gather(target: Target, parts: Sequence[Mapping[Arm, Sequence[Final]]]) -> TestedRows:
    """Put the predictions of each part's finals end to end, as their rows are in its `test`."""
    task, test = target.task, target.test

    def predictions(arm: Arm) -> list[Labels]:
        seeds = zip(*(part[arm] for part in parts), strict=True)
        return [list(chain.from_iterable(final.predictions for final in seed)) for seed in seeds]

    def reliability(arm: Arm) -> list[Reliability]:
        # Finals from the first release have none.
        return list(
            map(Reliability.total, zip(*(p[arm][0].reliability for p in parts), strict=False))
        )

    return TestedRows(
        classes=list(test.classes),
        texts=list(map(list, test.texts)),
        labels=test.labels.tolist(),
        curriculum=predictions("curriculum"),
        direct=predictions("direct"),
        confidence={arm: [c for p in parts for c in p[arm][0].confidence] for arm in parts[0]},
        reliability={arm: own for arm in parts[0] if test.classes and (own := reliability(arm))},
        other=task.other_among(test.classes),
        other_is_class=task.other in task.kind.classes,
        pool=sorted(map(row_hash, target.whole.pool.texts)),
    )


def conclude(
    target: Target,
    rows: TestedRows,
    rivals: Sequence[Mapping[Rival, np.ndarray]],  # each part's predictions
    has_curriculum: bool,
) -> tuple[Scores, Verdict]:
    metric, (texts, labels, arms) = METRICS[target.task.metric], rows.to_score()
    if not has_curriculum:
        del arms["curriculum"]
    clusters = Clusters.of(texts, [len(part.test) for part in target.folds])
    means = {arm: mean_score(metric, labels, own) for arm, own in arms.items()}
    resampled = {arm: resampled_scores(metric, labels, own, clusters) for arm, own in arms.items()}
    verdict = judge([*means.values()], [*resampled.values()]) if has_curriculum else DIRECT
    scores = Scores(
        curriculum=means.get("curriculum", means["direct"]),
        direct=means["direct"],
        majority=target.task.majority_score(target.whole.pool.labels, labels),
        rows=len(labels),
        seeds=len(rows.direct),
        constant=[arm for arm, seeds in arms.items() if any(map(is_constant, seeds))],
        baselines={
            name: metric(labels, np.concatenate([part[name] for part in rivals])[rows.scored()])
            for name in rivals[0]
        },
        intervals={arm: list(interval(own)) for arm, own in resampled.items()},
        calibration_error={
            arm: [own.error for own in both] for arm, both in rows.reliability.items()
        },
        out_of_scope=_out_of_scope(target.task, rows, verdict.ship),
        near_copies=target.near_copies,
    )
    return scores, verdict


def _out_of_scope(task: Task, rows: TestedRows, arm: Arm) -> OutOfScope | None:
    if task.other is None:
        return None
    replies = rows.replies(arm)
    count = int(replies.out_of_scope.sum())
    return OutOfScope(task.other, count, rows.other_is_class, replies.auroc())
