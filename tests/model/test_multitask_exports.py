"""One task of a multi-task run, read back by stock `transformers` alone."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import tacl_peft
from tacl_peft import InputError
from tacl_peft.engine.task_vectors import vectors_of
from tacl_peft.model.predictors import Unmerged
from tacl_peft.model.run_model import RunModel
from tacl_peft.model.variants import VARIANTS
from tacl_peft.store import read_weights
from tests import tiny
from tests.cards import run_card

pytestmark = pytest.mark.slow


def assert_exports(run, output, task, source, layout="merged"):
    tacl_peft.export(run, output, task=task, format=layout)
    texts = [tuple(row) for row in pd.read_csv(source).drop(columns="label").to_numpy()[:8]]
    classify = run_card(output)["classify"]
    inputs = classify.tokenizer(
        *map(list, zip(*texts, strict=True)), padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        found = classify.model(**inputs).logits.numpy()
    expected = Unmerged(RunModel(run, None, task), tiny.CPU).logits(texts)
    np.testing.assert_allclose(found, expected, atol=2e-4, rtol=2e-4)
    return classify


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "naive"])
def test_each_task_exports_with_the_same_logits(multitask, inputs, tmp_path, variant):
    multitask(variant=variant)
    for task, source in zip("ab", inputs.sources, strict=False):
        classify = assert_exports(tmp_path / "run", tmp_path / task, task, source)
    # The scores of b run from 0 to 400, and under one head they are six classes.
    assert classify.model.num_labels == (1 if variant == "heads" else 6)


@pytest.mark.parametrize(
    ("name", "variant", "mode", "pooling"),
    [
        ("roberta", "ensemble", "lora", "mean"),
        ("distilbert", "ensemble", "lora", "first"),
        ("modernbert-mean", "ensemble", "lora", "mean"),
        ("bert", "ensemble", "full", "first"),
        ("electra", "task-embedding", "lora", "first"),
        ("deberta-v2", "id", "lora", "first"),
    ],
)
def test_task_vectors_fold_into_any_base(multitask, inputs, tmp_path, name, variant, mode, pooling):
    model = tiny.save(tmp_path / "base", name)
    multitask(model=model, variant=variant, mode=mode, settings={"pooling": pooling})
    vectors = vectors_of(read_weights(tmp_path / "run/finals/multitask.safetensors"))
    assert bool(vectors) == (variant != "id")
    assert all(not torch.equal(own[0], own[1]) for own in vectors.values())
    assert_exports(tmp_path / "run", tmp_path / "model", "b", inputs.sources[1])


def test_the_id_is_in_the_tokenizer_that_loads_again(multitask, inputs, tmp_path):
    multitask(variant="id")
    found = []
    for task, source in zip("ab", inputs.sources, strict=False):
        assert_exports(tmp_path / "run", tmp_path / task, task, source, "adapter")
        found.append(transformers.AutoTokenizer.from_pretrained(tmp_path / task)("ba", "be"))
    plain = tiny.tokenizer()("ba", "be")
    for own in found:
        assert own.input_ids[:1] + own.input_ids[2:] == plain.input_ids
        assert own.token_type_ids == [0, *plain.token_type_ids]
    assert found[0].input_ids[1] != found[1].input_ids[1]


@pytest.mark.parametrize("variant", ["naive", "baseline", "heads"])
def test_a_run_predicts_as_it_was_scored(multitask, inputs, tmp_path, variant):
    from datasets import Dataset, DatasetDict

    rows = pd.read_csv(inputs.sources[1])
    parts = {"train": rows[:45], "validation": rows[45:]}
    scores = DatasetDict(
        {k: Dataset.from_pandas(v, preserve_index=False) for k, v in parts.items()}
    )
    result = multitask(variant=variant, tasks={"a": inputs.sources[0], "b": scores})
    tested = json.loads((tmp_path / "run/predictions.json").read_text())["predictions"]["b"]
    found = tacl_peft.predict(tmp_path / "run", rows[45:], task="b")
    assert sorted(answer.label for answer in found) == pytest.approx(sorted(tested), abs=0.01)
    score = tacl_peft.evaluate(tmp_path / "run", scores, task="b").score
    assert score == pytest.approx(result.tasks["b"], abs=1e-4)


@pytest.mark.parametrize(
    ("variant", "options", "message"),
    [
        ("naive", {"task": "a"}, "encodes each text alone"),
        ("task-embedding", {"task": "a", "format": "adapter"}, "--format merged"),
        ("heads", {}, "a, b, c. Choose one with --task"),
        ("heads", {"task": "d"}, "no task 'd'"),
        ("heads", {"task": "a", "pick": "direct"}, "Leave out --pick"),
    ],
)
def test_what_cannot_be_exported_says_so(multitask, tmp_path, variant, options, message):
    multitask(variant=variant)
    with pytest.raises(InputError, match=message):
        tacl_peft.export(tmp_path / "run", tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_task_attention_names_the_bases_that_take_it(multitask, tmp_path):
    with pytest.raises(InputError, match=r"bert.*--variant task-embedding"):
        multitask(model=tiny.save(tmp_path / "base", "electra"), variant="task-attention")
    assert not (tmp_path / "run").exists()
