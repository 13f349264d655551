"""What the set-up needs of the rows that a command has read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from tacl_peft.commands.setup.request import Request
from tacl_peft.curriculum import Stage
from tacl_peft.data.sources import Sources
from tacl_peft.data.task import Rows, Task
from tacl_peft.runs.identity import Start, source_key
from tacl_peft.training.starts import Contest


@dataclass(frozen=True)
class Inputs(ABC):
    tasks: list[Task]  # the target, or a multi-task run's
    pools: list[Rows]  # the rows that each of those trains on
    named_rows: dict[str, Rows]  # all but the sources', which must not change during a run
    sources: Sources
    stages: tuple[Stage, ...]  # those whose sources were loaded
    descriptions: dict[str, str] | None = field(default=None, kw_only=True)  # by label

    @abstractmethod
    def choose_starts(self, contest: Contest) -> list[Start]:
        """Choose the base and pooling of each model that the run trains."""

    @property
    def model_count(self) -> int:
        """How many starts the run needs: one, and another for each outer fold."""
        return 1

    def with_optional_sources(self, request: Request) -> Self:
        """Read the sources that nobody named, which may take minutes to download."""
        return self

    @cached_property
    def digests(self) -> dict[str, str]:
        found = {name: rows.digest() for name, rows in self.named_rows.items()}
        return found | {source_key(name): s.digest for name, s in self.sources.by_name.items()}
