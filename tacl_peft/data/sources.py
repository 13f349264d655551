"""The sources' rows: each is checked once before any training, then waits on disk."""

import json
import tempfile
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.leaks import without
from tacl_peft.data.loading import Objects, Origin
from tacl_peft.data.near_copies import has_near_copy
from tacl_peft.data.reading.labelled import read_task
from tacl_peft.data.spec import Spec
from tacl_peft.data.splits import draw
from tacl_peft.data.task import Rows, Task, Texts


@dataclass(frozen=True)
class Source:
    task: Task
    rows: int  # after the limit and the leak filter
    leaks: int
    licence: str
    digest: str
    offset: int  # in the spool


class Sources:
    """The sources of a run. Their rows are on disk, so memory does not grow with the graph."""

    def __init__(self, half_leaks: bool = True) -> None:
        self._half_leaks = half_leaks
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (see `close`)
        self.by_name: dict[str, Source] = {}
        self.skipped: list[str] = []
        self.leaks = 0

    def add(
        self,
        spec: Spec,
        objects: Objects,
        target_keys: Set[str],
        tested: Sequence[Texts],
        seed: int,
    ) -> None:
        """Read a source, less the target's rows. A user's own loses near-copies of `tested` too."""
        origin = Origin(spec, objects)
        task, rows = read_task(spec.name, origin.train(), origin.hints)
        drawn = draw(rows, spec.limit, seed)
        clean = without(drawn, target_keys, self._half_leaks)
        digest = clean.digest()  # which, with the target's, decides what else is dropped
        if tested and not spec.public:
            clean = clean.take(np.flatnonzero(~has_near_copy(clean.texts, tested)))
        leaks = len(drawn) - len(clean)
        self.leaks += leaks
        if not clean:
            log.warning(f"Left out {spec.name}: all its {leaks} rows repeat the target's.")
            return
        if leaks:
            log.info(
                f"Dropped {leaks} of {len(drawn)} rows of {spec.name}: they repeat the target's."
            )
        offset = self._spool.seek(0, 2)
        for row in zip(clean.texts, clean.labels.tolist(), strict=True):
            self._spool.write(json.dumps(row).encode() + b"\n")
        self.by_name[spec.name] = Source(task, len(clean), leaks, spec.licence, digest, offset)

    def read(self, name: str, first: int, count: int) -> Rows:
        self._spool.seek(self.by_name[name].offset)
        end = min(first + count, self.by_name[name].rows)
        rows = [json.loads(line) for line in islice(self._spool, first, end)]
        texts, labels = [tuple(texts) for texts, _ in rows], [label for _, label in rows]
        return Rows(texts, np.array(labels), self.by_name[name].task.kind)

    def close(self) -> None:
        self._spool.close()
