"""One rule keeps near-copies on one side of every split."""

import json
from pathlib import Path
from random import Random
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest

import tacl_peft
from tacl_peft.commands.review import _neighbours_vote
from tacl_peft.data import leaks
from tacl_peft.data.kinds import Classification, Multilabel, Regression
from tacl_peft.data.leaks import near_copy_groups
from tacl_peft.data.splits import SharedSplit, fold_numbers, hold_out
from tacl_peft.data.task import Rows
from tacl_peft.experiment.verdict import Clusters
from tests.screens import summary

TICKETS = Path(__file__).parents[1] / "cases/near_duplicates_1040.csv"
CLASSES = Classification(tuple("abcd"))
VARIATIONS = {
    "number": lambda text, n: f"{text} (ticket {48210 + 7 * n})",
    "id": lambda text, n: f"[TCK-{n}f3A{n}] {text}",
    "greeting": lambda text, n: f"{['Hi,', 'Re:', 'Hello!', ''][n]} {text} {'Thanks' * (n % 2)}",
    "typo": lambda text, n: text[: 9 * n] + text[9 * n + 1 :],
    "word": lambda text, n: f"{text.rpartition(' ')[0]} {['north', 'south', 'east', 'west'][n]}",
}


def messages(count, seed=0):
    random = Random(seed)
    words = ["".join(random.choices(ascii_lowercase, k=5)) for _ in range(2000)]
    return [" ".join(random.choices(words, k=9)) for _ in range(count)]


def families(count, vary=VARIATIONS["number"]):
    """Four copies of each message, one after another."""
    return [(vary(text, n),) for text in messages(count) for n in range(4)]


@pytest.mark.parametrize("name", VARIATIONS)
@pytest.mark.parametrize("signature", ["", " " + " ".join(messages(5, seed=1))])
def test_copies_are_grouped_and_other_texts_are_not(name, signature):
    rows = [(text + signature,) for (text,) in families(60, VARIATIONS[name])]
    assert near_copy_groups(rows).tolist() == (np.arange(240) // 4 * 4).tolist()


def test_a_script_without_spaces_and_texts_without_words():
    texts = [
        "我的订单还没有发货请帮我查一下单号12",
        "我的订单还没有发货请帮我查下单号345",
        "应用一打开就闪退",
        "1",
        "2",
        "",
        "?",
    ]
    assert near_copy_groups([(text,) for text in texts]).tolist() == [0, 0, 2, 3, 4, 5, 6]


def test_the_pairs_that_are_compared_grow_with_the_rows_and_not_their_square(monkeypatch):
    pairs_of, counts = leaks._candidate_pairs, []

    def counted(ngrams):
        pairs = list(pairs_of(ngrams))
        counts.append(sum(len(first) for first, _ in pairs))
        return pairs

    monkeypatch.setattr(leaks, "_candidate_pairs", counted)
    for count in 200, 2000:
        assert len(set(near_copy_groups(families(count, VARIATIONS["typo"])))) == count
    assert counts[1] < 12 * counts[0]


@pytest.mark.parametrize("kind", [CLASSES, Regression(), Multilabel(CLASSES.classes)])
def test_no_split_parts_a_group_even_if_its_labels_differ(kind):
    labels = np.arange(160) // 4 % 4
    labels[::7] = 0
    rows = Rows(families(40), np.eye(4, dtype=np.int8)[labels] if kind.several else labels, kind)
    family = np.arange(160) // 4
    kept, held = hold_out(rows, 0.25, 0)
    assert 24 <= len(held) <= 56 and not set(family[kept]) & set(family[held])
    folds = fold_numbers(rows, 4, 0)
    assert np.bincount(folds).tolist() == [40] * 4 and (folds == folds[4 * family]).all()


def test_a_later_tasks_copies_follow_an_earlier_tasks_split():
    rows, split = Rows(families(40), np.arange(160) // 4 % 4, CLASSES), SharedSplit()
    _, first = split(rows.take(range(0, 160, 4)), 0.25, 0)
    assert sorted(set(split(rows, 0.25, 1)[1] // 4)) == first.tolist()


def test_a_class_of_one_template_is_not_tested_unless_nothing_else_could_be():
    template = [(f"your code is {number}",) for number in range(8)]
    rows = Rows(families(4) + template, np.repeat([0, 1, 2], 8), CLASSES)
    assert (fold_numbers(rows, 4, 0) >= 0).tolist() == [True] * 16 + [False] * 8
    folds = fold_numbers(rows.take(range(8, 24)), 4, 0)
    assert len(set(folds[:4])) == len(set(folds[4:8])) == 1 and set(folds[8:]) == {0, 1, 2, 3}


def test_copies_do_not_vouch_for_each_others_label_nor_narrow_an_interval():
    rows = Rows(families(10), np.repeat([2] + [0, 1, 1] * 3, 4), CLASSES)
    vectors = np.random.default_rng(0).normal(size=(10, 8)).repeat(4, axis=0)
    assert 2 not in _neighbours_vote(rows, vectors).argmax(1)[:4]
    assert Clusters.of(rows.texts, []).repeats[0].max() == 9


@pytest.mark.in_full
@pytest.mark.parametrize(("rows", "folds"), [(1040, None), (1040, 4), (400, None)])
def test_random_labels_score_at_chance(run, rows, folds):
    frame = pd.read_csv(TICKETS).sort_values("text")[:rows]
    result = run(target=frame, curriculum=[], folds=folds, settings={"final.seeds": 1})
    assert result.test.baselines["tfidf"] < 0.4 and result.test.near_copies == 0


def test_given_test_rows_with_a_copy_in_training_are_counted(run, inputs, caplog, tmp_path):
    train, fresh = pd.read_csv(inputs.target), pd.DataFrame({"text": messages(9), "label": "bug"})
    test = pd.concat([train[:7].assign(text=train.text + " #12"), fresh])
    result = run(test=test, curriculum=[])
    assert result.test.near_copies == 7 and "7 of the 16 test rows" in caplog.text
    assert "7 test rows have a near-copy in training" in summary(result, tmp_path)


def test_a_users_source_loses_its_copies_of_test_rows(run, inputs, tmp_path):
    run("plain", curriculum=[])
    texts = [
        text for (text,) in json.loads((tmp_path / "plain/predictions.json").read_text())["texts"]
    ]
    source = pd.DataFrame({"text": [f"{text} #5" for text in texts[:6]] + messages(20)})
    assert run(curriculum=[source.assign(label=["x", "y"] * 13)]).leaks_removed == 6


def test_every_strategy_has_the_same_data_rules(run, tmp_path):
    frame, tested = pd.read_csv(TICKETS).sort_values("text")[:80], []
    for name, settings in ("ours", {}), ("published", {"as_published": True}):
        run(name, target=frame, curriculum=[], folds=2, settings=settings)
        tested.append(json.loads((tmp_path / name / "predictions.json").read_text())["texts"])
    assert tested[0] == tested[1] and tacl_peft.show(tmp_path / "published").test.near_copies == 0
