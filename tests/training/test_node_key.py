from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

from tacl_peft import files
from tacl_peft.engine.job import Head, HeadFit, Job, Lora, Recipe
from tacl_peft.training import node_key as keys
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
    "fit": [HeadFit(**{own.name: 2 * own.default}) for own in fields(HeadFit)],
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
    return keys.node_key(base, parent, job, recipe)


def test_every_field_that_decides_the_weights_changes_the_id():
    assert {own.name for own in fields(Recipe)} == OTHER_RECIPE.keys()
    assert {own.name for own in fields(Job)} == OTHER_JOB.keys() | NOT_IN_THE_KEY | {"choices"}
    assert len(fields(Lora)) == len(OTHER_RECIPE["lora"]) - 1
    ids = [key(), key(base="other"), key(parent="other")]
    ids += [key(recipe=replace(RECIPE, **{k: v})) for k, own in OTHER_RECIPE.items() for v in own]
    ids += [key(job=replace(JOB, **{k: v})) for k, own in OTHER_JOB.items() for v in own]
    ids += [key(job=replace(JOB, names=tiny.examples(3), choices=(np.arange(n),))) for n in (2, 3)]
    assert len(set(ids)) == len(ids)


def test_a_new_field_of_the_recipe_changes_no_id():
    @dataclass(frozen=True)
    class Later(Recipe):
        dropout: float = 0.0

    assert key(recipe=Later(**vars(RECIPE))) == key()


@pytest.mark.parametrize(
    ("module", "name", "changes"), [(keys, "RECIPE_VERSION", True), (files, "FORMAT", False)]
)
def test_the_recipes_version_is_apart_from_the_files_format(monkeypatch, module, name, changes):
    before = key()
    monkeypatch.setattr(module, name, 2)
    assert (key() != before) == changes and "FORMAT" not in vars(keys)
