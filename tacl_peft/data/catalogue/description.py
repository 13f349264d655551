"""What the catalogue knows of one public task."""

from dataclasses import dataclass
from typing import Literal

from tacl_peft.data.kinds import KindName

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Files:
    """A task's data files in a repository."""

    repository: str
    revision: str
    train: str
    validation: str | None  # the official test split, where that is the only other with labels
    megabytes: float  # of both, roughly
    host: Literal["hub", "github"] = "hub"

    @property
    def by_split(self) -> dict[str, str]:
        return {"train": self.train} | ({"validation": self.validation} if self.validation else {})


@dataclass(frozen=True)
class PublicTask:
    files: Files
    text_columns: tuple[str, ...]
    labels: tuple[str, ...]  # in the order of the data set's numbers; none for regression
    label_column: str = "label"
    metric: str = "accuracy"
    licence: str = UNKNOWN  # the original's, whatever the Hub's copy is tagged with
    non_commercial: bool = False  # known to be; False does not mean that it is free to use
    twins: tuple[str, ...] = ()  # the tasks that are made from the same corpus
    spellings: tuple[str, ...] = ()  # what the Hub's copy calls `labels`, where that differs
    dropped: tuple[str, ...] = ()  # rows with these labels are left out
    prefix_column: str | None = None  # goes before each text
    several: bool = False  # labels a row

    @property
    def kind(self) -> KindName:
        if self.several:
            return "multilabel"
        return "classification" if self.labels else "regression"

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(label for label in self.labels if label not in self.dropped)
