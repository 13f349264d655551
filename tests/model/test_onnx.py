"""ONNX folders, read back by ONNX Runtime and `tokenizers` alone."""

import json
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import tokenizers
from scipy.special import softmax

import tacl_peft
from tacl_peft.model import onnx_session
from tacl_peft.model.int8 import quantise
from tests import tiny
from tests.cards import card_code, run_card

pytestmark = pytest.mark.slow

TEXTS = ["ba", "de fi go ku la", "ba be " * 999]


def needing_compilation(path, from_file=tokenizers.Tokenizer.from_file):
    return SimpleNamespace(compile=lambda: from_file(path))


def in_one_padded_batch(folder, texts):
    """As other clients run the graph. Our own never pads."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    rows = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    names = (port.name for port in session.get_inputs())
    inputs = {name: [getattr(row, fields[name]) for row in rows] for name in names}
    return softmax(session.run(None, inputs)[0], axis=1)


def exported(tmp_path, *layouts):
    return [
        tacl_peft.export(tmp_path / "run", tmp_path / layout, format=layout) for layout in layouts
    ]


@pytest.mark.parametrize(
    ("name", "pooling"),
    [
        ("roberta", "mean"),
        ("distilbert", "first"),
        ("modernbert-cls", "mean"),
        ("deberta-v2", "first"),
        ("deberta-v3", "mean"),
        ("mpnet", "first"),
    ],
)
def test_a_graph_answers_as_the_merged_model_at_any_size(run, tmp_path, name, pooling):
    model = tiny.save(tmp_path / "base", name)
    run(curriculum=[], model=model, settings={"pooling": pooling, "final.seeds": 1})
    (done,) = exported(tmp_path, "onnx")
    ours, merged = map(tacl_peft.load, (done.path, tmp_path / "run"))
    expected = merged.predict_proba(TEXTS)
    assert in_one_padded_batch(done.path, TEXTS) == pytest.approx(expected, abs=1e-4)
    operators = {node.op_type for node in onnx.load(done.path / "model.onnx").graph.node}
    assert ("MultiHeadAttention" in operators) == ("bert" in name and "deberta" not in name)
    for texts in TEXTS, TEXTS[:1]:
        assert ours.predict_proba(texts) == pytest.approx(merged.predict_proba(texts), abs=1e-4)
    assert run_card(done.path, _=TEXTS[1])["answer"] == merged.predict(TEXTS[1])[0]
    quantise(done.path / "model.onnx")
    assert in_one_padded_batch(done.path, TEXTS) == pytest.approx(expected, abs=0.1)


def test_int8_reports_its_cost_and_its_card_runs_without_torch(run, inputs, tmp_path):
    run(target=f"{inputs.target}@72", curriculum=[], settings={"pooling": "mean", "prompt": "ba"})
    (done,) = exported(tmp_path, "onnx-int8")
    tested = json.loads((tmp_path / "run/predictions.json").read_text())
    texts, found = [text for (text,) in tested["texts"]], done.quantised
    small, full = (
        tacl_peft.load(folder).predict(texts) for folder in (done.path, tmp_path / "run")
    )
    assert (found.rows, found.changed) == (24, sum(np.array(small) != full))
    frame = pd.DataFrame({"text": texts, "label": [tested["classes"][n] for n in tested["labels"]]})
    scores = [tacl_peft.evaluate(folder, frame).score for folder in (tmp_path / "run", done.path)]
    assert found.scores == pytest.approx(scores)
    graph = (done.path / "model.onnx").read_bytes()
    assert found.bytes[0] > found.bytes[1] == len(graph) and b"site-packages" not in graph

    code = "import sys; sys.modules.update(torch=None, transformers=None)\n"
    code += card_code(done.path, _=texts[0])
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert printed.strip() == small[0]
    code = f"""import sys; sys.modules.update(torch=None, transformers=None)
import tacl_peft.cli.main
print(*tacl_peft.load("onnx-int8").predict({texts[0]!r}))
tacl_peft.cli.main.main(["predict", "onnx-int8", {str(inputs.fresh)!r}, "-o", "labelled.csv"])"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert printed.strip() == small[0] and len(pd.read_csv(tmp_path / "labelled.csv")) == 96

    model = tacl_peft.load(done.path)
    alone = np.concatenate([model.predict_proba(text) for text in texts])
    assert model.predict_proba(texts * 5) == pytest.approx(np.tile(alone, (5, 1)), abs=1e-6)
    assert (in_one_padded_batch(done.path, texts).argmax(1) == alone.argmax(1)).all()
    assert (done.path / "onnx/model_quantized.onnx").read_bytes() == graph
    # transformers.js looks each piece of the template up by its name.
    template = json.loads((done.path / "tokenizer.json").read_text())["post_processor"]["single"]
    assert template[1] == {"SpecialToken": {"id": "ba", "type_id": 0}}
    with pytest.MonkeyPatch.context() as patch:  # as tokenizers 1.0, which transformers refuses
        patch.setattr(tokenizers, "Tokenizer", SimpleNamespace(from_file=needing_compilation))
        assert run_card(done.path, _=texts[0])["answer"] == small[0]
    assert "`pip install onnxruntime tokenizers`" in (done.path / "README.md").read_text()
    config = json.loads((done.path / "config.json").read_text())
    assert config["architectures"] == ["BertForSequenceClassification"]
    assert config["transformers.js_config"] == {"dtype": "q8"}


def test_a_batch_has_rows_of_one_length_and_about_so_many_tokens():
    batches = onnx_session.equal_length_batches(np.array([4, 9, 4, 4, 20, 20, 4]), tokens=8)
    assert [batch.tolist() for batch in batches] == [[0, 2], [3, 6], [1], [4], [5]]


def test_int8_keeps_the_accuracy_that_it_promises_and_pickles(run, inputs, tmp_path):
    settings = {"pooling": "mean", "final.seeds": 1}
    run(curriculum=[], test=inputs.fresh, settings=settings)
    done = tacl_peft.export(
        tmp_path / "run", tmp_path / "int8", format="onnx-int8", min_accuracy=0.8
    )
    assert tacl_peft.evaluate(done.path, inputs.fresh).threshold == done.threshold
    full = tacl_peft.export(tmp_path / "run", tmp_path / "fp32", min_accuracy=0.8)
    assert full.threshold.min_score != done.threshold.min_score

    model = tacl_peft.load(done.path)
    shutil.rmtree(done.path)
    again = pickle.loads(pickle.dumps(model))
    assert (again.predict_proba(TEXTS) == model.predict_proba(TEXTS)).all()

    run("folds", curriculum=[], folds=2, settings=settings)
    with pytest.raises(tacl_peft.InputError, match="train with --test"):
        tacl_peft.export(tmp_path / "folds", done.path, format="onnx-int8", min_accuracy=0.8)
    found = tacl_peft.export(tmp_path / "folds", done.path, format="onnx-int8").quantised
    assert found.trained_on and found.scores == []


def test_the_card_of_a_regression_takes_a_pair(run, inputs, tmp_path):
    run(curriculum=[], target=inputs.sources[1])
    (done,) = exported(tmp_path, "onnx")
    for second in "ko ku", "":
        (expected,) = tacl_peft.load(tmp_path / "run").predict([("ba be", second)])
        answer = run_card(done.path, _1="ba be", _2=second)["answer"]
        assert answer == pytest.approx(expected, abs=1e-2)


def test_without_the_extra_the_message_gives_the_command(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_session, "find_spec", lambda name: None)
    with pytest.raises(tacl_peft.InputError, match=r"pip install 'tacl-peft\[onnx\]'"):
        tacl_peft.export(finished, tmp_path / "onnx", format="onnx")
    assert not (tmp_path / "onnx").exists()
