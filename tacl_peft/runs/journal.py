"""The journal: what a run has done, as JSON Lines that only append."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self, TypeVar

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum
from tacl_peft.errors import InputError
from tacl_peft.files import FORMAT, check_format
from tacl_peft.runs.predictions import Labels, Reliability
from tacl_peft.runs.result import Calibration, Shrunk


@dataclass(frozen=True)
class Entry:
    event: ClassVar[str]
    fold: int | None = field(default=None, kw_only=True)  # the outer one; None for the whole pool


@dataclass(frozen=True)
class Trial(Entry):
    event = "trial"
    stages: Curriculum
    node: str | None  # None at the root
    probe: str
    reward: float | None  # None if training diverged, or the probe has none for it
    noise: float
    constant: bool
    draws: tuple[float, ...] = ()  # the reward on resamples of the rows, if the probe gave any


@dataclass(frozen=True)
class TriedRate(Entry):
    """A learning rate for a node's finals, measured on the pool."""

    event = "rate"
    node: str | None
    rate: float
    score: float | None  # None, as `loss` is, if training diverged
    loss: float | None
    constant: bool


@dataclass(frozen=True)
class Calibrated(Entry):
    """The temperature and thresholds for a node's finals, chosen on the pool."""

    event = "calibration"
    node: str | None
    calibration: Calibration
    share: float | None  # as in `Final`


@dataclass(frozen=True)
class Final(Entry):
    event = "final"
    node: str | None
    seed: int
    predictions: Labels  # for each test row
    confidence: list[float]  # empty for regression
    share: float | None = None  # of its steps, if a time limit shrank it
    reliability: list[Reliability] = field(default_factory=list)  # before and after calibration


@dataclass(frozen=True)
class Sized(Entry):
    """The search has ended under this time limit, and left time for these finals."""

    event = "sized"
    limit: float
    shrunk: Shrunk | None


@dataclass(frozen=True)
class FirstModel(Entry):
    event = "first_model"
    seconds: float


@dataclass(frozen=True)
class Restarted(Entry):
    """The rows were split anew. Of the entries before this one, only the `Work` still counts."""

    event = "restart"


@dataclass(frozen=True)
class EndedEpoch(Entry):
    event = "epoch"
    epoch: int
    scores: dict[str, float]  # by task, on the validation rows


@dataclass(frozen=True)
class Price:
    """What a node took when it was first trained."""

    seconds: float
    tokens: int
    bytes: int


@dataclass(frozen=True)
class Work(Entry):
    """What one process has done since its last such entry."""

    event = "work"
    rank: int
    seconds: float
    train_seconds: float
    train_tokens: int
    trained: list[str]  # nodes
    loaded: list[str]
    rollouts: int
    prices: dict[str, Price]  # of those nodes, and of their ancestors


E = TypeVar("E", bound=Entry)


def read_entries(path: Path) -> list[Entry]:
    from pydantic import TypeAdapter  # which would slow `--help`

    decoders = {kind.event: TypeAdapter(kind) for kind in Entry.__subclasses__()}
    entries: list[Entry] = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            values = json.loads(line)
            check_format(values["format"], path)
            entries.append(decoders[values["event"]].validate_python(values))
            if isinstance(entries[-1], Restarted):
                entries = [entry for entry in entries if isinstance(entry, Work)]
        except InputError:
            raise
        except (ValueError, TypeError, KeyError):
            log.debug(f"Line {number} of {path} is torn; its work is done again.")
    return entries


def _line(entry: Entry) -> str:
    values = {"format": FORMAT, "event": entry.event, **asdict(entry)}
    if entry.fold is None:
        del values["fold"]
    return json.dumps(values, allow_nan=False) + "\n"


class Journal:
    """A run's entries. Of several processes only the first has a `path`, and writes them."""

    def __init__(self, entries: list[Entry], path: Path | None, fold: int | None = None) -> None:
        self._entries, self._path, self._fold = entries, path, fold

    def in_fold(self, fold: int | None) -> Self:
        """Give the same journal, as one outer fold reads and writes it."""
        return type(self)(self._entries, self._path, fold)

    def of(self, kind: type[E]) -> list[E]:
        return [e for e in self._entries if isinstance(e, kind) and e.fold == self._fold]

    def append(self, entries: Iterable[Entry]) -> None:
        own = [replace(entry, fold=self._fold) for entry in entries]
        self._entries += own
        if self._path is None:
            return
        text = "".join(map(_line, own))
        with self._path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read(1) not in (b"", b"\n"):
                text = "\n" + text  # ends a torn line
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
