"""The latest fine-tuned adapters, kept so that a student's teacher is not trained again."""

from collections.abc import Sequence

from tacl_peft.engine.job import Job, Trained
from tacl_peft.engine.loop import Engine
from tacl_peft.store import checksum
from tacl_peft.training.tree import node_key

_MOST_KEPT = 32  # which holds every candidate at three rates on both halves, and the finals


class Teachers:
    def __init__(self) -> None:
        self._kept: dict[str, Trained] = {}

    def train(self, engine: Engine, jobs: Sequence[Job], description: str) -> list[Trained]:
        """Train the jobs together, less those whose weights are at hand."""
        base, recipe = engine.base.fingerprint, engine.recipe
        keys = [node_key(base, checksum(job.start), job, recipe) for job in jobs]
        new = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self._kept}
        trained = engine.train(list(new.values()), description)
        known = self._kept | dict(zip(new, trained, strict=True))
        self._kept = dict(list(known.items())[-_MOST_KEPT:])
        return [known[key] for key in keys]
