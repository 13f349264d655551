"""Where a run keeps what, and whether a folder holds the same run."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import yaml

from tacl_peft.config.resolve import flattened, load_config
from tacl_peft.config.schema import Config
from tacl_peft.errors import InputError, OccupiedError
from tacl_peft.files import FORMAT, check_output, leftovers, locked, move_aside, write_text
from tacl_peft.runs.identity import Identity
from tacl_peft.runs.journal import Journal, Restarted
from tacl_peft.runs.predictions import TestedRows, TestedTasks
from tacl_peft.runs.records import read_record, record_text, write_record
from tacl_peft.runs.result import MultitaskResult, Result

# These change how long a run goes on or where it works, and no score.
_PLACE = frozenset({"format", "device", "max_memory", "cohort", "store", "disk_cap", "compare"})
_FREE = _PLACE | {"budget", "time_limit"}
# These are compared by the rows that they name.
_BY_CONTENT = frozenset({"target", "test", "tasks", "unlabelled", "describe", "local"})


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / "journal.jsonl"
        self.report, self._tested = path / "report.html", path / "predictions.json"
        self.settings, self._identity = path / "config.yaml", path / "run.json"
        self._result, self.draft = path / "result.json", path / "draft.safetensors"
        self.multitask_final = self.final("multitask")
        self.checkpoint = path / "checkpoint.safetensors"  # of a multi-task run, until it ends

    def exists(self) -> bool:
        return self._identity.is_file()

    def has_only_a_draft(self) -> bool:
        return self.draft.is_file() and not self._result.exists()

    def config(self) -> Config:
        return load_config(self.settings)

    def config_if_any(self) -> Config | None:
        return self.config() if self.exists() and self.settings.exists() else None

    def has_settings(self, config: Config) -> bool:
        """Say whether the run has all these settings, its limits included."""
        ignored = {*_PLACE, "precision"} if config.precision == "auto" else set(_PLACE)
        return self.config().model_dump(exclude=ignored) == config.model_dump(exclude=ignored)

    def identity(self) -> Identity:
        return read_record(self._identity, Identity)

    def is_finished(self) -> bool:
        if not (self.exists() or self.has_only_a_draft()):
            found = "has no run.json" if self.path.is_dir() else "is not a folder"
            raise InputError(f"{self.path} {found}. Give the folder of a run.")
        return self._result.exists()

    def result(self) -> Result | MultitaskResult:
        if not self.is_finished():
            raise InputError(f"The run {self.path} has not finished. Repeat its command to go on.")
        if self.identity().command == "multitask":
            return self.multitask_result()
        return self.search_result()

    def target_result(self, use: str) -> Result:
        """Give the result, for a `use` that a multi-task run cannot serve."""
        if not isinstance(result := self.result(), Result):
            raise InputError(
                f"{self.path} is a multi-task run. {use} takes one of search or train."
            )
        return result

    def search_result(self) -> Result:
        return read_record(self._result, Result)

    def multitask_result(self) -> MultitaskResult:
        return read_record(self._result, MultitaskResult)

    def tested_rows(self) -> TestedRows:
        return read_record(self._tested, TestedRows)

    def tested_tasks(self) -> TestedTasks:
        return read_record(self._tested, TestedTasks)

    def has_result_for(self, config: Config) -> bool:
        """Say whether the run has finished, and under these limits."""
        if not self._result.exists():
            return False
        stored = self.config()
        return (stored.budget, stored.time_limit) == (config.budget, config.time_limit)

    def write_result(
        self, result: Result | MultitaskResult, rows: TestedRows | TestedTasks, config: Config
    ) -> None:
        if self._result.exists() and not self.has_result_for(config):
            copies = (self._result.with_stem(f"result.old{number}") for number in count(1))
            shutil.copy(self._result, next(path for path in copies if not path.exists()))
        write_record(self._tested, rows, indent=None)
        write_record(self._result, result)
        self._write_config(config)
        self.draft.unlink(missing_ok=True)

    def _write_config(self, config: Config) -> None:
        settings = config.model_dump(mode="json", exclude_none=True, exclude={"compare"})
        text = yaml.safe_dump({"format": FORMAT} | settings, sort_keys=False, allow_unicode=True)
        write_text(self.settings, text)

    def node(self, node: str) -> Path:
        return self.path / "nodes" / f"{node}.safetensors"

    def final(self, node: str | None, share: float | None = None) -> Path:
        """Give the path of the first seed's final from a node, or from the root.

        One that a time limit shrank to a `share` lies apart, for a larger limit to leave alone.
        """
        name = (node or "direct") + (f"-{share}" if share else "")
        return self.path / "finals" / f"{name}.safetensors"

    def files(self) -> list[Path]:
        """List what a command reads of the run."""
        records = self._identity, self.settings, self.journal, self._tested, self._result
        return [*records, self.draft, *self.path.glob("finals/*"), *self.path.glob("nodes/*")]

    def without_rows(self) -> dict[str, bytes]:
        """Give the files that an export needs, by name, with no text or hash of the user's rows."""
        paths = [path for path in self.files() if path.is_file() and path != self.journal]
        tested = replace(self.tested_rows(), texts=[], pool=None)
        files = {path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths}
        return files | {self._tested.name: record_text(tested).encode()}

    def has_weights(self, result: Result | MultitaskResult) -> bool:
        from tacl_peft.store import is_intact  # and so torch, which `show` does without

        if isinstance(result, MultitaskResult):
            return is_intact(self.multitask_final)
        node = result.stages[-1].node if result.stages else None
        finals = [self.final(start, result.final_share) for start in {None, node}]
        return all(map(is_intact, [*finals, self.node(node)] if node else finals))

    def check_usable(self, inputs: Iterable[Path], force: bool) -> None:
        # A start that was cut short leaves a draft or hidden files; `data` may hold the input.
        names = {path.name for path in self.path.glob("[!.]*")} - {self.draft.name, "data"}
        is_own = self.exists() or (self.path.is_dir() and not names)
        # The run's own config has been read by now, and the new run writes it again.
        others = [path for path in inputs if path.resolve() != self.settings.resolve()]
        check_output(self.path, others, force, is_own)

    def check_same(self, config: Config, new: Identity) -> None:
        """Refuse a command whose settings, rows or base are not those of this run."""
        before, after = _compared(self.config_if_any() or config), _compared(config)
        settings = [(key, before.get(key), after.get(key)) for key in before | after]
        old = self.identity()
        if any(start.is_missing for start in old.starts):  # its weights will show if it is the same
            settings = [own for own in settings if own[0] != "model"]
        if changes := old.changes(new, settings):
            listed = "".join(f"  {change}\n" for change in changes)
            raise OccupiedError(
                f"{self.path} holds a different run:\n{listed}"
                "Choose another -o, or move the old run aside with --force."
            )

    @contextmanager
    def opened(self, config: Config, identity: Identity, force: bool) -> Iterator[None]:
        """Start or resume the run, and keep other processes out of it meanwhile."""
        if force:
            if self.exists():
                with locked(self.path / ".lock", self.path):
                    pass  # a run that is under way must not be moved
            move_aside(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path / ".lock", self.path):
            if self.exists():
                self.check_same(config, identity)  # another process may have begun it meanwhile
            else:
                write_record(self._identity, identity)
            # An old result keeps its own limits beside it, until a new one is there.
            if not (self._result.exists() and self.settings.exists()):
                self._write_config(config)
            for folder in self.path, self.node("").parent, self.final(None).parent:
                for path in leftovers(folder):
                    path.unlink()
            yield

    def restart(self, identity: Identity) -> None:
        """Set the run's work aside, so that it begins again on other splits of its rows."""
        for path in self._result, self._tested, self.final(None).parent, self.checkpoint:
            move_aside(path)
        Journal([], self.journal).append([Restarted()])
        write_record(self._identity, identity)


def _compared(config: Config) -> dict[str, object]:
    return flattened(config.model_dump(mode="json", exclude=set(_FREE | _BY_CONTENT)))
