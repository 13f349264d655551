import pytest
import torch

from tacl_peft.engine.memory import BatchSize
from tacl_peft.engine.packed.backend import PackedEncoders
from tacl_peft.engine.stock import Stock
from tacl_peft.errors import InputError, TaclError
from tests import tiny
from tests.engine.operators import cohort_of


@pytest.fixture
def passes(monkeypatch):
    """Records (members, rows) of each training pass; one past `limit` rows runs out of memory."""

    class Passes(list):
        limit, after = float("inf"), 0

    seen, pool = Passes(), PackedEncoders.features

    def limited(self, batches, training, **options):
        rows = sum(map(len, batches.values()))
        if training and rows > seen.limit and len(seen) >= seen.after:
            raise torch.OutOfMemoryError("CUDA out of memory")
        if training:
            seen.append((len(batches), rows))
        return pool(self, batches, training, **options)

    monkeypatch.setattr(PackedEncoders, "features", limited)
    return seen


@pytest.mark.parametrize(("limit", "last"), [(16, (2, 16)), (8, (1, 8)), (3, (1, 2))])
@pytest.mark.slow
def test_out_of_memory_it_splits_the_cohort_then_the_batch(passes, limit, last):
    engine, jobs = tiny.engine(), [tiny.job(seed=seed) for seed in range(4)]
    expected = list(engine.train(jobs))
    assert set(passes) == {(4, 32)}
    passes.limit, passes.after = limit, len(passes) + 2  # it strikes in the middle of training
    for actual, weights in zip(list(engine.train(jobs)), expected, strict=True):
        tiny.assert_same(actual, weights)
    assert passes[-1] == last


def test_when_no_pass_fits_it_says_what_to_try(passes):
    passes.limit = 0
    with pytest.raises(TaclError, match="lower max_length"):
        list(tiny.engine().train([tiny.job()]))


def test_another_error_is_not_taken_for_lack_of_memory():
    def broken(members, rows):
        raise RuntimeError("shapes differ")

    with pytest.raises(RuntimeError, match="shapes differ"):
        tiny.engine().memory.run_with_retry(broken, [0, 1], 8)


def test_full_mode_recomputes_and_so_keeps_its_dropout(monkeypatch):
    engine, pool = tiny.engine(lora=None), Stock.features
    (expected,) = engine.train([tiny.job(rate=1e-4)])

    def limited(self, batches, training, **options):
        if training and not self.recomputes:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return pool(self, batches, training, **options)

    monkeypatch.setattr(Stock, "features", limited)
    backward = []  # a layer that runs during the backward pass is being recomputed
    layer = engine.base.model.bert.encoder.layer[0].intermediate
    layer.register_forward_pre_hook(
        lambda *_: backward.append(torch._C._current_graph_task_id() >= 0)
    )
    tiny.assert_same(next(engine.train([tiny.job(rate=1e-4)])), expected)
    assert any(backward)


@pytest.mark.slow
def test_the_cohort_follows_from_max_memory(passes):
    jobs, results, largest = [tiny.job(seed=seed) for seed in range(8)], [], []
    for cap in None, 12_000_000, 1_000_000:
        passes.clear()
        results.append(list(tiny.engine(max_memory=cap).train(jobs))[-1])
        largest.append(max(passes))
    assert largest[0] == (8, 64)
    assert 1 < largest[1][0] < 8
    assert largest[2] < (1, 8)
    tiny.assert_same(results[1], results[0])
    tiny.assert_same(results[2], results[0])


def test_a_cap_below_the_model_is_refused():
    with pytest.raises(InputError, match="model alone"):
        tiny.engine(max_memory=1000)


@pytest.mark.parametrize("name", ["bert", "modernbert-mean"])
def test_the_estimate_covers_what_a_step_allocates(name):
    engine, jobs = tiny.engine(name), [tiny.job(seed=s, batch=16, longest=60) for s in range(4)]
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        cohort_of(engine, jobs).step(0)
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    peak = torch.tensor(changes).cumsum(0).max().item()
    loads = [BatchSize(16, int(job.examples.lengths[job.batches[0]].sum()), 60) for job in jobs]
    assert peak < engine.memory.bytes_needed(loads, training=True) < 3 * peak
