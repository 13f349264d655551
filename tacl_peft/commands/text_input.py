"""Opening the texts that `predict` and `review` label.

Specs bring in pydantic, so they are imported only where a flag or a path has to be parsed.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tacl_peft.console import muted
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.files import read_stream
from tacl_peft.data.reading.table import CHUNK_ROWS, Table, is_table, table_of
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError

STDIN = "-"


@dataclass(frozen=True)
class OpenRows:
    chunks: Iterator[Table]
    text_columns: tuple[str, ...]  # those that the user or the catalogue names
    paths: Sequence[Path] = ()  # that are read
    again: Callable[[], Iterator[Table]] | None = None  # reads the chunks anew
    is_piped: bool = False

    def count(self, first: Table) -> int | None:
        """Count all the rows, given the first chunk. Reading is quick beside predicting."""
        if self.again and len(first) >= CHUNK_ROWS:
            with muted():  # or the readers would say everything twice
                return sum(map(len, self.again()))
        return None if self.is_piped else len(first)


def open_rows(data: Any, hints: Mapping[str, Any], lines: bool, task: Task) -> OpenRows:
    """Open texts to label: stdin, a file, a task or a Python container."""
    reading = Hints() if all(hint is None for hint in hints.values()) else _parsed(hints)
    if isinstance(data, str) and data == STDIN:
        if sys.stdin.isatty() and not lines:
            raise InputError("Give predict a file, or pipe rows into it. To type texts: --lines")
        reading = replace(reading, lines=lines, keeps_blanks=True, expected=task.text_columns)
        return OpenRows(
            read_stream(sys.stdin.buffer, "stdin", "", reading), reading.text, is_piped=True
        )
    is_split = isinstance(data, Mapping) and all(map(is_table, data.values()))
    if not (isinstance(data, str | os.PathLike) or is_split):
        return OpenRows(iter([table_of(data, task.text_columns)]), reading.text)
    return _open_task(data, hints, lines, task)


def _parsed(hints: Mapping[str, Any]) -> Hints:
    from tacl_peft.config.resolve import checked
    from tacl_peft.config.schema import TaskConfig
    from tacl_peft.data.spec import hints_of

    return hints_of(checked(TaskConfig, {"task": STDIN, **hints}))


def _open_task(data: Any, hints: Mapping[str, Any], lines: bool, task: Task) -> OpenRows:
    from tacl_peft.data.loading import Origin
    from tacl_peft.data.spec import spec_of

    spec, objects = spec_of(data, hints)
    if spec.limit:
        raise InputError(f"predict answers for every row, in order. Leave out @{spec.limit}.")
    reading = replace(spec.hints, lines=lines, keeps_blanks=True)
    origin = Origin(replace(spec, hints=reading), objects, like=task)
    if any(path.is_fifo() for path in spec.paths()):
        return OpenRows(origin.chunks(), origin.hints.text, spec.paths(), is_piped=True)
    return OpenRows(origin.chunks(), origin.hints.text, spec.paths(), origin.chunks)
