"""The bases, one in memory at a time, and the choice of a base and a pooling for each pool."""

import gc
import math
from collections.abc import Callable, Sequence, Set
from pathlib import Path

import torch

from tacl_peft.config.published import BERT, CHECKPOINTS
from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.data.task import Rows
from tacl_peft.engine import hardware
from tacl_peft.engine.base import load_base
from tacl_peft.engine.heads import POOLED, poolings
from tacl_peft.engine.job import Pooling
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.text_fit import measure_lengths, misfit
from tacl_peft.errors import InputError
from tacl_peft.model.run_model import location_of, recipe_of
from tacl_peft.runs.identity import Start
from tacl_peft.training.fold import FeatureCache, Fold
from tacl_peft.training.scoring import leave_one_out

_LARGE_BASE = 50_000_000  # parameters, less the embeddings; BERT-base has 86 million
_MOST_ROWS = 2048  # of a pool, for the choice
_MOST_ROWS_OF_SEVERAL = _MOST_ROWS_TO_TUNE = 512

_Rewards = dict[Start, list[float]]  # for each pool


class Bases:
    """Loads each base when it is needed. Under `max_length: auto`, `pools` set its length.

    With `needs_mlm`, a base that has no masked-language head is refused.
    """

    def __init__(
        self, config: Config, device: torch.device, pools: Sequence[Rows], needs_mlm: bool
    ) -> None:
        if config.revision and len(config.models()) > 1:
            raise InputError(
                "revision belongs to one model, and there are several. Name one with -m."
            )
        self._config, self.device, self.pools, self._needs_mlm = config, device, pools, needs_mlm
        self._model: str | None = None
        self._engine: Engine | None = None
        self.cache = FeatureCache()

    def engine(self, start: Start) -> Engine:
        """Give the engine of a start. It lets go of any other base, so do not keep it."""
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
        """Load a base, and list it with each pooling that the config allows."""
        base, wanted = self.load(model).base, self._config.pooling
        allowed: list[Pooling] = poolings(base.model.config)
        if wanted == "auto" and self._config.as_published:
            allowed = allowed[:1]
        elif wanted == "auto":
            pooling = CHECKPOINTS[model].pooling if model in CHECKPOINTS else None
            allowed = [pooling] if pooling else allowed
        elif wanted in allowed:
            allowed = [wanted]
        else:
            raise InputError(
                f"pooling={wanted} exports as a stock model only on {', '.join(POOLED)}; "
                f"{base.name} is {base.model.config.model_type}. Try --set pooling=auto."
            )
        facts = base.prompt, base.max_length, base.revision, base.digest
        return [Start(model, base.name, base.fingerprint, pooling, *facts) for pooling in allowed]

    def load(self, model: str, start: Start | None = None) -> Engine:
        """Give a base's engine. A run's `start` fixes its revision, prompt and length."""
        if self._engine and model == self._model:
            return self._engine
        config, usage, self._engine = self._config, self.take_usage(), None
        if self._model:
            gc.collect()
        published = CHECKPOINTS[model].prompt if model in CHECKPOINTS else None
        prompt = start.prompt if start else published if config.prompt == "auto" else config.prompt
        length, revision = (start.max_length, start.revision) if start else (None, None)
        location = location_of(model) if Path(model).expanduser().is_dir() else model
        base = load_base(
            location, length or config.most_tokens(), prompt, revision or config.revision
        )
        if config.max_length == "auto" and self.pools and not length:
            needed = max(measure_lengths(base.tokenizer, p.texts).needed() for p in self.pools)
            base.tokenizer.model_max_length = min(needed, base.max_length)
        size = base.model.num_parameters(exclude_embeddings=True)
        if self.device.type == "cpu" and size > _LARGE_BASE and model in config.named_models():
            log.info(
                f"On a CPU, {base.name} is slow. intfloat/e5-small-v2 does a quarter of its work, "
                "and sentence-transformers/all-MiniLM-L6-v2 an eighth. Without -m, they are tried."
            )
        recipe = recipe_of(config, config.precision)
        engine = Engine(base, recipe, self.device, config.backend, config.max_memory, config.cohort)
        if self._needs_mlm:
            engine.load_word_head()
        engine.train_seconds, engine.train_tokens = usage
        self._model, self._engine = model, engine
        return engine

    def take_usage(self) -> tuple[float, int]:
        """Give the seconds and tokens of all training since the last call."""
        if not (engine := self._engine):
            return 0.0, 0
        usage = engine.train_seconds, engine.train_tokens
        engine.train_seconds, engine.train_tokens = 0.0, 0
        return usage


class BaseSelector:
    """Chooses among the config's bases, less those of `auto` that do not suit the tasks.

    Args:
        corpus: The catalogue's names for the tasks, with their twins.
        wants_mlm: Whether the user has asked for that stage, which few bases can train.
        is_late: Says when the choice has had its time.
    """

    def __init__(
        self,
        config: Config,
        bases: Bases,
        corpus: Set[str],
        wants_mlm: bool,
        is_late: Callable[[], bool],
    ) -> None:
        on_cpu, auto, named = not hardware.is_gpu(bases.device), config.auto, config.named_models()
        self._bases, self._is_late, self._finalists = bases, is_late, auto.finalists
        shapes = {len(pool.texts[0]) for pool in bases.pools}

        def suits(model: str) -> bool:
            is_free = model in named or model not in CHECKPOINTS
            return is_free or CHECKPOINTS[model].suits(shapes, corpus, wants_mlm)

        # BERT has seen no task, and suits them all.
        self._models = list(filter(suits, config.models(on_cpu))) or [BERT]
        self._optional = set(self._models) - set(named)  # skipped if they do not load
        multilingual = filter(suits, auto.multilingual if "auto" in named else ())
        self._multilingual = [name for name in multilingual if not (on_cpu and name in auto.large)]
        for model in CHECKPOINTS.keys() & named:
            if seen := sorted(corpus & {*CHECKPOINTS[model].seen}):
                log.warning(f"{model} was trained on {seen[0]}, so its scores here are too high.")

    def first_start(self, models: Sequence[str] = ()) -> Start | None:
        """Give the first base that loads, with the pooling that usually suits a frozen one."""
        for model in models or self._models:
            try:
                return min(self._bases.starts(model), key=lambda start: start.pooling != "mean")
            except InputError:
                if model not in (*self._optional, *self._multilingual):
                    raise
        return None

    def by_language(self) -> Start:
        """Choose with no labels to go by: the first base, unless the texts are foreign to it."""
        start = self.first_start() or self._bases.starts(self._models[0])[0]  # which says why not
        if start.model not in self._optional:
            return start
        others = self._for_the_language(start.model, self._bases.pools, [])
        return (self.first_start(others) if others else None) or start

    def for_each(self, pools: Sequence[Rows], fold: Callable[[Start, Rows], Fold]) -> list[Start]:
        """Choose a start for each pool, on that pool alone: by ridge, and then by fine-tuning."""
        rewards = self._ridge_rewards(pools, _MOST_ROWS)
        finalists = [self._best_bases(rewards, number) for number in range(len(pools))]
        losses = {}
        for start in rewards:  # base by base, so that each loads once
            for number, starts in enumerate(finalists):
                if len(starts) > 1 and start in starts and not self._is_late():
                    rows = pools[number].first(_MOST_ROWS_TO_TUNE)
                    losses[start, number] = fine_tuned_loss(fold(start, rows))
            if shown := [f"{loss:.4f}" for (tried, _), loss in losses.items() if tried == start]:
                log.debug(f"Start: {start.model}, fine-tuned: loss {', '.join(shown)}")
        return [
            min(starts, key=lambda start: losses[start, number])
            if all((start, number) in losses for start in starts)
            else starts[0]
            for number, starts in enumerate(finalists)
        ]

    def for_all(self, pools: Sequence[Rows]) -> Start:
        """Choose one start for several tasks, by the mean of ridge over their training rows."""
        rewards = self._ridge_rewards(pools, _MOST_ROWS_OF_SEVERAL)
        return max(rewards, key=lambda start: sum(rewards[start]))

    def _best_bases(self, rewards: _Rewards, number: int) -> list[Start]:
        """List a pool's finalists, the best first, each with its better pooling."""
        best: dict[str, Start] = {}
        for start in sorted(rewards, key=lambda start: -rewards[start][number]):
            best.setdefault(start.model, start)
        return list(best.values())[: self._finalists]

    def _ridge_rewards(self, pools: Sequence[Rows], most_rows: int) -> _Rewards:
        pools, rewards = [pool.first(most_rows) for pool in pools], _Rewards()
        waiting, checks_language = list(self._models), bool(self._multilingual)
        while waiting:
            model = waiting.pop(0)
            if rewards and model in self._optional and self._is_late():
                log.info(f"The time limit leaves out the model {model}.")
                continue
            try:
                starts = self._bases.starts(model)
                if len(starts) == len(self._models) == 1 and not self._multilingual:
                    return {starts[0]: [0.0] * len(pools)}  # there is nothing to choose
                rewards |= {start: self._ridge(start, pools) for start in starts}
            except InputError as error:
                if model not in (*self._optional, *self._multilingual) or not (waiting or rewards):
                    raise
                log.warning(f"Skipped the model {model}. {error}")
                continue
            if checks_language and model in self._optional:
                waiting, checks_language = self._for_the_language(model, pools, waiting), False
        return rewards

    def _for_the_language(self, model: str, pools: Sequence[Rows], waiting: list[str]) -> list[str]:
        """Give the bases to try after `model`. That stays in, since jargon can look foreign too."""
        tokenizer = self._bases.load(model).base.tokenizer
        if not (sign := next(filter(None, (misfit(tokenizer, p.texts) for p in pools)), None)):
            return waiting
        log.info(f"The texts may not be in English, by {model}: {sign}. Trying multilingual bases.")
        named = [name for name in waiting if name not in self._optional]
        return list(dict.fromkeys([*named, *self._multilingual]))

    def _ridge(self, start: Start, pools: Sequence[Rows]) -> list[float]:
        engine, rewards = self._bases.engine(start), []
        for pool in pools:
            (features,) = self._bases.cache.features(engine, {None: {}}, pool.texts)
            rewards.append(leave_one_out(features, pool.kind.as_columns(pool.labels)).reward)
        shown = ", ".join(f"{reward:.3f}" for reward in rewards)
        log.debug(f"Start: {start.model}, pooling {start.pooling}: leave-one-out R² {shown}")
        return [-math.inf if math.isnan(reward) else reward for reward in rewards]


def fine_tuned_loss(fold: Fold) -> float:
    """Fine-tune on each half of the pool, as a probe does, and measure on the other."""
    if not fold.halves:
        return 0.0  # too few rows, so ridge decides
    (logits,) = fold.held_out(fold.halves, lambda half: [fold.probe_job({}, half)])
    loss = fold.measure(fold.halves, logits).calibrated
    return math.inf if math.isnan(loss) else loss
