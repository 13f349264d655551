import numpy as np
import pytest

from tacl_peft.data.kinds import Classification
from tacl_peft.data.leaks import row_key
from tacl_peft.data.samplers import shuffled_batches
from tacl_peft.data.splits import draw, hold_out
from tacl_peft.data.task import Rows

CLASSES = Classification(tuple("abcde"))


def sorted_rows(*counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    return Rows([(f"row {n}",) for n in range(len(labels))], labels, CLASSES)


@pytest.mark.parametrize("seed", range(5))
def test_a_quarter_of_each_class_is_held_out_but_none_of_a_tiny_one(seed):
    rows = sorted_rows(80, 20, 3, 2)
    kept, held = hold_out(rows, 0.25, seed)
    assert np.bincount(rows.labels[held], minlength=4).tolist() == [20, 5, 1, 0]
    assert sorted([*kept, *held]) == list(range(105))


def test_duplicates_never_straddle_a_split():
    rows = Rows(
        [(f"Row {n % 20}" + "!" * (n // 20),) for n in range(60)], np.arange(60) % 2, CLASSES
    )
    kept, held = hold_out(rows, 0.25, 0)
    assert len(held) and not set(kept % 20) & set(held % 20)


@pytest.mark.parametrize("seed", range(5))
def test_a_limit_is_stratified_and_a_larger_one_only_adds_rows(seed):
    rows = sorted_rows(600, 200, 1)
    small = draw(rows, 41, seed)
    assert np.abs(np.bincount(small.labels) - [30, 10, 1]).max() <= 1
    assert draw(rows, 100, seed).texts[:41] == small.texts != draw(rows, 41, seed + 1).texts


def test_each_pass_has_every_row_once_in_batches_of_even_size():
    batches = shuffled_batches(33, 16, 6, seed=0)
    first, second = np.concatenate(batches[:3]), np.concatenate(batches[3:])
    assert sorted(first) == sorted(second) == list(range(33))
    assert first.tolist() != second.tolist()
    assert set(map(len, batches)) == {11}


def test_a_repeat_may_differ_in_case_punctuation_and_order():
    assert row_key(("It's 5 p.m.", "Go HOME!")) == row_key(("go home", "it 's 5 pm ."))


@pytest.mark.parametrize(
    ("one", "other"),
    [(("ab", "c"), ("a", "bc")), (("a",), ("a", "a")), (("😀",), ("😡",)), (("किला",), ("केला",))],
)
def test_different_rows_are_not_repeats(one, other):
    assert row_key(one) != row_key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("so 😀", "so 😡"),
        ("ok 👍🏻", "ok 👍🏿"),
        ("fine :)", "fine :("),
        ("in C++", "in C#"),
        ("€5", "£5"),
    ],
)
def test_texts_that_differ_in_a_symbol_are_different(one, other):
    assert row_key((one,)) != row_key((other,))
    assert row_key((one,)) == row_key((f" {one.upper()}!",))
