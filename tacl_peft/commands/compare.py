"""The command `compare`: a grid's cells one after another, and the tables again after each."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from tacl_peft.commands.compare_grid import CELLS, Place, naming
from tacl_peft.commands.dry_run import plan_run
from tacl_peft.commands.search import run_target
from tacl_peft.commands.standings import ScoredRun, make_tables, score_run
from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.errors import InputError, LockedError, TaclError
from tacl_peft.files import FORMAT, check_output, move_aside
from tacl_peft.runs.comparison import Comparison
from tacl_peft.runs.records import read_record
from tacl_peft.training.ranks import Ranks
from tacl_peft.views.comparison import RECORD, write_views


class ComparisonFolder:
    """The cells and the tables. Several shards may work in it at once."""

    def __init__(self, path: Path, config: Config, places: list[Place]) -> None:
        self._path, self._config, self._places = path, config, places
        self._finished: dict[str, ScoredRun] = {}  # by the name of their cell

    def plan(self, own: list[Place], force: bool) -> Comparison:
        self._check(force)
        if not force:
            self._read()
        seconds = {}
        for cell, request in own:
            if cell.name not in self._finished:
                with naming(cell):
                    plan = plan_run(request)
                seconds[cell.name] = min(plan.seconds, plan.time_limit or plan.seconds)
        return self._comparison(seconds)

    def fill(self, own: list[Place], force: bool) -> Comparison:
        """Run the cells. A finished one trains nothing, and is opened to check its rows."""
        ranks, failed = Ranks(self._config.device), []
        ranks.from_first(lambda: self._check(force))
        if force:
            ranks.from_first(lambda: move_aside(self._path))
        for number, (cell, request) in enumerate(own, 1):
            log.info(f"Cell {number} of {len(own)}: {cell.name}")
            try:
                with naming(cell):
                    run_target(replace(request, force=False, started=time.perf_counter()))
            except LockedError:
                log.info(f"Passed over the cell {cell.name}: another process is running it.")
            except InputError:
                raise
            except TaclError as error:
                log.warning(f"The cell {cell.name} failed. {error}")
                failed.append(cell.name)
            self._finished.pop(cell.name, None)
            if number < len(own):
                ranks.from_first(self._write)
        comparison = ranks.from_first(self._write)
        log.info(f"The tables are in {self._path / 'report.html'}")
        if failed:
            raise TaclError(f"These cells failed, and show as unfinished: {', '.join(failed)}")
        return comparison

    def _check(self, force: bool) -> None:
        has_record = (self._path / RECORD).exists()
        if has_record and not force:
            read_record(self._path / RECORD, Comparison)  # a later version's is refused
        names = {path.name for path in self._path.glob("[!.]*")}
        is_own = has_record or (self._path.is_dir() and names <= {CELLS})
        inputs = {path for _, request in self._places for path in request.input_paths()}
        check_output(self._path, inputs, force, is_own)

    def _read(self) -> None:
        """Score the cells that have finished. One that an older config made has not."""
        for cell, request in self._places:
            with suppress(InputError):  # it has not begun, or has not finished
                if cell.name not in self._finished and request.run.has_settings(request.config):
                    self._finished[cell.name] = score_run(request.run)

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
