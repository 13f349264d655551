"""`train --from`: the settings that a run takes from an older one."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tacl_peft.config.resolve import DATA_RULES, flattened
from tacl_peft.config.schema import CUSTOM, Config
from tacl_peft.curriculum import MLM
from tacl_peft.data.catalogue.public_tasks import DEFAULT_GROUP
from tacl_peft.data.spec import MEMORY, PUBLIC
from tacl_peft.errors import InputError
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import Start


def inherited(
    old: RunFolder, output: Path, given: dict[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Give the settings that make the old run's config that of a `train` on its winner."""
    result, config, identity = old.target_result("--from"), old.config(), old.identity()
    if output.resolve() == old.path.resolve():
        raise InputError(f"{output} is the run to go on from, and it is kept. Choose another -o.")
    start, task = identity.starts[0].found(old.path), identity.tasks[0]
    asked = given | dict(overrides)
    settings: dict[str, Any] = {
        **flattened(DATA_RULES),
        "model": start.location,
        "revision": start.revision,
        "pooling": start.pooling,
        "prompt": start.prompt,
        "precision": "auto",
        "time_limit": None,
        "curriculum": (),
        "stages": [
            asdict(own) | {"tasks": ["target" if n == task.name else n for n in own.tasks]}
            for own in result.stages
        ],
    }
    if not _is_same_base(asked.get("model", start.location), start):
        settings |= {"revision": None, "pooling": "auto", "prompt": "auto"}
    if asked.get("target.kind", task.kind.name) == task.kind.name:
        settings["target.metric"] = task.metric
    if isinstance(config.describe, Path) and not config.describe.expanduser().exists():
        settings["describe"] = identity.descriptions or config.describe
    if config.strategy.startswith(CUSTOM):  # no config holds the user's own objects
        settings["strategy"] = "greedy"
    if config.probe_name().startswith(CUSTOM):
        settings["probe.name"] = None
    if identity.command == "search" and not config.tasks:
        # So that their rows are read as the search read them.
        settings["tasks"] = PUBLIC + DEFAULT_GROUP
    if identity.command == "train":
        settings |= _as_written(config)
    if all(own.tasks != [MLM] for own in result.stages) or _is_gone(config, "unlabelled"):
        settings["unlabelled"] = None
    if _is_gone(config, "test"):
        settings["test"] = None
    # Only the place is new, so the flags that settled the old file hold for the grown one.
    if "target" in given:
        settings["target.task"] = given.pop("target")
    return settings


def _is_same_base(model: Any, start: Start) -> bool:
    """Say whether `-m` names the old run's base, where it was or where it has moved to."""
    if model in (start.location, [start.location]):
        return True
    if not isinstance(model, str):
        return False
    folder = Path(model).expanduser().resolve()
    if start.is_missing:
        return folder.name == Path(start.location).name
    return str(folder) == start.location


def _as_written(config: Config) -> dict[str, Any]:
    """Keep a given curriculum's own words, which name its files."""
    return {"curriculum": config.curriculum, "stages": ()} if config.curriculum else {}


def _is_gone(config: Config, key: str) -> bool:
    """Say whether a task was a DataFrame, which no run keeps."""
    own = getattr(config, key)
    return own is not None and MEMORY in own.task
