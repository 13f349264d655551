"""A node's id: a hash of all that decides its weights, and of nothing else."""

import hashlib
import json
from dataclasses import asdict

from tacl_peft.engine.job import Job, Recipe
from tacl_peft.store import ID_LENGTH

# Raise this when the same fields come to train other weights. It changes every id.
RECIPE_VERSION = 1
# A field that is newer than the version counts only where it differs from what the version did.
# So a new field changes no old id, and a new value of it changes them.
_IMPLIED: dict[str, list[object]] = {
    "fit.rows": [512],
    "fit.spread": [0.5],
    "fit.logistic_penalty": [10],
    "fit.bias_penalty": [0.05],
    "fit.ridge_penalty": [100],
    "objective": ["supervised", "masked"],  # which `heads` tells apart
    "row_weights": [None],
    "name_weight": [0],
}


def node_key(base: str, parent: str | None, job: Job, recipe: Recipe) -> str:
    """Give the id of what `job` trains from the node `parent`, on the base of that fingerprint."""
    lora = recipe.lora
    fields = {
        "lora": lora and {"rank": lora.rank, "alpha": lora.alpha, "layers": lora.layers},
        "head": recipe.head,
        "precision": recipe.precision,
        "warmup": recipe.warmup,
        "weight_decay": recipe.weight_decay,
        "clip": recipe.clip,
        "pooling": recipe.pooling,
        "heads": [{"outputs": head.outputs, "rows": head.rows} for head in job.heads],
        "rate": job.rate,
        "seed": job.seed,
        **{f"fit.{name}": value for name, value in asdict(recipe.fit).items()},
        "objective": job.objective,
        "row_weights": None if job.row_weights is None else job.row_weights.tolist(),
        "name_weight": job.name_weight,
    }
    listed = {name: own for name, own in fields.items() if own not in _IMPLIED.get(name, ())}
    content = json.dumps([RECIPE_VERSION, base, parent, job.rows_digest(), listed], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:ID_LENGTH]
