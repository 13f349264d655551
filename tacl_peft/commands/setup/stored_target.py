"""A finished run's target, read again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tacl_peft.commands.setup.lineup import for_target_alone
from tacl_peft.commands.setup.older_splits import target_digests
from tacl_peft.commands.setup.request import as_settings
from tacl_peft.commands.setup.target_inputs import POOL, TEST_ROWS, target_of
from tacl_peft.config.schema import Config, TaskConfig
from tacl_peft.data.spec import MEMORY, split
from tacl_peft.data.task import Rows, Task
from tacl_peft.errors import InputError
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import SPLIT_RULE


@dataclass(frozen=True)
class StoredTarget:
    task: Task
    rows: Rows  # those of its table that the run used
    paths: list[Path]  # that were read


def read_again(run: RunFolder, target: Any = None, test: Any = None) -> StoredTarget:
    """Read a run's target, if its rows are as they were.

    `target` and `test` stand in for a file that has moved, or for a DataFrame.
    """
    given, objects = as_settings({"target": target, "test": test})
    config, stored = run.config(), run.identity()
    if config.target:  # a kind that was guessed then may need asking for now
        known = config.target.model_copy(update={"kind": stored.tasks[0].kind.name})
        config = config.model_copy(update={"target": known})
    places = {key: _placed(config, key, given.get(key)) for key in ("target", "test")}
    config = config.model_copy(update=places)
    try:
        lineup = for_target_alone(config)
        found, _ = target_of(config, lineup, objects)
    except InputError as error:
        raise InputError(
            f"{error}\nIf the rows of {run.path} have moved: --target, --test"
        ) from error
    limit = lineup.tasks[0].limit
    if stored.split_rule == SPLIT_RULE:
        digests = {POOL: found.whole.pool.digest(), TEST_ROWS: found.test.digest()}
    else:
        digests = target_digests(found, config, limit, stored.rows)
    if any(digests[key] != stored.rows[key] for key in ([POOL] if config.test else digests)):
        raise InputError(
            f"{lineup.tasks[0].location} has changed since {run.path} was trained. Give the old "
            f"rows with --target, or train on the new ones: tacl-peft train --from {run.path}"
        )
    return StoredTarget(found.task, found.whole.pool if limit else found.rows, lineup.paths())


def _placed(config: Config, key: str, place: str | None) -> TaskConfig | None:
    """Give a task of the config, with its rows at another `place` if one is given."""
    own: TaskConfig | None = getattr(config, key)
    if own is None:
        return None
    _, old, limit = split(own.task)
    if place is None and old.startswith(MEMORY):
        raise InputError(
            f"This run's {key} was a DataFrame or a Dataset. Pass it in again from Python, as "
            f"{key}=..., or save it and give --{key}."
        )
    if place is None:
        return own
    return own.model_copy(update={"task": f"{split(place)[1]}@{limit}" if limit else place})
