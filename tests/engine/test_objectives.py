"""Joint and masked-language training, and task embeddings, against plain torch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers

from tacl_peft.engine import head_fitting, heads
from tacl_peft.engine.base import load_base
from tacl_peft.engine.job import Examples, Head, Job, Recipe
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.objectives.masked import MaskedLM
from tacl_peft.engine.objectives.supervised import Supervised
from tacl_peft.engine.protocols import Resources
from tacl_peft.errors import InputError
from tests import tiny
from tests.engine.test_backends import padded_logits, plain_peft, with_head


def joint_job():
    parts = [tiny.examples(6, 3, seed=1), tiny.examples(5, 1, seed=2), tiny.examples(4, 2, seed=3)]
    heads = Head(tiny.kind(3), 6), Head(tiny.kind(1), 5), Head(tiny.kind(2), 4)
    return Job("supervised", {}, Examples.join(parts), (np.arange(15),) * 3, heads, 2e-3, 0), parts


def test_in_a_joint_job_each_row_answers_among_its_own_tasks_outputs():
    engine, (job, (three, scores, two)) = tiny.engine(), joint_job()
    weights = tiny.adapter(engine) | head_fitting.random_head(engine.base, job)
    weights["head.weight"] *= 50
    logits = torch.tensor(engine.predict([weights], job.examples)[0])
    standard = torch.tensor((scores.labels - scores.labels.mean()) / scores.labels.std())
    expected = [
        F.cross_entropy(logits[:6, :3], torch.tensor(three.labels), reduction="none"),
        (logits[6:11, 3] - standard.float()) ** 2,
        F.cross_entropy(logits[11:, 4:], torch.tensor(two.labels), reduction="none"),
    ]
    objective = Supervised([job], engine.base.head, [heads.head_of(weights)], tiny.CPU)
    actual = objective.losses(engine.backend.load([weights], "first"), {0: np.arange(15)}, 0)
    torch.testing.assert_close(actual[0], torch.cat(expected), atol=1e-4, rtol=1e-4)


def test_a_joint_job_fits_each_head_and_answers_in_its_own_unit():
    engine, (job, (three, scores, two)) = tiny.engine(), joint_job()
    job = replace(job, batches=job.batches * 20, rate=1e-2)
    (logits,) = engine.predict(list(engine.train([job])), job.examples)
    assert logits[:6, :3].argmax(1).tolist() == three.labels.tolist()
    np.testing.assert_allclose(logits[6:11, 3], scores.labels, atol=2)
    assert logits[11:, 4:].argmax(1).tolist() == two.labels.tolist()


def masked_engine(folder, name="bert", lora=tiny.LORA, **options):
    base = load_base(str(tiny.save(folder, name, transformers.AutoModelForMaskedLM)), 64)
    return Engine(base, Recipe(lora, "fitted", "fp32", 0.1, 0.01, 1.0), tiny.CPU, **options)


@pytest.mark.parametrize("name", ["bert", "roberta", "distilbert", "modernbert-cls", "mpnet"])
def test_the_masked_loss_is_that_of_the_stock_model(name, tmp_path, monkeypatch):
    engine, job, seen = (
        masked_engine(tmp_path, name),
        replace(tiny.job(), objective="masked", heads=()),
        [],
    )
    hide = MaskedLM._mask_row
    monkeypatch.setattr(MaskedLM, "_mask_row", lambda *a: seen.append(hide(*a)) or seen[-1])
    objective = MaskedLM(
        [job], Resources(engine.base, engine.recipe, tiny.CPU, None, engine.load_word_head)
    )
    encoders = engine.backend.load([engine.backend.root(0)], "first")
    actual = objective.losses(encoders, {0: np.arange(8)}, step=0)[0]
    stock = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path)
    for number, (masked, positions) in enumerate(seen):
        original = job.examples.take(np.array([number])).ids
        assert len(positions) == max(1, round(0.15 * len(original)))
        assert set(np.flatnonzero(masked.ids != original)) <= set(positions)
        logits = padded_logits(stock, masked)[0, positions]
        expected = F.cross_entropy(logits, torch.tensor(original[positions]))
        torch.testing.assert_close(actual[number], expected, atol=1e-4, rtol=1e-4)
    assert sum((masked.ids == 4).sum() for masked, _ in seen) > len(seen) == 8


def test_a_masked_job_ends_alike_alone_in_company_in_pieces_and_on_the_stock_back_end(tmp_path):
    engine, job = masked_engine(tmp_path), replace(tiny.job(), objective="masked", heads=())
    (alone,) = engine.train([job])
    assert all(".lora_" in name and tensor.any() for name, tensor in alone.items())
    others = [tiny.job(seed=1), replace(tiny.job(seed=2, batch=3), objective="masked", heads=())]
    tiny.assert_same(list(engine.train([*others, job]))[2], alone)
    engine.memory.budget = 0
    tiny.assert_same(next(engine.train([job])), alone)
    tiny.assert_same(next(masked_engine(tmp_path, backend="stock").train([job])), alone)


def test_a_base_without_a_pretrained_masked_head_is_refused(tmp_path):
    base = load_base(str(tiny.save(tmp_path)), 64)
    with pytest.raises(InputError, match="no pretrained masked-language head"):
        Engine(base, tiny.engine().recipe, tiny.CPU).load_word_head()


@pytest.mark.parametrize("backend", ["packed", "stock"])
def test_a_task_embedding_is_the_sum_of_pefts_squared_gradients(backend):
    engine = tiny.engine(backend=backend)
    job = tiny.job(steps=3, start=tiny.adapter(engine))
    start = with_head(engine, job.start, job.examples)
    model, parameters = plain_peft("bert", engine.base.head, start)
    adapter, expected = [p for name, p in parameters.items() if ".lora_" in name], 0
    for batch in map(job.examples.take, job.batches):
        loss = F.cross_entropy(padded_logits(model, batch), torch.tensor(batch.labels))
        expected += torch.cat([g.flatten() for g in torch.autograd.grad(loss, adapter)]) ** 2
    (actual,) = engine.fisher([job])
    # The back ends lay the numbers out in their own orders.
    torch.testing.assert_close(actual.sort()[0], expected.sort()[0], atol=1e-6, rtol=1e-3)
