import gc
import io
import sys
from collections import Counter
from itertools import islice
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.metrics import f1_score

import tacl_peft
from tacl_peft.data.reading import files, table
from tacl_peft.views.terminal import evaluation_tables


def test_a_run_and_its_exports_predict_and_score_alike(run, inputs, tmp_path):
    run(curriculum=inputs.sources[:1])
    truth = pd.read_csv(inputs.fresh)
    expected = tacl_peft.predict(tmp_path / "run", inputs.fresh)
    assert [p.row["text"] for p in expected] == list(truth.text)
    score = f1_score(truth.label, [p.label for p in expected], average="macro")
    assert tacl_peft.evaluate(tmp_path / "run", inputs.fresh).score == pytest.approx(score)
    for layout in "merged", "adapter":
        path = tacl_peft.export(tmp_path / "run", tmp_path / layout, format=layout).path
        found = tacl_peft.predict(path, inputs.fresh)
        assert [p.score for p in found] == pytest.approx([p.score for p in expected], abs=1e-4)
        assert tacl_peft.evaluate(path, truth).score == pytest.approx(score)
    tacl_peft.export(tmp_path / "run", tmp_path / "encoder", format="encoder")
    with pytest.raises(tacl_peft.InputError, match="no head"):
        tacl_peft.predict(tmp_path / "encoder", inputs.target)


def test_the_output_keeps_every_row_and_column(finished, tmp_path):
    (tmp_path / "new.csv").write_text('id,body,label\n007,ba be,-1\n008,,-1\n009,"fa, fe",-1\n')
    tacl_peft.predict(finished, tmp_path / "new.csv", output=tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert list(found) == ["id", "body", "input_label", "label", "score"]
    assert (list(found.id), list(found.label.isna())) == (
        ["007", "008", "009"],
        [False, True, False],
    )
    with pytest.raises(tacl_peft.InputError, match="is the input"):
        tacl_peft.predict(finished, tmp_path / "new.csv", output=tmp_path / "new.csv")
    with pytest.raises(tacl_peft.InputError, match="withheld"):
        tacl_peft.evaluate(finished, tmp_path / "new.csv")


def test_regression_gives_numbers_and_needs_both_texts(run, inputs, tmp_path):
    run(target=inputs.sources[1], curriculum=[])
    first = tacl_peft.predict(tmp_path / "run", inputs.sources[1])[0]
    assert first.score is None and 0 < first.label < 400
    with pytest.raises(tacl_peft.InputError, match="text_a, text_b"):
        tacl_peft.predict(tmp_path / "run", inputs.target)


def test_top_k_and_min_score(finished, inputs, tmp_path):
    plain = tacl_peft.predict(finished, inputs.target)
    cut = sorted(p.score for p in plain)[40]
    options = {"top_k": 5, "min_score": cut, "output": tmp_path / "out.csv"}
    found = tacl_peft.predict(finished, inputs.target, **options)
    assert [p.label for p in found] == [p.label if p.score >= cut else None for p in plain]
    assert [p.top[0] for p in found] == [(p.label, p.score) for p in plain]
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.label.isna().sum() == 40 and (written.score_2 >= written.score_3).all()
    assert list(written.score_1 + written.score_2 + written.score_3) == pytest.approx([1] * 96)
    with pytest.raises(tacl_peft.InputError, match="from 0 to 1"):
        tacl_peft.predict(finished, inputs.target, min_score=80)


@pytest.mark.slow
def test_a_stream_answers_before_its_input_ends_and_in_flat_memory(finished, monkeypatch):
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:32] = b'{"text": "ba be bi", "kept": 1}\n'
            return 32

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=Endless(), isatty=lambda: False))
    monkeypatch.setattr(files, "_HEAD_BYTES", 4096)
    monkeypatch.setattr(table, "CHUNK_ROWS", 64)
    stream, blocks = tacl_peft.predict(finished, "-", stream=True), []
    for _ in range(2):
        assert sum(p.row["kept"] for p in islice(stream, 4096)) == 4096
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    stream.close()
    assert blocks[1] - blocks[0] < 4096


def test_a_fault_late_in_the_input_leaves_the_old_output(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 2)
    (tmp_path / "new.jsonl").write_text('{"text": "ba"}\n' * 4 + '{"text": "be", "late": 1}\n')
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(tacl_peft.InputError, match=r"'late'.*JSON Lines"):
        tacl_peft.predict(finished, tmp_path / "new.jsonl", output=tmp_path / "out.csv", force=True)
    assert (tmp_path / "out.csv").read_text() == "old"


def test_scores_by_class_count_an_unseen_label_as_wrong(finished, inputs):
    truth = pd.read_csv(inputs.fresh)
    truth.loc[:4, "label"] = "refund"
    answers = [p.label for p in tacl_peft.predict(finished, truth)]
    found = tacl_peft.evaluate(finished, truth)
    names = [scores.label for scores in found.classes]
    assert names == ["billing", "bug", "question", "refund"]
    pairs = Counter(zip(truth.label, answers, strict=True))
    assert found.confusion == [[pairs[true, given] for given in names] for true in names]
    assert found.classes[3] == tacl_peft.ClassScore("refund", 0, 0, 0, 5)
    assert found.score == pytest.approx(sum(scores.f1 for scores in found.classes) / 4)


def test_evaluate_leaves_out_the_rows_that_the_model_trained_on(run, inputs, tmp_path):
    result = run(target=f"{inputs.target}@72", curriculum=[], settings={"final.seeds": 1})
    found = tacl_peft.evaluate(tmp_path / "run", inputs.target)
    assert (found.rows, found.left_out) == (24, 72)
    assert found.score == pytest.approx(result.test.shipped)
    assert "Left out 72 rows" in evaluation_tables(found)
    run("folds", curriculum=[], folds=2)
    shouted = pd.read_csv(inputs.target).map(str.upper).iloc[::-1]
    with pytest.raises(tacl_peft.InputError, match="trained on every row"):
        tacl_peft.evaluate(tmp_path / "folds", shouted)
    for name in "run", "folds":
        model = tacl_peft.export(tmp_path / name, tmp_path / f"{name}-model").path
        with pytest.raises(tacl_peft.InputError, match="would be too high"):
            tacl_peft.evaluate(model, shouted)
