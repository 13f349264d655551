"""`run.json`: what a run was made from, and how another differs from it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tacl_peft.runs.records import StoredTask


def source_key(name: str) -> str:
    """Name a source's digest among a run's `rows`."""
    return f"source {name}"


@dataclass(frozen=True)
class Start:
    """The root of a search: a base, and how it is pooled."""

    model: str
    location: str  # the Hub name, or an absolute path
    fingerprint: str
    pooling: Literal["first", "mean"]
    prompt: str = ""
    max_length: int | None = None  # in tokens; a run of the first release has it in its config


@dataclass(frozen=True)
class Identity:
    command: str
    tasks: list[StoredTask]  # the target, or a multi-task run's
    rows: dict[str, str]  # a digest for the pool, the test rows and each source
    stages: list[str]  # the names of the graph's, or of the curriculum's
    starts: list[Start]  # for the whole pool, and then for each outer fold
    # The first release recorded neither of these.
    defaults: dict[str, Any] = field(default_factory=dict)  # of the day on which it began
    skipped: list[str] | None = None  # sources that did not load

    def has_skipped(self, source: str) -> bool:
        if self.skipped is None:
            return source_key(source) not in self.rows
        return source in self.skipped

    def changes(self, new: "Identity", settings: list[tuple[str, Any, Any]]) -> list[str]:
        """List how `new` differs. Each of `settings` is a key, its old value and its new one."""
        facts = [("command", self.command, new.command), *self._paired_tasks(new), *settings]
        changes = [f"{name}: {was}, now {now}" for name, was, now in facts if was != now]
        for name in dict.fromkeys([*self.rows, *new.rows]):
            if name not in new.rows or name not in self.rows:
                changes.append(f"{name}: {'added' if name in new.rows else 'removed'}")
            elif new.rows[name] != self.rows[name]:
                changes.append(f"{name}: other rows")
        if not changes and self.stages != new.stages:
            changes.append(f"stages: {', '.join(self.stages)}, now {', '.join(new.stages)}")
        if not changes and self.starts != new.starts:
            changes.append("the base: another model or pooling")
        return changes

    def _paired_tasks(self, new: "Identity") -> list[tuple[str, Any, Any]]:
        if len(self.tasks) == len(new.tasks) == 1:
            return [("target", self.tasks[0], new.tasks[0])]
        before, after = ({task.name: task for task in own.tasks} for own in (self, new))
        both = [(f"task {name}", before[name], after[name]) for name in before if name in after]
        return [("tasks", ", ".join(before), ", ".join(after)), *both]
