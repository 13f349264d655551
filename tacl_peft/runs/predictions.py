"""`predictions.json`: the test rows, and what the finals said of them."""

from dataclasses import dataclass

from tacl_peft.runs.result import Arm


@dataclass(frozen=True)
class TestedRows:
    classes: list[str]  # the task's, then any that only the test rows have; none for regression
    texts: list[list[str]]
    labels: list[int] | list[float]
    curriculum: list[list[int]] | list[list[float]]  # [seed][row]
    direct: list[list[int]] | list[list[float]]
    confidence: dict[Arm, list[float]]  # the first seed's probability for its answer


@dataclass(frozen=True)
class TestedTasks:
    """A multi-task run's: by task, for each of its test rows."""

    labels: dict[str, list[int] | list[float]]
    predictions: dict[str, list[int] | list[float]]
