from itertools import islice

import numpy as np
import pytest

from tacl_peft.data.samplers import SAMPLERS, Sampling, epochs_of

# Rows 0 to 899 are of the first task, whose last 90 are of a rare class. Then 100 of the second.
CLASSES = [np.repeat([0, 1], [810, 90]), np.arange(100) % 2]


def epochs(sampler, count=1, seed=0, samples=None, temperature=2):
    return list(islice(epochs_of(CLASSES, Sampling(sampler, 9, samples, temperature, seed)), count))


def rows_of(sampler, **options):
    return np.concatenate([batch for epoch in epochs(sampler, **options) for batch in epoch])


def test_exhaustive_takes_every_row_once_in_each_epoch():
    first, second = map(np.concatenate, epochs("exhaustive", 2))
    assert sorted(first) == sorted(second) == list(range(1000)) and (first != second).any()


@pytest.mark.parametrize(
    ("sampler", "settings", "of_second", "of_rare"),
    [
        ("looped", {}, 1 / 2, 1 / 20),
        ("balanced", {}, 1 / 2, 1 / 4),
        ("round-robin", {}, 1 / 2, 1 / 20),
        ("temperature", {}, 10 / (30 + 10), 3 / 40),
        ("temperature", {"temperature": 1}, 1 / 10, 9 / 100),
    ],
)
def test_the_shares_of_tasks_and_labels(sampler, settings, of_second, of_rare):
    rows = rows_of(sampler, samples=20_000, **settings)
    assert len(rows) == 20_000
    assert (rows >= 900).mean() == pytest.approx(of_second, abs=0.01)
    assert ((rows >= 810) & (rows < 900)).mean() == pytest.approx(of_rare, abs=0.01)


def test_a_looped_task_repeats_no_row_until_it_runs_out_even_across_epochs():
    rows = rows_of("looped", count=20, samples=30)
    second = rows[rows >= 900]
    assert sorted(second[:100]) == sorted(second[100:200]) == list(range(900, 1000))


def test_round_robin_gives_each_task_the_same_share_of_every_batch():
    (batches,) = epochs("round-robin", samples=100)
    assert {(len(batch), (batch >= 900).sum()) for batch in batches} == {(8, 4)}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_seed_decides_the_draw(sampler):
    first, again, other = (rows_of(sampler, seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other
