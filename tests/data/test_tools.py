"""The exports of labelling tools. Those in `tests/cases` are model-written."""

import csv
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import tacl_peft
from tacl_peft import InputError

CASES = Path(__file__).parents[1] / "cases"
TOPICS = {"crash": 12, "shipping": 11, "billing": 9}
SEVERAL = {"kind": "multilabel"}


def labels_in(data, **hints):
    return [row.label for row in tacl_peft.inspect(data, rows=True, **hints)]


def counts_in(data, **hints):
    labels = labels_in(data, **hints)
    return Counter(n for label in labels for n in (label if type(label) is tuple else [label]))


@pytest.fixture
def saved(tmp_path):
    def save(records, name="export.jsonl"):
        text = json.dumps(records) if name.endswith("json") else "\n".join(map(json.dumps, records))
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "hints", "counts"),
    [
        ("multi_hot.jsonl", {}, {"0": 9, "1": 12, "2": 11}),
        ("one_hot.jsonl", {}, dict.fromkeys("012", 8)),
        ("choices_min.json", {}, TOPICS),
        ("choices.csv", {}, TOPICS),
        ("annotations.json", {}, dict.fromkeys(TOPICS, 4)),
        ("rejected.jsonl", {}, dict.fromkeys(TOPICS, 6)),
        ("hash_joined.csv", SEVERAL, TOPICS),
        ("wide_comma.csv", SEVERAL, {"故障": 12, "物流": 11, "账单": 9}),
        ("printed_single_lists.csv", {}, {"crash": 7, "shipping": 6, "billing": 6}),
        ("prefixed.txt", {}, TOPICS),
        (
            "repeated_columns.csv",
            {"text": "Summary", "label": "Issue Type"},
            dict.fromkeys(TOPICS, 8),
        ),
    ],
)
def test_each_tools_file_gives_its_labels(name, hints, counts):
    assert counts_in(CASES / name, **hints) == counts
    rows = tacl_peft.inspect(CASES / name, rows=True, **hints)
    assert all(len(row.texts) == 1 and row.texts[0].startswith("the ") for row in rows)


@pytest.mark.parametrize("name", ["hash_joined.csv", "wide_comma.csv"])
def test_labels_that_may_be_joined_are_asked_about(name):
    with pytest.raises(InputError, match="--kind multilabel"):
        labels_in(CASES / name)
    assert len(set(labels_in(CASES / name, kind="classification"))) > 3


@pytest.mark.parametrize("mark", "\uff0c\uff1b\u3001\u060c\u061b")
def test_wide_separators_part_labels(mark):
    rows = pd.DataFrame({"text": ["a b", "c d", "e f"], "label": [f"x{mark}y", "x", "y"]})
    assert labels_in(rows, **SEVERAL) == [("x", "y"), ("x",), ("y",)]


def test_c_sharp_stays_one_label():
    rows = pd.DataFrame({"text": list("abcd"), "label": ["C#", "C##Java", "Java#F#", "#go"]})
    assert labels_in(rows, **SEVERAL) == [("C#",), ("C#", "Java"), ("F#", "Java"), ("#go",)]
    assert labels_in(rows.assign(label=["C#", "F#", "C", "a#1"])) == ["C#", "F#", "C", "a#1"]


@pytest.mark.parametrize("printed", [list, str, lambda v: [bool(x) for x in v]])
def test_vectors_are_read_by_position_and_lists_of_ids_are_not(printed):
    rows = pd.DataFrame({"text": ["a b", "c d", "e f"]})
    vectors = rows.assign(label=list(map(printed, [[0, 1, 1], [0, 0, 0], [1.0, 0.0, 0.0]])))
    assert labels_in(vectors) == [("1", "2"), (), ("0",)]
    assert labels_in(rows.assign(label=[[0, 1], [1], [0]])) == [("0", "1"), ("1",), ("0",)]


def studio_task(text, *votes):
    annotations = [
        {
            "completed_by": by,
            "was_cancelled": choice is None,
            "result": [{"from_name": "topic", "type": "choices", "value": {"choices": [choice]}}],
        }
        for by, choice in votes
    ]
    return {"data": {"text": text, "label": "stale"}, "annotations": annotations}


VOTES = [[(1, "a"), (2, "a")], [(1, "a"), (2, "b")], [(1, None), (2, "b")], [(1, None)], []]


@pytest.mark.parametrize("layout", ["full", "flat", "prodigy"])
def test_annotators_who_disagree_are_counted_and_named(saved, caplog, layout):
    cast = [(n, by, choice) for n, votes in enumerate(VOTES) for by, choice in votes if choice]
    records = {
        "full": [studio_task(f"text {n}", *votes) for n, votes in enumerate(VOTES)],
        "flat": [
            {"id": n, "text": f"text {n}", "topic": choice, "annotator": by, "annotation_id": 9}
            for n, by, choice in cast
        ],
        "prodigy": [
            {"text": f"text {n}", "accept": [choice], "answer": "accept"}
            | {"_input_hash": n, "_annotator_id": by}
            for n, by, choice in cast
        ],
    }[layout]
    rows = tacl_peft.inspect(saved(records, "export.json"), rows=True)
    assert [(*row.texts, row.label) for row in rows] == [("text 0", "a"), ("text 2", "b")]
    place = 2 if layout == "full" else 3
    assert "Left out 1 texts" in caplog.text and f"row {place} (1: a; 2: b)" in caplog.text


def prodigy(*answers):
    keys = "_input_hash", "label", "answer", "_session_id"
    return [{"text": f"text {a[0]}", **dict(zip(keys, a, strict=False))} for a in answers]


def test_prodigy_counts_what_it_leaves_out(caplog):
    assert len(labels_in(CASES / "rejected.jsonl")) == 18
    assert "Left out 6 of the 24 rows" in caplog.text


def test_prodigy_asks_about_one_label_at_a_time(saved, caplog):
    yes, no = "accept", "reject"
    answers = (1, "a", yes), (1, "b", yes), (2, "a", no), (2, "b", yes), (3, "a", "ignore")
    disputed = (4, "a", yes, "first"), (4, "a", no, "second")
    assert labels_in(saved(prodigy(*answers, *disputed))) == [("a", "b"), ("b",)]
    assert "line 6 (first: a; second: none)" in caplog.text
    assert labels_in(saved(prodigy((1, "spam", yes), (2, "spam", no)))) == ["spam", "not spam"]


def test_a_repeated_label_column_is_asked_about(tmp_path):
    (path := tmp_path / "jira.csv").write_text("Summary,Labels,Labels\na b c,p,q\nd e f,q,\n")
    with pytest.raises(InputError, match="two columns named 'Labels'"):
        labels_in(path)
    assert labels_in(path, **SEVERAL) == [("p", "q"), ("q",)]


def test_predict_keeps_repeated_columns_and_reads_no_fasttext_label(finished, tmp_path):
    path, output = CASES / "repeated_columns.csv", tmp_path / "out.csv"
    tacl_peft.predict(finished, path, text="Summary", output=output)
    given, written = (list(csv.reader(p.read_text().splitlines())) for p in (path, output))
    assert [row[:4] for row in written] == given
    first = tacl_peft.predict(finished, CASES / "prefixed.txt")[1]
    assert first.row == {"text": "the charge receipt here now", "label": ["billing"]}


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        (
            "a.jsonl",
            '{"text": "a b", "label": "x", "answer": "ignore", "_input_hash": 1}',
            "accepted",
        ),
        ("a.csv", "id,text,topic,annotator,annotation_id\n1,a b,,,\n2,c d,,,", "an annotation yet"),
    ],
)
def test_an_export_with_no_answer_says_so(tmp_path, name, contents, cause):
    (tmp_path / name).write_text(contents + "\n")
    with pytest.raises(tacl_peft.InputError, match=cause):
        tacl_peft.inspect(tmp_path / name, rows=True)
