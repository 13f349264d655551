"""The journal: what a run has done, as JSON Lines that only append."""

import json
import os
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar, TypeVar

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum
from tacl_peft.errors import InputError
from tacl_peft.files import FORMAT, check_format
from tacl_peft.runs.migration import is_outdated_entry
from tacl_peft.runs.predictions import Labels, Reliability
from tacl_peft.runs.result import Calibration, FinalsSize


@dataclass(frozen=True)
class Entry:
    event: ClassVar[str]
    fold: int | None = field(default=None, kw_only=True)  # the outer one; None for the whole pool

    @property
    def key(self) -> Hashable:
        """Name the work that this entry records, so that `Run.once` does it only once."""
        return self.fold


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
    rows: int | None = None  # the held-out rows behind the reward, if it is a mean over rows

    @property
    def key(self) -> Hashable:
        return self.fold, self.stages, self.probe


@dataclass(frozen=True)
class HeldOut(Entry):
    """A candidate at one learning rate, trained on each half of a pool and scored on the other."""

    event = "held_out"
    model: str  # the candidate's name, or the node that it starts from
    rate: float
    score: float | None  # None, as `loss` is, if training diverged
    loss: float | None  # at the best temperature
    draws: tuple[float, ...]  # that loss on resamples of the rows
    constant: bool
    calibration: Calibration

    @property
    def key(self) -> Hashable:
        return self.fold, self.model, self.rate


@dataclass(frozen=True)
class Final(Entry):
    """A candidate that was trained on all the rows of a pool, and its test predictions."""

    event = "final"
    model: str
    rows: int
    rate: float
    temperature: float
    seed: int
    predictions: Labels
    confidence: list[float]  # empty for regression
    reliability: list[Reliability]  # before and after the temperature

    @property
    def key(self) -> Hashable:
        return self.fold, self.model, self.rows, self.rate, self.temperature, self.seed


@dataclass(frozen=True)
class Sized(Entry):
    """The size of the finals that fit, once the search has ended under this time limit."""

    event = "sized"
    limit: float
    shrunk: FinalsSize | None

    @property
    def key(self) -> Hashable:
        return self.limit


@dataclass(frozen=True)
class Restarted(Entry):
    """The run began again. Of the entries before this one, only the `Work` still counts."""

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
    first_model: float | None = None  # the run's seconds when it first had a model, once it has


E = TypeVar("E", bound=Entry)


def read_entries(path: Path) -> list[Entry]:
    """Read a journal, and pass over any line that a kill has torn."""
    from tacl_peft.runs.records import decoder  # and so pydantic, which would slow `--help`

    decoders = {kind.event: decoder(kind) for kind in Entry.__subclasses__()}
    entries: list[Entry] = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            values = json.loads(line)
            check_format(values["format"], path)
            if is_outdated_entry(values):
                continue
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

    def __init__(self, entries: list[Entry], path: Path | None) -> None:
        self._entries, self._path = entries, path

    def of(self, kind: type[E]) -> list[E]:
        return [entry for entry in self._entries if isinstance(entry, kind)]

    def append(self, entries: Sequence[Entry]) -> None:
        self._entries += entries
        if self._path is None:
            return
        text = "".join(map(_line, entries))
        with self._path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read(1) not in (b"", b"\n"):
                text = "\n" + text  # ends a torn line
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
