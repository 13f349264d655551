"""Several labels a row: every way to write them, their splits and their metrics."""

import json
from contextlib import nullcontext

import datasets
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import tacl_peft
from tacl_peft.data.kinds import Multilabel
from tacl_peft.data.metrics import METRICS
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.files import read_file
from tacl_peft.data.reading.labelled import read_task, read_test
from tacl_peft.data.splits import fold_numbers
from tacl_peft.data.task import Rows, Task
from tacl_peft.errors import InputError

TAGS = ["billing", "bug", "login"]
ROWS = [
    ("I was charged twice and it crashed", ["billing", "bug"]),
    ("Thanks for all your help", []),
    ("It closes when I sign in", ["bug", "login"]),
    ("Where is my invoice for May", ["billing"]),
    ("My password is not accepted", ["login"]),
    ("The save button does nothing", ["bug"]),
]
TEXTS, LISTS = map(list, zip(*ROWS, strict=True))
FRAME = pd.DataFrame({"text": TEXTS, "tags": LISTS})
EXPECTED = [tacl_peft.Row((text,), tuple(tags)) for text, tags in ROWS]


def rows_of(data, **hints):
    return tacl_peft.inspect(data, rows=True, **hints)


def marked(yes=1, no=0):
    return pd.DataFrame({"text": TEXTS} | {t: [yes if t in r else no for r in LISTS] for t in TAGS})


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="task.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


def test_lists_are_inferred_wherever_they_are_kept(tmp_path, saved):
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    named = datasets.Features(
        text=datasets.Value("string"), tags=datasets.List(datasets.ClassLabel(names=TAGS))
    )
    numbered = datasets.Dataset.from_dict({"text": TEXTS, "tags": LISTS}, named)
    numbered.to_parquet(tmp_path / "b.parquet")
    arrays = pd.read_parquet(tmp_path / "a.parquet")
    printed = [
        saved(FRAME, "python.csv"),
        saved(arrays, "numpy.csv"),
        saved(FRAME.assign(tags=list(map(json.dumps, LISTS))), "json.csv"),
    ]
    for data in FRAME, arrays, numbered, *tmp_path.glob("[ab].*"), *printed:
        assert rows_of(data) == EXPECTED, data


@pytest.mark.parametrize("separator", [", ", ",", ";", "; ", "|", " | ", "\n"])
def test_a_cell_with_separators_needs_the_flag_which_its_message_names(saved, separator):
    path = saved(FRAME.assign(tags=[separator.join(tags) for tags in LISTS]))
    with pytest.raises(InputError, match=r"line 2.*--kind multilabel.*--kind classification"):
        rows_of(path)
    assert rows_of(path, kind="multilabel") == EXPECTED


def test_cells_as_people_type_them(saved):
    typed = ["Billing, bug,", " ", "bug;login; bug", "billing", "login", "bug"]
    assert rows_of(saved(FRAME.assign(tags=typed)), kind="multilabel") == EXPECTED


def test_a_comma_beside_a_surer_separator_may_be_part_of_a_name(saved):
    cells = ["fees, rates|bug", "", "bug", "fees, rates", "login", "bug, login"]
    found = rows_of(saved(FRAME.assign(tags=cells)), kind="multilabel")
    assert (found[0].label, found[-1].label) == (("bug", "fees, rates"), ("bug", "login"))


@pytest.mark.parametrize("marks", [(1, 0), (1.0, "0E+00"), (True, False), ("x", ""), ("Yes", "no")])
def test_a_column_for_each_label(saved, marks):
    path = saved(marked(*marks).assign(id=range(10, 16)))
    assert rows_of(path, kind="multilabel") == rows_of(path, label=",".join(TAGS)) == EXPECTED


def test_such_columns_need_the_flag_and_only_ticks(saved):
    with pytest.raises(InputError, match="--kind multilabel"):
        rows_of(saved(marked()))
    with pytest.raises(InputError, match="line 4, column 'bug': expected 0 or 1, found '2'"):
        rows_of(saved(marked().assign(bug=[1, 0, 2, 0, "n/a", 1])), kind="multilabel")


def test_a_label_that_never_occurs_is_named(saved, caplog):
    assert rows_of(saved(marked().assign(spam=0)), kind="multilabel") == EXPECTED
    assert "'spam' never occurs" in caplog.text


def test_ranges_in_brackets_stay_classes():
    assert rows_of(FRAME.assign(tags=["[0, 9]", "[10, 19]"] * 3))[0].label == "[0, 9]"


def test_a_mapping_gives_the_labels_that_it_ticks():
    assert rows_of(FRAME.assign(tags=[{t: t in tags for t in TAGS} for tags in LISTS])) == EXPECTED


def test_lists_of_one_label_stay_classes():
    lone = FRAME.assign(label=[tags[:1] or ["thanks"] for tags in LISTS]).drop(columns="tags")
    assert [row.label for row in rows_of(lone)][:3] == ["billing", "thanks", "bug"]


@pytest.mark.parametrize(
    ("labels", "is_refused"),
    [
        (["a", "b", "c", "d", "a b", "a c", "b c", "b d", "a c d"], True),
        (["card lost", "card found", "top up", "pin change", "late refund", "new account"], False),
    ],
)
def test_many_values_like_spaced_tags_need_the_kind(labels, is_refused):
    frame = pd.DataFrame({"text": "Some words here", "label": labels})
    for kind in None, "multilabel":
        with pytest.raises(InputError, match="look like tags") if is_refused else nullcontext():
            assert len(rows_of(frame, kind=kind)) == len(labels)
    assert [row.label for row in rows_of(frame, kind="classification")] == labels


def test_test_rows_may_have_another_layout_and_labels_of_their_own(saved, caplog):
    hints = Hints(kind="multilabel")
    task, rows = read_task("task", read_file(saved(marked())), hints)
    cells = ["bug|billing|spam", *("|".join(tags) for tags in LISTS[1:])]
    test = read_test(task, read_file(saved(FRAME.assign(tags=cells))), Hints())
    assert test.unseen == ("spam",) and "'spam'" in caplog.text
    assert task.score(test.labels, rows.labels) == 2 * 7 / (7 + 8)


@pytest.fixture
def labels():
    return (np.random.default_rng(0).random((200, 6)) < [0.5, 0.3, 0.2, 0.1, 0.04, 0.04]).astype(
        np.int8
    )


def test_the_metrics_are_those_of_scikit_learn(labels):
    said = labels ^ (np.random.default_rng(1).random(labels.shape) < 0.1)
    assert METRICS["accuracy"](labels, said) == metrics.accuracy_score(labels, said)
    for average in "micro", "macro":
        expected = metrics.f1_score(labels, said, average=average)
        assert METRICS[f"{average}_f1"](labels, said) == pytest.approx(expected)


def test_the_best_constant_gives_the_commonest_labels():
    known = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 0], [0, 1, 1]], np.int8)
    task = Task("task", Multilabel(tuple(TAGS)), "micro_f1", ("text",), "tags")
    assert task.majority_score(known, known) == 2 * 6 / (8 + 7)


@pytest.mark.parametrize("seed", range(5))
def test_each_fold_has_its_share_of_the_rare_labels(labels, seed):
    rows = Rows([(f"text {n}",) for n in range(200)], labels, Multilabel(tuple("abcdef")))
    folds = fold_numbers(rows, 4, seed)
    counts = np.array([labels[folds == fold].sum(0) for fold in range(4)])
    assert (folds >= 0).all() and np.ptp(counts[:, -2:], axis=0).max() <= 2
