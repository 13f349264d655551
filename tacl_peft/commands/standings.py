"""From finished runs to tables of scores and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tacl_peft.config.schema import CompareConfig
from tacl_peft.data.metrics import METRICS, accuracy
from tacl_peft.evaluation.resampling import Clusters
from tacl_peft.evaluation.verdict import gain, interval, mean_score, resampled_scores
from tacl_peft.runs.comparison import Cell, Charge, Figures, Interval, Line, Standings
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import Trial, read_entries
from tacl_peft.runs.result import Result


@dataclass(frozen=True)
class ScoredRun:
    result: Result
    trials: list[Trial]
    accuracy: float | None
    scores: np.ndarray  # [RESAMPLES]
    gains: np.ndarray


def score_run(run: RunFolder) -> ScoredRun:
    """Read a finished run, and resample its scores just as its verdict did."""
    result, rows = run.search_result(), run.tested_rows()
    texts, labels, by_arm = rows.to_score()
    arms = by_arm["curriculum"], by_arm["direct"]
    clusters = Clusters.of(texts, [fold.rows for fold in result.folds])
    scores = [resampled_scores(METRICS[result.metric], labels, arm, clusters) for arm in arms]
    return ScoredRun(
        result,
        [entry for entry in read_entries(run.journal) if isinstance(entry, Trial)],
        mean_score(accuracy, labels, arms[0]) if rows.classes else None,
        scores[0],
        gain(*scores),
    )


def make_tables(
    grid: CompareConfig, cells: Sequence[Cell], finished: Mapping[str, ScoredRun]
) -> list[Standings]:
    choices = {repr(cell.settings): cell.settings for cell in cells}
    targets = list(dict.fromkeys(cell.target for cell in cells))
    tables = []
    for varied in choices.values():
        seeds: dict[tuple[str, str], list[ScoredRun]] = {}
        for cell in cells:
            if cell.settings == varied and cell.name in finished:
                seeds.setdefault((cell.strategy, cell.target), []).append(finished[cell.name])
        done = {key: runs for key, runs in seeds.items() if len(runs) == grid.seeds}
        columns = [t for t in targets if all((name, t) in done for name in grid.strategies)]
        lines = []
        for name in grid.strategies:
            published = {t: x for t, x in grid.published.get(name, {}).items() if t in targets}
            figures = {t: _figures(done.get((name, t)), published.get(t)) for t in targets}
            lines.append(Line(name, figures, published, _mean([done[name, t] for t in columns])))
        tables.append(Standings(varied, lines, columns))
    return tables


def _figures(runs: list[ScoredRun] | None, published: float | None) -> Figures | None:
    if not runs:
        return None
    results = [run.result for run in runs]
    costs, resampled = [result.cost for result in results], _over_seeds([r.scores for r in runs])
    score, accuracies = _score(runs), [run.accuracy for run in runs if run.accuracy is not None]
    delta = fmean(result.verdict.delta for result in results)
    return Figures(
        models=list(dict.fromkeys(result.model for result in results)),
        metric=results[0].metric,
        score=_interval(score, resampled),
        gain=_interval(delta, _over_seeds([run.gains for run in runs])),
        above_published=None
        if published is None
        else _interval(score - published, resampled - published),
        accuracy=fmean(accuracies) if accuracies else None,
        majority=fmean(result.test.majority for result in results),
        rows=results[0].test.rows,
        curricula=[result.curriculum for result in results],
        charge=Charge(
            fmean(cost.seconds + cost.reused_seconds for cost in costs),
            fmean(cost.train_tokens + cost.reused_tokens for cost in costs),
            fmean(cost.store_bytes for cost in costs),
        ),
    )


def _mean(columns: Sequence[list[ScoredRun]]) -> Interval | None:
    if not columns:
        return None
    resampled = [_over_seeds([run.scores for run in runs]) for runs in columns]
    return _interval(fmean(map(_score, columns)), np.mean(resampled, axis=0))


def _score(runs: Sequence[ScoredRun]) -> float:
    """Give the curriculum's mean score, whatever ships: that choice is made on the test rows."""
    return fmean(run.result.test.curriculum for run in runs)


def _over_seeds(resampled: Sequence[np.ndarray]) -> np.ndarray:
    """Average the runs' resamples, drawing the runs too."""
    scores = np.array(resampled)  # [runs, resamples]
    drawn = np.random.default_rng(2).integers(len(scores), size=scores.shape)
    return np.take_along_axis(scores, drawn, axis=0).mean(axis=0)


def _interval(mean: float, resampled: np.ndarray) -> Interval:
    return Interval(mean, *interval(resampled))
