"""What a run has done, as JSON Lines. It only appends."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self, TypeVar

from pydantic import TypeAdapter

from tacl_peft.console import log
from tacl_peft.errors import InputError
from tacl_peft.files import FORMAT, check_format
from tacl_peft.runs.entries import Entry, Restarted, Work

E = TypeVar("E", bound=Entry)


def read_entries(path: Path) -> list[Entry]:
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
