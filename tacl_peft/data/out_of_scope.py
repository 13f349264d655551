"""`--other`: the label of the rows that belong to none of a task's classes."""

from dataclasses import replace

from tacl_peft.data.task import Rows, Task
from tacl_peft.errors import InputError, suggest


def with_other(task: Task, label: str | None) -> Task:
    if label is None:
        return task
    check_one_class(task, "--other")
    named = replace(task, other=label)
    place = named.other_among(task.kind.classes)
    return named if place is None else replace(task, other=task.kind.classes[place])


def check_one_class(task: Task, flag: str) -> None:
    if task.kind.several:
        raise InputError(
            f"{flag} is for one class a row. {task.name} has several labels a row, where a row "
            "that is out of scope has none. Leave it out."
        )
    if not task.kind.classes:
        raise InputError(f"{flag} is for classes, and {task.name} is a regression. Leave it out.")


def check_occurs(task: Task, *parts: Rows) -> None:
    """Refuse an out-of-scope label that none of these rows has."""
    if task.other is None:
        return
    found = {rows.classes[number] for rows in parts for number in set(rows.labels.tolist())}
    if task.other_among(sorted(found)) is None:
        raise InputError(
            f"--other names {task.other!r}, which no row has. {suggest(task.other, sorted(found))}"
        )
