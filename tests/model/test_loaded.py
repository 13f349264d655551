"""A model in a Python program, and on an open pipe."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import transformers

import tacl_peft
from tests import tiny
from tests.conftest import QUICK

TEXTS = ["ba be bi", "da de di do", "fa fe"]


def trained(inputs, folder, target):
    tacl_peft.train(target=target, model=inputs.model, output=folder / "run", settings=QUICK)
    return tacl_peft.export(folder / "run", folder / "model").path


@pytest.fixture(scope="module")
def export(finished, tmp_path_factory):
    return tacl_peft.export(finished, tmp_path_factory.mktemp("loaded") / "model").path


@pytest.mark.parametrize(
    "texts",
    [
        TEXTS,
        tuple(TEXTS),
        np.array(TEXTS),
        np.array(TEXTS)[:, None],
        pd.Series(TEXTS, index=[7, 3, 5], name="message"),
        pd.DataFrame({"id": [1, 2, 3], "text": TEXTS}),
        [text.encode() for text in TEXTS],
        [{"text": text} for text in TEXTS],
        {"text": TEXTS},
    ],
    ids=lambda texts: type(texts).__name__,
)
def test_any_container_gets_the_stock_pipelines_answers(export, texts):
    model = tacl_peft.load(export)
    stock = transformers.pipeline("text-classification", str(export))(TEXTS, top_k=None)
    labels = [own[0]["label"] for own in stock]
    assert (
        model.predict(texts)
        == [answer.label for answer in tacl_peft.predict(export, texts)]
        == labels
    )
    by_class = [{entry["label"]: entry["score"] for entry in row} for row in stock]
    expected = [[row[name] for name in model.classes] for row in by_class]
    assert model.predict_proba(texts) == pytest.approx(np.array(expected), abs=1e-5)


def test_a_string_is_one_text_but_to_the_function_a_path(export):
    model = tacl_peft.load(export)
    assert model.predict(TEXTS[0]) == model.predict(TEXTS)[:1]
    assert model.predict([]) == tacl_peft.predict(export, []) == []
    assert model.predict(pd.Series([None, " ", pd.NA], dtype=object)) == [None] * 3
    with pytest.raises(tacl_peft.InputError, match="Unknown task"):
        tacl_peft.predict(export, TEXTS[0])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([("a", "b")], "list of strings"),
        (7, "found int"),
        ([b"\xff"], "not UTF-8"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "two columns named 'text'"),
    ],
)
def test_what_is_no_text_is_refused(export, texts, message):
    with pytest.raises(tacl_peft.InputError, match=message):
        tacl_peft.load(export).predict(texts)


def test_pairs_get_scores_and_several_labels_tuples(inputs, tmp_path):
    model = tacl_peft.load(trained(inputs, tmp_path / "pairs", inputs.sources[1]))
    frame = pd.DataFrame({"text_b": TEXTS[1:], "text_a": TEXTS[:2]})
    expected = [answer.label for answer in tacl_peft.predict(tmp_path / "pairs/run", frame)]
    assert model.predict([TEXTS[:2], TEXTS[1:]]) == pytest.approx(expected)
    assert model.predict(tuple(TEXTS[:2])) == pytest.approx(expected[:1], abs=1e-2)
    with pytest.raises(tacl_peft.InputError, match="list of tuples"):
        model.predict(TEXTS[:2])
    with pytest.raises(tacl_peft.InputError, match="regression"):
        model.predict_proba(frame)

    model = tacl_peft.load(trained(inputs, tmp_path, tiny.write_tagged(tmp_path / "tags.jsonl")))
    given = [set(np.array(model.classes)[row > 0.5]) for row in model.predict_proba(TEXTS)]
    assert list(map(set, model.predict(TEXTS))) == given and any(given)


@pytest.mark.slow
def test_each_line_of_an_open_pipe_is_answered_before_the_next(export):
    words = sys.executable, "-m", "tacl_peft", "predict", export, "--lines", "--json"
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for text in "ba be", "", "café":
            process.stdin.write(f"{text}\n".encode())
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["text"] == text
    assert process.returncode == 0
