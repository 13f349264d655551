"""From the arguments of a call to a request: a config, and the objects that no config can hold."""

import copy
import hashlib
import inspect
import os
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from tacl_peft.commands.setup.continuing import inherited
from tacl_peft.commands.setup.lineup import LINEUPS, Lineup
from tacl_peft.commands.setup.strategy import MakeStrategy, choose_probes, choose_strategy
from tacl_peft.config.resolve import defaults_for, load_config
from tacl_peft.config.schema import CUSTOM, Config
from tacl_peft.data.loading import Objects
from tacl_peft.data.spec import as_text
from tacl_peft.errors import InputError
from tacl_peft.files import is_occupied
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import Identity
from tacl_peft.searching.probes.builtin import NodeProbe
from tacl_peft.searching.strategies.graph import Strategy


@dataclass(frozen=True)
class Request:
    command: str
    config: Config
    defaults: dict[str, Any]  # of the settings that were left out, for the run to keep
    lineup: Lineup
    objects: Objects
    make_strategy: MakeStrategy | None  # None for `multitask`
    probes: Mapping[str, NodeProbe]
    run: RunFolder
    earlier: Identity | None  # of the run that it resumes
    force: bool
    started: float
    older: RunFolder | None = None  # that `train --from` goes on from
    config_path: Path | None = None
    custom_code: str | None = None  # see `Identity`

    def input_paths(self) -> list[Path]:
        """List the files and folders that the command reads."""
        config = self.config
        bases = [Path(name).expanduser() / "config.json" for name in config.named_models()]
        given = (path for path in (self.config_path, config.describe) if isinstance(path, Path))
        older = self.older.files() if self.older else []
        return [*self.lineup.paths(), *bases, *map(Path.expanduser, given), *older]

    @property
    def searches(self) -> bool:
        return self.command == "search"


def make_request(
    command: str,
    path: str | os.PathLike[str] | None,
    flags: Mapping[str, Any],
    settings: Mapping[str, object],
    output: Path,
    force: bool,
    older: RunFolder | None = None,
) -> Request:
    """Check a call's arguments. What they leave out is as it was when the run at `output` began."""
    started, run = time.perf_counter(), RunFolder(output)
    force = force and is_occupied(output)  # or it would move this run's own draft aside
    given, objects = as_settings(flags)
    own = {k: given[k] for k in ("strategy", "probe") if not isinstance(given.get(k, ""), str)}
    for key, value in own.items():
        if not (callable(value) or (key == "strategy" and isinstance(value, Strategy))):
            raise InputError(f"Expected a name or a {key.title()} for {key}, found {value!r}.")
        given[key] = CUSTOM + getattr(value, "__qualname__", type(value).__qualname__)
    earlier = run.identity() if run.exists() and not force else None
    kept = earlier.defaults if earlier else None
    if older and path:
        raise InputError("--from takes that run's config. Change it with flags or --set.")
    layers = [inherited(older, output, given, settings)] if older else []
    path = older.settings if older else Path(path) if path else None
    load = partial(load_config, path, *layers, given, settings, kept=kept)
    config = load()
    lineup = LINEUPS[command](config)
    if config.effort == "auto":
        config = load({"effort": effort_of(command, config.device, kept)})
    make_strategy, probes = None, {}
    if command != "multitask":
        make_strategy = _maker(own["strategy"]) if "strategy" in own else choose_strategy(config)
        probes = choose_probes(config, own.get("probe"))
    asked = command, config, defaults_for(config, kept), lineup, objects
    code = _digest_of_source(own.values())
    return Request(*asked, make_strategy, probes, run, earlier, force, started, older, path, code)


def _digest_of_source(objects: Collection[Any]) -> str | None:
    """Hash the code of functions, classes and instances, if Python can show it."""
    defined = (
        thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)
        for thing in objects
    )
    try:
        source = "".join(sorted(map(inspect.getsource, defined)))
    except (OSError, TypeError):  # as for code that was typed at a prompt
        return None
    return hashlib.sha256(source.encode()).hexdigest()[:32] if source else None


def effort_of(command: str, device: str, kept: Mapping[str, Any] | None) -> str:
    """Resolve `effort: auto`. A run keeps the effort that it began with."""
    if kept is not None or command == "multitask":
        return str((kept or {}).get("effort", "thorough"))
    if device == "auto":
        from tacl_peft.engine.hardware import auto_takes_a_gpu

        return "thorough" if auto_takes_a_gpu() else "quick"
    return "quick" if device.startswith("cpu") else "thorough"


def as_settings(flags: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part `flags` into settings, and the tasks among them that are Python objects.

    They have the config's dotted keys. One that is None was not given.
    """
    given = {key: value for key, value in flags.items() if value is not None}
    objects: dict[str, Any] = {}
    for key in given.keys() & {"target", "test", "unlabelled"}:
        given[key] = as_text(given[key], key, objects)
    for key in given.keys() & {"tasks", "curriculum"}:
        given[key] = _as_texts(given[key], "stage" if key == "curriculum" else "task", objects)
    if "curriculum" in given:
        given["stages"] = ()
    if "model" in given:
        given["model"] = _as_names(given["model"])
    return given, objects


def _as_names(models: Any) -> Any:
    if isinstance(models, list | tuple):
        return list(map(_as_names, models))
    return os.fspath(models) if isinstance(models, os.PathLike) else models


def _as_texts(tasks: Any, word: str, objects: dict[str, Any]) -> str | list[str]:
    if isinstance(tasks, str):
        return tasks
    if isinstance(tasks, Mapping):
        return [f"{name}={as_text(task, name, objects)}" for name, task in tasks.items()]
    listed = tasks if isinstance(tasks, Sequence) and not hasattr(tasks, "shape") else [tasks]
    return [as_text(task, f"{word}{number}", objects) for number, task in enumerate(listed, 1)]


def _maker(strategy: Any) -> MakeStrategy:
    """Make strategies. A ready-made one serves the first search, and a copy each outer fold."""
    if isinstance(strategy, type) or not isinstance(strategy, Strategy):
        return strategy
    made = count()
    return lambda graph: copy.deepcopy(strategy) if next(made) else strategy
