"""Stages, and the curricula that they make."""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

MLM = "mlm"  # the task of a masked-language stage
NAMES = "names"  # among a stage's tasks, it trains the others against their labels' names
GROWN = "grown:"  # before the name of a node that comes trained, which stands as a first stage
DEFAULT_SOURCES = (  # the group `default`
    *("mnli", "snli", "qnli", "rte", "boolq", "paws"),
    *("cola", "sst2", "cr", "subj", "trec", "scicite", "banking77", "clinc"),
    *("go_emotions", "dbpedia", "sib", "dstc_insurance", "dstc_business_bank", "dstc_retail_bank"),
)
_MANY_TASKS = re.compile(r"(\+[^\s+(),]+){5,}")
_OF_NAMES = re.compile(rf"\b{NAMES}\+([^\s(),]+)")
_GROWN = re.compile(rf"\b{GROWN}([^\s(),]+)")


@dataclass(frozen=True)
class Stage:
    """Some steps of training on a task, or on several jointly. The run fills in each None."""

    tasks: tuple[str, ...]
    steps: int | None = None
    rows: int | None = None  # how many of the task's rows; else as many as the steps take
    first_row: int | None = None  # else the next that the curriculum has not used
    stored: bool = True  # a rollout's stages are not

    @property
    def name(self) -> str:
        return "+".join(self.tasks)

    @property
    def is_grown(self) -> bool:
        return self.tasks[0].startswith(GROWN)

    def as_rollout(self, share: float) -> Self:
        steps = self.steps and math.ceil(share * self.steps)
        return replace(self, steps=steps, stored=False)


Curriculum = tuple[Stage, ...]


def spell(curriculum: Curriculum, steps: bool = False) -> str:
    """Write a curriculum as `mnli > (qqp)`, with a rollout's stages in brackets."""
    names = []
    for stage in curriculum:
        name = f"{stage.name} [{stage.steps} steps]" if steps and stage.steps else stage.name
        names.append(name if stage.stored else f"({name})")
    return " > ".join(names) or "direct"


def brief(text: str) -> str:
    """Put the stages in a text into words, as `label names of 14 tasks`, for people to read."""
    text = _OF_NAMES.sub(lambda match: f"label names of {_tasks(match[1].split('+'))}", text)
    text = _MANY_TASKS.sub(lambda match: f" and {match[0].count('+')} more tasks", text)
    return _GROWN.sub(r"pre-trained \1 adapter", text)


def _tasks(names: list[str]) -> str:
    return " and ".join(names) if len(names) < 3 else f"{len(names)} tasks"


def prefixes(curriculum: Curriculum) -> list[Curriculum]:
    """List the curricula that lead to this one, from its first stage to the whole."""
    return [curriculum[:depth] for depth in range(1, len(curriculum) + 1)]


def shortened(curriculum: Curriculum, steps: int) -> Curriculum:
    """Cut the last stage to at most these steps."""
    if not curriculum or curriculum[-1].is_grown:
        return curriculum
    last = curriculum[-1]
    return (*curriculum[:-1], replace(last, steps=min(steps, last.steps or steps)))


def is_stored(curriculum: Curriculum) -> bool:
    return all(stage.stored for stage in curriculum)
