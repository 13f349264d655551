"""These need a card, and no network, `datasets` or `pydantic`."""

import numpy as np
import pytest
import torch
import transformers

from tacl_peft.engine.base import make_base
from tacl_peft.engine.hardware import deterministic_kernels, native_precision
from tacl_peft.engine.job import Lora, Recipe
from tacl_peft.engine.loop import Engine
from tacl_peft.store import checksum
from tests import tiny
from tests.engine.operators import cohort_of

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda")


@pytest.fixture(autouse=True)
def _nothing_left_behind():
    yield
    torch.cuda.set_sync_debug_mode("default")
    torch.cuda.empty_cache()


def logits_after(engine, jobs):
    return engine.predict(list(engine.train(jobs)), jobs[0].examples)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("fp16", 0.1), ("bf16", 0.3)])
@pytest.mark.parametrize("backend", ["packed", "stock"])
@pytest.mark.parametrize("name", tiny.PACKED)
def test_a_card_gives_the_result_of_the_cpu(name, backend, precision, tolerance):
    if precision == "bf16" and native_precision(CUDA) != "bf16":
        pytest.skip("this card has no bf16")
    jobs = [tiny.job(seed=1), tiny.job(steps=2, seed=2, longest=9)]
    actual = logits_after(tiny.engine(name, CUDA, precision=precision, backend=backend), jobs)
    np.testing.assert_allclose(actual, logits_after(tiny.engine(name), jobs), atol=tolerance)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", tiny.PACKED)
def test_a_step_never_waits_for_the_card(name, precision):
    cohort = cohort_of(tiny.engine(name, CUDA, precision=precision), [tiny.job(), tiny.job(seed=1)])
    with deterministic_kernels(CUDA):
        cohort.step(0)  # sets the libraries up
        torch.cuda.set_sync_debug_mode("error")
        cohort.step(0)
    torch.cuda.set_sync_debug_mode("default")
    assert cohort.optimizer.diverged() == [False, False]


def test_one_that_diverges_fails_alone():
    engine = tiny.engine(device=CUDA)
    poison = {name: tensor * torch.nan for name, tensor in tiny.adapter(engine).items()}
    bad, good = engine.train([tiny.job(start=poison), tiny.job()])
    assert bad is None
    tiny.assert_same(good, next(engine.train([tiny.job()])), 1e-3)


@pytest.mark.parametrize("lora", [tiny.LORA, None])
@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_two_runs_give_the_same_bits(name, lora):
    jobs = [tiny.job(seed=seed, rate=1e-4, longest=290) for seed in range(2)]
    options = {"lora": lora, "precision": native_precision(CUDA), "positions": 300}
    first, again = (list(tiny.engine(name, CUDA, **options).train(jobs)) for _ in range(2))
    assert list(map(checksum, first)) == list(map(checksum, again))
    assert not torch.are_deterministic_algorithms_enabled()


def test_encoding_waits_for_the_card_as_often_for_many_rows_as_for_few():
    engine, waits = tiny.engine(device=CUDA), []
    adapter = tiny.adapter(engine)  # the base alone has nothing to send
    for rows in 10, 10, 1000:  # the first call also sets libraries up
        torch.cuda.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchronizing") as caught:
            engine.features([adapter, adapter], tiny.examples(rows))
        torch.cuda.set_sync_debug_mode("default")
        waits.append(len(caught))
    assert waits[1] == waits[2] == 2  # for the adapters to arrive, and for the vectors


@pytest.mark.parametrize("trust_the_estimate", [True, False])
def test_twenty_jobs_on_bert_base_fit_8_gb(caplog, trust_the_estimate):
    model = transformers.BertForSequenceClassification(transformers.BertConfig())
    base = make_base("random BERT-base", model, tiny.tokenizer(), 128, set())
    recipe = Recipe(Lora(8, 16), "fitted", native_precision(CUDA), 0.1, 0.01, 1.0)
    torch.cuda.reset_peak_memory_stats()
    engine = Engine(base, recipe, CUDA, max_memory=7 * 10**9)  # CUDA's context needs the rest
    if not trust_the_estimate:
        engine.memory.budget *= 100
    jobs = [tiny.job(seed=seed, batch=32, longest=128, rate=5e-4) for seed in range(20)]
    assert all(engine.train(jobs))
    assert torch.cuda.max_memory_reserved() <= 7 * 10**9
    assert torch.cuda.get_per_process_memory_fraction() == 1
    assert ("Out of memory" in caplog.text) != trust_the_estimate
