"""What `comparison.json` holds. Scores are fractions."""

import json
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Interval:
    """A mean, with its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Cell:
    """One run, in `cells/NAME`."""

    name: str
    target: str
    strategy: str
    settings: dict[str, Any]  # those that the grid varies
    seed: int
    finished: bool
    planned_seconds: float | None  # from a dry run


@dataclass(frozen=True)
class Charge:
    """What a run would cost on an empty store."""

    seconds: float
    train_tokens: float
    store_bytes: float


@dataclass(frozen=True)
class Figures:
    """The results of one strategy on one target, as means over the seeds."""

    models: list[str]  # the bases that the seeds chose
    metric: str
    score: Interval
    gain: Interval  # over direct fine-tuning, with the same settings
    above_published: Interval | None
    accuracy: float | None  # None for regression
    majority: float
    rows: int
    curricula: list[list[str]]  # each seed's
    charge: Charge


@dataclass(frozen=True)
class Line:
    strategy: str
    targets: dict[str, Figures | None]  # None until every seed has finished
    published: dict[str, float]
    mean: Interval | None


@dataclass(frozen=True)
class Standings:
    """Every strategy on every target, under one choice of the settings that vary."""

    settings: dict[str, Any]
    lines: list[Line]
    finished: list[str]  # the targets that every line has, over which the means are taken


@dataclass(frozen=True)
class Comparison:
    format: int
    cells: list[Cell]
    tables: list[Standings]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False, default=str)
