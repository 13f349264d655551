"""A run's settings, as the engine takes them."""

from tacl_peft.config.schema import Config
from tacl_peft.engine.job import Lora, Pooling, Recipe


def recipe_of(config: Config, precision: str, pooling: Pooling = "first") -> Recipe:
    lora = Lora(config.lora.rank, float(config.lora.alpha), config.lora.layers)
    return Recipe(
        lora=lora if config.mode == "lora" else None,
        head="random" if config.as_published else "fitted",
        precision=precision,
        warmup=float(config.warmup),
        weight_decay=float(config.weight_decay),
        clip=float(config.clip),
        pooling=pooling,
    )
