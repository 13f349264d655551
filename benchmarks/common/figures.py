"""Scores with their resamples, which can be averaged and subtracted, and then written down."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import sem

from tacl_peft.experiment.verdict import interval
from tacl_peft.views import tables


@dataclass(frozen=True)
class Figure:
    value: float
    resampled: np.ndarray

    @classmethod
    def of(cls, value, resampled):
        return cls(value, np.array(resampled))

    @classmethod
    def mean(cls, figures):
        """Over tasks."""
        values, resampled = zip(
            *((figure.value, figure.resampled) for figure in figures), strict=True
        )
        return cls(np.mean(values), np.mean(resampled, axis=0))

    @classmethod
    def over_seeds(cls, figures):
        """Each resample draws the seeds too."""
        resampled = np.array([figure.resampled for figure in figures])
        drawn = np.random.default_rng(0).integers(len(figures), size=resampled.shape)
        return cls(cls.mean(figures).value, np.take_along_axis(resampled, drawn, 0).mean(0))

    def __sub__(self, other):
        return Figure(self.value - other.value, self.resampled - other.resampled)

    @property
    def interval(self):
        return interval(self.resampled)

    def __format__(self, sign):
        return with_interval(self.value, *self.interval, sign)


def mean_with_error(gains):
    """Of gains that are independent of each other, as those of several draws are."""
    return f"{points(np.mean(gains), '+')} ± {points(sem(gains))}"


def with_interval(value, low, high, sign):
    return f"{points(value, sign)} ({points(low, sign)} to {points(high, sign)})"


def points(score, sign=""):
    return "" if score is None else f"{100 * score:{sign}z.1f}"


def score_of(cell, candidate="curriculum"):
    """One candidate's, whatever ships."""
    return Figure.of(cell["result"]["test"][candidate], cell["resampled"][candidate])


def verdicts_gain(cell):
    """A cell's own resamples are for pairing, and may differ from the verdict's at the edge."""
    verdict = cell["result"]["verdict"]
    return with_interval(verdict["delta"], verdict["low"], verdict["high"], "+")


def path_of(cell):
    return " > ".join(cell["result"]["curriculum"]) or "direct"


def label(cell):
    return ", ".join(map(str, [cell["strategy"], *cell["settings"].values()]))


def markdown(records):
    """Each record is a row, by the names of its columns. Empty columns are left out."""
    records = list(records)
    names = list({name: None for record in records for name in record})
    names = [name for name in names if any(record.get(name) for record in records)]
    rows = [names, *([record.get(name, "") for name in names] for record in records)]
    return tables.markdown(rows, cell=str) if records else "Not run."
