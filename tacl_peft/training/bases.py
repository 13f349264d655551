"""The bases, one in memory at a time, and the choice of a base and a pooling for each pool."""

import gc
import math
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

from tacl_peft.console import log
from tacl_peft.data.task import Rows
from tacl_peft.engine.base import Base, load_base
from tacl_peft.engine.examples import Examples
from tacl_peft.engine.job import Pooling
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.packed.architectures import ARCHITECTURES
from tacl_peft.engine.pooling import poolings
from tacl_peft.errors import InputError
from tacl_peft.runs.identity import Start
from tacl_peft.training.estimates import leave_one_out

_MOST_ROWS = 2048  # of a pool, for the choice
_MOST_ROWS_OF_SEVERAL = 512


class Bases:
    def __init__(
        self,
        models: Sequence[str],
        optional: Collection[str],  # those that are skipped if they do not load
        pooling: Pooling | Literal["auto", "own"],
        max_length: int,
        make_engine: Callable[[Base], Engine],
    ) -> None:
        self._models, self._optional, self._pooling = models, optional, pooling
        self._max_length, self._make_engine = max_length, make_engine
        self._model: str | None = None
        self._engine: Engine | None = None

    def engine(self, start: Start) -> Engine:
        engine = self._load(start.model)
        if engine.base.fingerprint != start.fingerprint:
            raise InputError(
                f"{start.model} has other weights than this run began with. Put the old ones back, "
                "choose another -o, or move the old run aside with --force."
            )
        engine.use_pooling(start.pooling)
        return engine

    def choose_for_each(self, pools: Sequence[Rows]) -> list[Start]:
        """Choose a start for each pool, by the closed-form probe on that pool alone."""
        rewards = self._rewards(pools, _MOST_ROWS)
        return [max(rewards, key=lambda start: rewards[start][n]) for n in range(len(pools))]

    def choose_for_all(self, tasks: Sequence[Rows]) -> Start:
        """Choose one start, by the mean of that probe over several tasks' training rows."""
        rewards = self._rewards(tasks, _MOST_ROWS_OF_SEVERAL)
        return max(rewards, key=lambda start: sum(rewards[start]))

    def _rewards(self, pools: Sequence[Rows], most_rows: int) -> dict[Start, list[float]]:
        pools = [pool.take(range(min(len(pool), most_rows))) for pool in pools]
        models, rewards = self._models, dict[Start, list[float]]()
        for model in models:
            try:
                rewards |= self._probe(model, pools, alone=len(models) == 1)
            except InputError as error:
                is_last_hope = model == models[-1] and not rewards
                if model not in self._optional or is_last_hope:
                    raise
                log.warning(f"Skipped the model {model}. {error}")
        return rewards

    def _probe(self, model: str, pools: Sequence[Rows], alone: bool) -> dict[Start, list[float]]:
        engine = self._load(model)
        base, found = engine.base, {}
        choices = self._poolings(engine)
        # Folds share their rows, so each text is encoded once.
        distinct = sorted({texts: None for pool in pools for texts in pool.texts}, key=len)
        places = {texts: n for n, texts in enumerate(distinct)}
        for pooling in choices:
            start = Start(model, base.name, base.fingerprint, pooling)
            if alone and len(choices) == 1:
                return {start: [0.0] * len(pools)}
            engine.use_pooling(pooling)
            alike = [base.tokenize(list(rows)) for _, rows in groupby(distinct, len)]
            (features,) = engine.features([{}], Examples.join(alike))
            estimates = []
            for pool in pools:
                own = features[[places[texts] for texts in pool.texts]].numpy()
                estimates.append(leave_one_out(own, pool.kind.as_columns(pool.labels)))
            found[start] = [-math.inf if math.isnan(e.reward) else e.reward for e in estimates]
            shown = ", ".join(f"{estimate.reward:.4f}" for estimate in estimates)
            log.info(f"Start: {model}, pooling {pooling}: ridge {shown}")
        return found

    def _poolings(self, engine: Engine) -> list[Pooling]:
        wanted, possible = self._pooling, poolings(engine.base.model.config)
        if wanted == "auto":
            return possible
        if wanted == "own":
            return possible[:1]
        if wanted not in possible:
            raise InputError(
                f"pooling={wanted} exports as a stock model only on "
                f"{', '.join(ARCHITECTURES)}; {engine.base.name} is "
                f"{engine.base.model.config.model_type}. Try --set pooling=auto."
            )
        return [wanted]

    def _load(self, model: str) -> Engine:
        if self._engine and model == self._model:
            return self._engine
        if self._engine:
            self._engine = None
            gc.collect()
        length, folder = self._max_length, Path(model).expanduser()
        base = load_base(str(folder.resolve()) if folder.is_dir() else model, length)
        if base.max_length < length:
            log.info(f"Texts are cut at {base.max_length} tokens, the most that {model} takes.")
        self._model, self._engine = model, self._make_engine(base)
        return self._engine
