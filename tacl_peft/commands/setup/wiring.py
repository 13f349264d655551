"""From the whole config to the few settings that each part of the training takes."""

import math
import time
from collections.abc import Sequence

import torch

from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.data.samplers import Sampling
from tacl_peft.data.task import Rows
from tacl_peft.engine import hardware
from tacl_peft.engine.base import Base
from tacl_peft.engine.loop import Engine
from tacl_peft.errors import InputError
from tacl_peft.runs.recipe import recipe_of
from tacl_peft.store import Store
from tacl_peft.training.bases import Bases
from tacl_peft.training.epochs import EpochSettings
from tacl_peft.training.stages import StageSettings
from tacl_peft.training.starts import Contest
from tacl_peft.training.tuner import TunerSettings, Tuning

_CONTEST_SHARE = 0.2  # of a time limit
_LARGE_BASE = 50_000_000  # parameters, less the embeddings; BERT-base has 86 million


def bases_of(config: Config, device: torch.device, has_mlm: bool, pools: Sequence[Rows]) -> Bases:
    def make_engine(base: Base) -> Engine:
        if (
            device.type == "cpu"
            and base.model.num_parameters(exclude_embeddings=True) > _LARGE_BASE
        ):
            log.info(
                f"On a CPU, {base.name} is slow. intfloat/e5-small-v2 does a quarter of its work, "
                "and sentence-transformers/all-MiniLM-L6-v2 an eighth. Try them with -m auto."
            )
        recipe = recipe_of(config, config.precision)
        engine = Engine(base, recipe, device, config.backend, config.max_memory, config.cohort)
        if has_mlm:
            engine.load_word_head()  # a base without one is refused before any training
        return engine

    pooling = "own" if config.as_published and config.pooling == "auto" else config.pooling
    prompt = None if config.prompt == "auto" else config.prompt
    measured = pools if config.max_length == "auto" else ()
    if config.revision and len(config.models()) > 1:
        raise InputError("revision belongs to one model, and there are several. Name one with -m.")
    return Bases(prompt, config.revision, pooling, config.most_tokens(), measured, make_engine)


def contest_of(config: Config, device: torch.device, bases: Bases, started: float) -> Contest:
    def is_late() -> bool:
        return time.perf_counter() - started > _CONTEST_SHARE * (config.time_limit or math.inf)

    on_cpu, auto, named = not hardware.is_gpu(device), config.auto, config.named_models()
    models = config.models(on_cpu)
    if "auto" not in named:
        return Contest(bases, models, (), (), auto.finalists, is_late)
    others = [name for name in auto.multilingual if not (on_cpu and name in auto.large)]
    return Contest(bases, models, set(models) - set(named), others, auto.finalists, is_late)


def store_of(config: Config) -> Store:
    cap = config.disk_cap if config.mode == "full" else None
    return Store(config.store_folder(), config.mode, cap)


def stage_settings(config: Config) -> StageSettings:
    return StageSettings(
        batch_size=config.batch_size,
        steps=config.stage.steps,
        rate=config.rate,
        seed=config.seed,
        most_repeats=config.final.passes,
        class_rows=config.stage.class_rows,
        max_length=config.stage.max_length,
    )


def tuner_settings(config: Config, has_folds: bool, label_texts: tuple[str, ...]) -> TunerSettings:
    return TunerSettings(
        probe=Tuning(config.rate, config.probe.steps, config.probe.passes),
        probe_folds=config.probe_folds(),
        final=Tuning(config.rate, config.final.steps, config.final.passes),
        final_rates=config.final_rates(),
        final_seeds=1 if has_folds else config.final.seeds,  # outer folds take their place
        calibrates=config.final.calibrate,
        batch_size=config.batch_size,
        class_weights=config.class_weights,
        label_texts=label_texts,
        name_weight=config.name_weight,
        seed=config.seed,
    )


def epoch_settings(config: Config) -> EpochSettings:
    own = config.multitask
    how = Sampling(config.sampler(), config.batch_size, own.samples, own.temperature, config.seed)
    return EpochSettings(how, own.epochs, own.patience, config.rate)
