"""The command `compare`: a grid's cells one after another, and tables of their scores."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
from filelock import FileLock

from tacl_peft.commands.compare_grid import CELLS, Place, naming
from tacl_peft.config.schema import CompareConfig, Config
from tacl_peft.console import log
from tacl_peft.data.metrics import METRICS, accuracy
from tacl_peft.errors import InputError, LockedError, TaclError
from tacl_peft.experiment.estimates import plan_run
from tacl_peft.experiment.main import run_experiment
from tacl_peft.experiment.verdict import Clusters, gain, interval, mean_score, resampled_scores
from tacl_peft.files import FORMAT, check_output, move_aside
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.journal import Trial, read_entries
from tacl_peft.runs.records import read_record
from tacl_peft.runs.result import (
    Cell,
    Charge,
    Comparison,
    Figures,
    Interval,
    Line,
    Result,
    Scores,
    Standings,
)
from tacl_peft.training.processes import Processes
from tacl_peft.views.comparison import RECORD, write_views


@dataclass(frozen=True)
class ScoredRun:
    """A finished cell, with its score and its gain on each resample."""

    result: Result
    test: Scores
    trials: list[Trial]
    accuracy: float | None
    scores: np.ndarray  # [RESAMPLES]
    gains: np.ndarray


class ComparisonFolder:
    """The cells and the tables. Several shards may work in it at once."""

    def __init__(self, path: Path, config: Config, places: list[Place]) -> None:
        self._path, self._config, self._places = path, config, places
        self._finished: dict[str, ScoredRun] = {}  # by the name of their cell

    def plan(self, places: list[Place], force: bool) -> Comparison:
        self._check(force)
        if not force:
            self._read()
        seconds = {}
        for cell, request in places:
            if cell.name not in self._finished:
                with naming(cell):
                    plan = plan_run(request)
                seconds[cell.name] = min(plan.seconds, plan.time_limit or plan.seconds)
        return self._comparison(seconds)

    def fill(self, places: list[Place], force: bool) -> Comparison:
        """Run the cells. A finished one trains nothing, and is opened to check its rows."""
        processes, failed = Processes(self._config.device), []
        processes.from_first(lambda: self._check(force))
        if force:
            processes.from_first(lambda: move_aside(self._path))
        for number, (cell, request) in enumerate(places, 1):
            log.info(f"Cell {number} of {len(places)}: {cell.name}")
            try:
                with naming(cell):
                    run_experiment(replace(request, force=False, started=time.perf_counter()))
            except LockedError:
                log.info(f"Passed over the cell {cell.name}: another process is running it.")
            except InputError:
                raise
            except TaclError as error:
                log.warning(f"The cell {cell.name} failed. {error}")
                failed.append(cell.name)
            self._finished.pop(cell.name, None)
            if number < len(places):
                processes.from_first(self._write)
        comparison = processes.from_first(self._write)
        log.info(f"The tables are in {self._path / 'report.html'}")
        if failed:
            raise TaclError(f"These cells failed, and show as unfinished: {', '.join(failed)}")
        return comparison

    def _check(self, force: bool) -> None:
        has_record = (self._path / RECORD).exists()
        if has_record and not force:
            read_record(self._path / RECORD, Comparison)  # a later version's is refused
        names = {path.name for path in self._path.glob("[!.]*")}
        resumable = has_record or (self._path.is_dir() and names <= {CELLS})
        inputs = {path for _, request in self._places for path in request.input_paths()}
        check_output(self._path, inputs, force, resumable)

    def _read(self) -> None:
        """Score the cells that have finished. One that an older config made has not."""
        for cell, request in self._places:
            with suppress(InputError):  # it has not begun, or has not finished
                if cell.name not in self._finished and request.folder.has_settings(request.config):
                    self._finished[cell.name] = score_run(request.folder)

    def _write(self) -> Comparison:
        self._path.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path / ".lock"):
            self._read()
            comparison = self._comparison({})
            write_views(self._path, comparison, {n: r.trials for n, r in self._finished.items()})
        return comparison

    def _comparison(self, planned: Mapping[str, float]) -> Comparison:
        cells = [
            replace(c, finished=c.name in self._finished, planned_seconds=planned.get(c.name))
            for c, _ in self._places
        ]
        tables = make_tables(self._config.compare, cells, self._finished)
        return Comparison(FORMAT, cells, tables)


def score_run(run: RunFolder) -> ScoredRun:
    """Read a finished run, and resample its scores just as its verdict did."""
    result, rows = run.search_result(), run.tested_rows()
    if not result.test:
        raise InputError(f"{run.path} has no score.")
    texts, labels, predicted = rows.to_score()
    both = predicted["curriculum"], predicted["direct"]
    clusters = Clusters.of(texts, [fold.rows for fold in result.folds])
    scores = [resampled_scores(METRICS[result.metric], labels, seeds, clusters) for seeds in both]
    return ScoredRun(
        result,
        result.test,
        [entry for entry in read_entries(run.journal) if isinstance(entry, Trial)],
        mean_score(accuracy, labels, both[0]) if rows.classes else None,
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
        majority=fmean(run.test.majority for run in runs),
        rows=runs[0].test.rows,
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
    """Give the curriculum's mean score, whatever ships: a table compares strategies."""
    return fmean(run.test.curriculum for run in runs)


def _over_seeds(resampled: Sequence[np.ndarray]) -> np.ndarray:
    """Average the runs' resamples, drawing the runs too."""
    scores = np.array(resampled)  # [runs, resamples]
    drawn = np.random.default_rng(2).integers(len(scores), size=scores.shape)
    return np.take_along_axis(scores, drawn, axis=0).mean(axis=0)


def _interval(mean: float, resampled: np.ndarray) -> Interval:
    return Interval(mean, *interval(resampled))
