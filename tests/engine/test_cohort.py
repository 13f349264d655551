from dataclasses import replace

import numpy as np
import pytest
import torch

from tacl_peft.store import checksum
from tests import tiny
from tests.engine.operators import Watch, cohort_of


def mixed_jobs(engine):
    """They differ in parent, kind, classes, steps, batch, rate and length of text."""
    return [
        tiny.job(steps=3, outputs=2, seed=1, longest=6),
        tiny.job(steps=6, outputs=1, seed=2, start=tiny.adapter(engine, 1), batch=5),
        tiny.job(steps=4, outputs=7, seed=3, start=tiny.adapter(engine, 2), rate=1e-3, longest=60),
    ]


@pytest.mark.parametrize("head", ["fitted", "random"])
@pytest.mark.parametrize("name", ["bert", "modernbert-mean", "modernbert-cls"])
def test_a_member_ends_as_it_would_have_alone(name, head):
    engine = tiny.engine(name, head=head, cohort=8)
    jobs = mixed_jobs(engine)
    for job, together in zip(jobs, list(engine.train(jobs)), strict=True):
        tiny.assert_same(together, next(engine.train([job])))


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("fault", ["weights", "rate"])
def test_one_that_diverges_fails_alone(place, fault):
    engine = tiny.engine(cohort=8)
    jobs, before = mixed_jobs(engine), checksum(engine.base.model.state_dict())
    poison = {name: tensor * torch.nan for name, tensor in tiny.adapter(engine).items()}
    bad = tiny.job(start=poison) if fault == "weights" else tiny.job(rate=1e30)
    actual = list(engine.train([*jobs[:place], bad, *jobs[place:]]))
    assert actual.pop(place) is None
    for job, together in zip(jobs, actual, strict=True):
        tiny.assert_same(together, next(engine.train([job])))
    assert checksum(engine.base.model.state_dict()) == before


@pytest.mark.parametrize("backend", ["packed", "stock"])
def test_scoring_another_adapter_in_between_changes_nothing(backend):
    engine, rows = tiny.engine(backend=backend), tiny.examples(70)
    x, y = engine.train([tiny.job(seed=1), tiny.job(seed=2)])
    first, other, again = engine.predict([x, y, x], rows)
    np.testing.assert_allclose(first, again, atol=1e-5)
    assert np.abs(first - other).max() > 0.01
    # Rows are sorted by length on the way, and come back in their own order.
    np.testing.assert_allclose(
        engine.predict([x], rows.take(np.array([41])))[0][0], first[41], atol=1e-5
    )


@pytest.mark.parametrize("name", ["bert", "modernbert-mean"])
def test_a_step_of_eight_dispatches_little_more_than_a_step_of_one(name):
    engine, counts = tiny.engine(name), []
    for members in 1, 8:
        jobs = [tiny.job(seed=m, outputs=2 + m % 3, longest=10 + 5 * m) for m in range(members)]
        cohort = cohort_of(engine, jobs)
        cohort.step(0)
        with Watch() as watch:
            cohort.step(1)
        counts.append(watch.count)
    assert 100 < counts[1] <= 1.3 * counts[0]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", tiny.PACKED)
@pytest.mark.slow
def test_a_step_stays_on_its_device_and_reads_nothing_back(name, precision):
    """On `meta`, reading any value raises."""
    engine = tiny.engine(name, torch.device("meta"), precision=precision)
    cohort = cohort_of(engine, [tiny.job(steps=1), tiny.job(steps=2, outputs=1)])
    with Watch() as watch:
        cohort.step(0)
        cohort.step(1, max_rows=4)
    assert watch.count > 100


def test_the_watch_notices_a_stray_tensor_and_a_read():
    with pytest.raises(AssertionError, match="mixes"), Watch():
        torch.ones(3, device="meta")[torch.tensor([0])]
    with pytest.raises(RuntimeError, match="meta"), Watch():
        torch.ones(1, device="meta").item()


@pytest.mark.parametrize("backend", ["packed", "stock"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_stays_near_fp32(precision, backend):
    job, logits = tiny.job(longest=12), []
    for engine in tiny.engine(), tiny.engine(precision=precision, backend=backend):
        (weights,) = engine.train([job])
        assert {tensor.dtype for tensor in weights.values()} == {torch.float32}
        logits += engine.predict([weights], job.examples)
    assert 0 < np.abs(logits[0] - logits[1]).max() < 0.1


def test_in_fp16_a_member_that_overflows_skips_its_step_and_halves_its_own_scale():
    engine = tiny.engine(precision="fp16")
    cohort = cohort_of(engine, [tiny.job(seed=1), tiny.job(seed=2)])
    cohort.optimizer.loss_scales[0] = 2.0**40
    before = cohort._encoders.parameters[0].detach().clone()
    cohort.step(0)
    moved = (cohort._encoders.parameters[0] != before).any(dim=1)
    assert moved.tolist() == [False, True]
    assert cohort.optimizer.loss_scales.tolist() == [2.0**39, 2.0**10]
    assert cohort.optimizer.diverged() == [False, False]


def test_regression_does_not_depend_on_the_unit_of_its_labels():
    engine, job = tiny.engine(), tiny.job(outputs=1)
    larger = replace(job, examples=replace(job.examples, labels=job.examples.labels * 1000 + 7))
    small, large = engine.predict(list(engine.train([job, larger])), job.examples)
    np.testing.assert_allclose(large, small * 1000 + 7, rtol=1e-4)
