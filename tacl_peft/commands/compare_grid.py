"""From a config's `compare` section to its cells. No row is read."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from tacl_peft.config.resolve import flattened, read_yaml, resolve_config
from tacl_peft.config.schema import CompareConfig, Config
from tacl_peft.errors import InputError, suggest
from tacl_peft.experiment.request import Request, make_request
from tacl_peft.runs.migration import upgrade_config
from tacl_peft.runs.result import Cell

CELLS = "cells"  # the folder of their runs
_DIRECT = "direct"
_AXES = {"target": "compare.targets", "seed": "compare.seeds"}
_AXES |= dict.fromkeys(("strategy", "curriculum"), "compare.strategies")
_LONGEST_NAME = 80

Place = tuple[Cell, Request]  # a cell of the grid, and the run that fills it


def _name(target: str, strategy: str, varied: dict[str, Any], seed: int) -> str:
    """Name a cell's folder. A digest keeps apart the cells whose words come out alike."""
    words = [target, strategy, *sorted(varied.items()), ("seed", seed)]
    text = json.dumps(words, default=str, ensure_ascii=False)
    plain = "-".join(re.findall(r"[A-Za-z0-9]+", text))[-_LONGEST_NAME:].lstrip("-")
    return f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


@contextmanager
def naming(cell: Cell) -> Iterator[None]:
    """Make bad input say which cell it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"For {cell.strategy} on {cell.target}: {error}") from error


def make_grid(
    path: Path, given: Mapping[str, object], output: Path, force: bool
) -> tuple[Config, list[Place]]:
    """List the cells, a whole column of a table at a time.

    `given` has the flags and `--set`, which win over the grid too.
    """
    # The file's `target` may hold only the columns and metric that all the targets share.
    written = upgrade_config(read_yaml(path), path)
    filed, config = (resolve_config(written, more, {"target.task": ""}) for more in ({}, given))
    grid = config.compare
    if clash := next((key for key in _AXES if key in given and key != "seed"), None):
        raise InputError(f"The grid sets {clash}. Try --set {_AXES[clash]}=...")
    _check_published(filed.compare)
    targets = dict.fromkeys(grid.targets or [_only_target(path, resolve_config(written, given))])
    seeds, places = range(config.seed, config.seed + grid.seeds), []
    # Shards may run on different machines, and `quick` would shorten only some strategies.
    effort = {"effort": "thorough"} if config.effort == "auto" else {}
    for target, varied, name, seed in product(
        targets, _choices(grid, given), grid.strategies, seeds
    ):
        # `--set` may pick among the file's strategies by name.
        row = grid.strategies[name] or filed.compare.strategies.get(name) or {}
        row = flattened(upgrade_config(row, path))
        row = {"curriculum": (), "stages": (), **row} if name == _DIRECT else row
        trains = bool(row.keys() & {"curriculum", "stages"})
        settings = effort | ({} if trains else {"strategy": name}) | row | varied | dict(given)
        settings |= {"target.task": target, "seed": seed}
        cell = Cell(_name(target, name, varied, seed), target, name, varied, seed, False, None)
        with naming(cell):
            command, run = "train" if trains else "search", output / CELLS / cell.name
            places.append((cell, make_request(command, path, {}, settings, run, force)))
    return config, places


def _only_target(path: Path, config: Config) -> str:
    if config.target:
        return config.target.task
    raise InputError(f"{path} names no target. Add `compare: {{targets: [rte@128, a.csv]}}`.")


def _choices(grid: CompareConfig, given: Mapping[str, object]) -> list[dict[str, Any]]:
    """List every combination of the settings that vary."""
    axes = {}
    for key, values in flattened(grid.settings).items():
        if key in _AXES:
            raise InputError(f"compare.settings cannot vary {key}. Use {_AXES[key]}.")
        if not (isinstance(values, list) and values):
            raise InputError(f"compare.settings: expected a list for {key}, found {values!r}.")
        axes[key] = [given[key]] if key in given else list({repr(v): v for v in values}.values())
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _check_published(grid: CompareConfig) -> None:
    for strategy, scores in grid.published.items():
        for name, known in (strategy, list(grid.strategies)), *((t, grid.targets) for t in scores):
            if name not in known:
                raise InputError(
                    f"compare.published names {name!r}, which is not in the grid. "
                    + suggest(name, known)
                )


def in_shard(places: list[Place], shard: str | None, force: bool) -> list[Place]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", shard or "0/1")
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(
            f"Expected --shard I/N, with I from 0 to N - 1, found {shard!r}. "
            "Two jobs take 0/2 and 1/2."
        )
    if force and int(match[2]) > 1:
        raise InputError(
            "With --shard, --force would move the other jobs' work. Choose another -o."
        )
    return places[int(match[1]) :: int(match[2])]
