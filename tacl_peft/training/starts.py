"""The choice of a base and a pooling, for each pool."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from tacl_peft.console import log
from tacl_peft.data.task import Rows
from tacl_peft.engine.job import Examples
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.text_fit import misfit
from tacl_peft.errors import InputError
from tacl_peft.runs.identity import Start
from tacl_peft.training.bases import Bases
from tacl_peft.training.estimates import leave_one_out
from tacl_peft.training.tuner import Tuner

_MOST_ROWS = 2048  # of a pool, for the choice
_MOST_ROWS_OF_SEVERAL = _MOST_ROWS_TO_TUNE = 512

_Rewards = dict[Start, list[float]]  # for each pool


@dataclass(frozen=True)
class Contest:
    """The bases that a run chooses among."""

    bases: Bases
    models: Sequence[str]
    optional: Collection[str]  # those of `auto`, which are skipped if they do not load
    multilingual: Sequence[str]  # in place of those, for texts that are not in English
    finalists: int
    is_late: Callable[[], bool]  # under a time limit, the choice has had its share

    def first_start(self) -> Start | None:
        """Give the first base that loads, with the pooling that usually suits a frozen one."""
        for model in self.models:
            try:
                return min(self.bases.starts(model), key=lambda start: start.pooling != "mean")
            except InputError:
                if model not in self.optional:
                    raise
        return None

    def for_each(
        self, pools: Sequence[Rows], tuner: Callable[[Engine, Rows], Tuner]
    ) -> list[Start]:
        """Choose a start for each pool, on that pool alone: by ridge, and then by fine-tuning."""
        rewards = self._rewards(pools, _MOST_ROWS)
        finalists = [self._finalists(rewards, number) for number in range(len(pools))]
        losses = {}
        for start in rewards:  # base by base, so that each loads once
            for number, own in enumerate(finalists):
                if len(own) > 1 and start in own and not self.is_late():
                    rows = _first(pools[number], _MOST_ROWS_TO_TUNE)
                    losses[start, number] = _loss(tuner(self.bases.engine(start), rows))
            if shown := [f"{loss:.4f}" for (own, _), loss in losses.items() if own == start]:
                log.info(f"Start: {start.model}, fine-tuned: loss {', '.join(shown)}")
        return [
            min(own, key=lambda s: losses[s, n]) if all((s, n) in losses for s in own) else own[0]
            for n, own in enumerate(finalists)
        ]

    def for_all(self, tasks: Sequence[Rows]) -> Start:
        """Choose one start, by the mean of ridge over several tasks' training rows."""
        rewards = self._rewards(tasks, _MOST_ROWS_OF_SEVERAL)
        return max(rewards, key=lambda start: sum(rewards[start]))

    def _finalists(self, rewards: _Rewards, number: int) -> list[Start]:
        """List a pool's best bases, the best first, each with its better pooling."""
        best: dict[str, Start] = {}
        for start in sorted(rewards, key=lambda start: -rewards[start][number]):
            best.setdefault(start.model, start)
        return list(best.values())[: self.finalists]

    def _rewards(self, pools: Sequence[Rows], most_rows: int) -> _Rewards:
        pools, rewards = [_first(pool, most_rows) for pool in pools], _Rewards()
        waiting, unchecked = list(self.models), bool(self.multilingual)
        while waiting:
            model = waiting.pop(0)
            if rewards and model in self.optional and self.is_late():
                log.info(f"The time limit leaves out the model {model}.")
                continue
            try:
                rewards |= self._probe(model, pools, alone=len(self.models) == 1 and not unchecked)
            except InputError as error:
                if model not in (*self.optional, *self.multilingual) or not (waiting or rewards):
                    raise
                log.warning(f"Skipped the model {model}. {error}")
                continue
            if unchecked and model in self.optional:
                waiting, unchecked = self._for_the_language(model, pools, waiting), False
        return rewards

    def _for_the_language(self, model: str, pools: Sequence[Rows], waiting: list[str]) -> list[str]:
        """Give the bases to try after `model`. That stays in, since jargon can look foreign too."""
        tokenizer = self.bases.load(model).base.tokenizer
        if not (sign := next(filter(None, (misfit(tokenizer, p.texts) for p in pools)), None)):
            return waiting
        log.info(f"The texts may not be in English, by {model}: {sign}. Trying multilingual bases.")
        named = [own for own in waiting if own not in self.optional]
        return list(dict.fromkeys([*named, *self.multilingual]))

    def _probe(self, model: str, pools: Sequence[Rows], alone: bool) -> _Rewards:
        starts, found = self.bases.starts(model), {}
        if alone and len(starts) == 1:
            return {starts[0]: [0.0] * len(pools)}
        # Folds share their rows, so each text is encoded once.
        distinct = sorted({texts: None for pool in pools for texts in pool.texts}, key=len)
        places = {texts: n for n, texts in enumerate(distinct)}
        for start in starts:
            engine = self.bases.engine(start)
            alike = [engine.base.tokenize(list(rows)) for _, rows in groupby(distinct, len)]
            (features,) = engine.features([{}], Examples.join(alike))
            estimates = []
            for pool in pools:
                own = features[[places[texts] for texts in pool.texts]].numpy()
                estimates.append(leave_one_out(own, pool.kind.as_columns(pool.labels)))
            found[start] = [-math.inf if math.isnan(e.reward) else e.reward for e in estimates]
            shown = ", ".join(f"{estimate.reward:.1%}" for estimate in estimates)
            log.info(f"Start: {model}, pooling {start.pooling}: a linear model explains {shown}")
        return found


def _first(pool: Rows, rows: int) -> Rows:
    """Take a pool's first rows, which are a stratified draw."""
    return pool.take(range(min(len(pool), rows)))


def _loss(tuner: Tuner) -> float:
    """Fine-tune on each half of the pool, as a probe does, and measure on the other."""
    if not tuner.halves:
        return 0.0  # too few rows, so ridge decides
    (found,) = tuner.validate([(half, [{}]) for half in tuner.halves])
    return math.inf if math.isnan(found.calibrated) else found.calibrated
