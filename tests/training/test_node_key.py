from dataclasses import fields, replace

import numpy as np

from tacl_peft.engine.job import Head, HeadFit, Job, Lora, Recipe
from tacl_peft.training import tree
from tests import tiny

RECIPE, JOB = Recipe(Lora(4, 8.0), "fitted", "fp32", 0.1, 0.01, 1.0), tiny.job()
OTHER_RECIPE = {
    "lora": [None, Lora(2, 8.0), Lora(4, 4.0), Lora(4, 8.0, layers=1)],
    "head": ["random"],
    "precision": ["bf16"],
    "warmup": [0.2],
    "weight_decay": [0.0],
    "clip": [2.0],
    "pooling": ["mean"],
    "fit": [HeadFit(**{field.name: 2 * field.default}) for field in fields(HeadFit)],
}
OTHER_JOB = {
    "objective": ["contrastive"],
    "examples": [tiny.examples(24, seed=1), replace(JOB.examples, labels=1 + JOB.examples.labels)],
    "batches": [JOB.batches[::-1]],
    "heads": [(Head(tiny.kind(4), 24),), ()],
    "rate": [1.0],
    "seed": [1],
    "row_weights": [np.arange(24.0)],
    "names": [tiny.examples(3), tiny.examples(3, seed=1)],
    "name_weight": [0.5],
}
# The parent's id stands for `start`. The rest are for multi-task epochs, which are no nodes.
NOT_IN_THE_KEY = {"start", "epoch", "shared_head", "texts_apart"}


def key(base="base", parent=None, job=JOB, recipe=RECIPE):
    return tree.node_key(base, parent, job, recipe)


def test_every_field_that_decides_the_weights_changes_the_id():
    assert {field.name for field in fields(Recipe)} == OTHER_RECIPE.keys()
    assert {field.name for field in fields(Job)} == OTHER_JOB.keys() | NOT_IN_THE_KEY | {"choices"}
    assert len(fields(Lora)) == len(OTHER_RECIPE["lora"]) - 1
    ids = [key(), key(base="other"), key(parent="other")]
    ids += [
        key(recipe=replace(RECIPE, **{k: v})) for k, values in OTHER_RECIPE.items() for v in values
    ]
    ids += [key(job=replace(JOB, **{k: v})) for k, values in OTHER_JOB.items() for v in values]
    ids += [key(job=replace(JOB, names=tiny.examples(3), choices=(np.arange(n),))) for n in (2, 3)]
    assert len(set(ids)) == len(ids)


def test_the_recipes_version_changes_the_id(monkeypatch):
    before = key()
    monkeypatch.setattr(tree, "RECIPE_VERSION", 0)
    assert key() != before
