"""The bases, one in memory at a time."""

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from tacl_peft.data.task import Rows
from tacl_peft.engine.base import Base, load_base
from tacl_peft.engine.heads import poolings
from tacl_peft.engine.job import Pooling
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.packed.architectures import ARCHITECTURES
from tacl_peft.engine.text_fit import measure_lengths
from tacl_peft.errors import InputError
from tacl_peft.runs.identity import Start


class Bases:
    def __init__(
        self,
        prompt: str | None,  # else each base's own
        revision: str | None,
        pooling: Pooling | Literal["auto", "own"],
        max_length: int,
        pools: Sequence[Rows],  # if any are given, texts are cut as short as these allow
        make_engine: Callable[[Base], Engine],
    ) -> None:
        self._prompt, self._revision, self._pooling = prompt, revision, pooling
        self._max_length, self._pools, self._make_engine = max_length, pools, make_engine
        self._model: str | None = None
        self._engine: Engine | None = None

    def engine(self, start: Start) -> Engine:
        if start.is_missing:
            raise InputError(
                f"This run's base, {start.location}, is gone. Give its new place with -m."
            )
        engine = self.load(start.model, start)
        if change := start.change(engine.base.fingerprint, engine.base.digest):
            raise InputError(
                f"{start.model} has other {change} than this run began with. Put the old ones "
                "back, choose another -o, or move the old run aside with --force."
            )
        engine.use_pooling(start.pooling)
        return engine

    def starts(self, model: str) -> list[Start]:
        """Load a base, and list it with each pooling that may serve."""
        base = self.load(model).base
        facts = base.prompt, base.max_length, base.revision, base.digest
        return [
            Start(model, base.name, base.fingerprint, pooling, *facts)
            for pooling in self._poolings(base)
        ]

    def _poolings(self, base: Base) -> list[Pooling]:
        wanted, possible = self._pooling, poolings(base.model.config)
        if wanted == "auto":
            return possible
        if wanted == "own":
            return possible[:1]
        if wanted not in possible:
            raise InputError(
                f"pooling={wanted} exports as a stock model only on "
                f"{', '.join(ARCHITECTURES)}; {base.name} is "
                f"{base.model.config.model_type}. Try --set pooling=auto."
            )
        return [wanted]

    def load(self, model: str, begun: Start | None = None) -> Engine:
        """Give a base's engine. A run keeps the revision, prompt and length it has `begun` with."""
        if self._engine and model == self._model:
            return self._engine
        if self._engine:
            self._engine = None
            gc.collect()
        length, folder = begun and begun.max_length, Path(model).expanduser()
        location = str(folder.resolve()) if folder.is_dir() else model
        asked = self._prompt, self._revision
        prompt, revision = (begun.prompt, begun.revision or self._revision) if begun else asked
        base = load_base(location, length or self._max_length, prompt, revision)
        if self._pools and not length:
            needed = max(measure_lengths(base.tokenizer, own.texts).needed() for own in self._pools)
            base.tokenizer.model_max_length = min(needed, base.max_length)
        self._model, self._engine = model, self._make_engine(base)
        return self._engine
