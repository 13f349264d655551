"""Any number of text columns, and texts of any length."""

import ast
import json

import pandas as pd
import pytest
import transformers

import tacl_peft
from tests import tiny
from tests.cards import run_card

TICKETS = pd.DataFrame(
    {
        "subject": ["Charged twice", "", "It crashes", ""],
        "body": ["Please refund one of the two", "It will not start at all", "", ""],
        "product": ["web", "app", "", ""],
        "label": ["billing", "bug", "bug", "bug"],
    }
)


def texts_of(text, **options):
    return [row.texts for row in tacl_peft.inspect(TICKETS, rows=True, text=text, **options)]


def test_over_two_columns_are_lines_of_one_text_with_the_shortest_first():
    assert texts_of("subject,body,product") == [
        ("product: web\nsubject: Charged twice\nbody: Please refund one of the two",),
        ("product: app\nbody: It will not start at all",),
        ("subject: It crashes",),
    ]


def test_either_half_of_a_pair_may_be_empty():
    assert texts_of("subject,body")[1:] == [("", "It will not start at all"), ("It crashes", "")]


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["text_a", "text_b"], ["text_a", "text_b", "product"]])
def test_the_cards_snippet_builds_the_input_as_predict_does(run, tmp_path, capsys, columns):
    frame = pd.read_csv(tiny.write_task(tmp_path / "a.csv", pair=True)).assign(product="ka")
    frame.loc[::3, "text_b"] = frame.loc[1::6, "text_a"] = None
    assert run(target=frame, text=columns, curriculum=[], folds=2).test.rows == 60
    folder = tacl_peft.export(tmp_path / "run", tmp_path / "model").path
    for cells in ["ba be", "da", "ka"], ["ba be", "", ""], ["", "da", "ka"]:
        row = dict(zip(columns, cells, strict=False))
        (ours,) = tacl_peft.predict(folder, pd.DataFrame([row]))
        capsys.readouterr()
        run_card(folder, **{f"_{n}": cell for n, cell in enumerate(row.values(), 1)})
        stock = ast.literal_eval(capsys.readouterr().out.strip("[]\n"))
        assert stock == {"label": ours.label, "score": pytest.approx(ours.score, abs=1e-5)}


@pytest.mark.slow
def test_the_length_follows_the_target_and_the_sources_keep_their_own(run, tmp_path, caplog):
    def of_words(words, rows=24):
        texts = [f"{tiny.WORDS[n]} " * words for n in range(rows)]
        return pd.DataFrame({"text": texts, "label": ["a", "b"] * (rows // 2)})

    model = tiny.save(tmp_path / "base", max_position_embeddings=320)
    common = {"model": model, "curriculum": [of_words(150, 8)]}
    short, middling = (run(f"{n}", target=of_words(n), **common) for n in (5, 170))
    assert (short.max_length, middling.max_length, middling.cut) == (128, 192, 0)
    assert short.stages[0].node == middling.stages[0].node

    long = of_words(400)
    assert run("long", target=long, **common).max_length == 320
    assert "18 of 18 texts of target are cut at 320 tokens, the most" in caplog.text
    quick = run("quick", target=long, settings={"effort": "quick"}, **common)
    assert (quick.max_length, quick.cut) == (256, 18)
    assert "--set max_length=320" in caplog.text
    found = tacl_peft.inspect(long, model=model, settings={"device": "cpu"})
    assert (found.max_length, found.cut) == (256, 24)
    folder = tacl_peft.export(tmp_path / "170", tmp_path / "model").path
    assert transformers.AutoTokenizer.from_pretrained(folder).model_max_length == 320


def test_a_column_that_the_model_reads_has_to_be_there_or_be_left_out_by_name(run, tmp_path):
    frame = pd.read_csv(tiny.write_task(tmp_path / "a.csv", pair=True)).assign(product="ka")
    run(target=frame, text="text_a,text_b,product", curriculum=[])
    short, model = frame.drop(columns="text_b"), tmp_path / "run"
    for command in tacl_peft.predict, tacl_peft.evaluate:
        with pytest.raises(tacl_peft.InputError, match=r"lacks text_b.*--text text_a,product"):
            command(model, short)
    found = tacl_peft.predict(model, short, text="product,text_a")
    expected = tacl_peft.predict(model, frame.assign(text_b=""))
    assert [row.score for row in found] == [row.score for row in expected]


@pytest.mark.slow
def test_the_cut_is_for_training_alone(run, tmp_path, caplog):
    model = tiny.save(tmp_path / "base", max_position_embeddings=200)
    texts = ["ku " * 130 + f"{word} " * 60 for word in ("ba", "da", "fa")] + ["ba " * 300]
    rows = pd.DataFrame({"text": texts, "label": ["billing", "bug", "question", "billing"]})
    assert (
        run(model=model, test=rows, curriculum=[], settings={"pooling": "mean"}).max_length == 128
    )
    ship = tacl_peft.show(tmp_path / "run", quiet=True).verdict.ship
    tested = json.loads((tmp_path / "run/predictions.json").read_text())["confidence"][ship]
    assert len({round(score, 3) for score in tested}) == 4
    exports = (
        tacl_peft.export(tmp_path / "run", tmp_path / f, format=f) for f in ("merged", "onnx")
    )
    for path in tmp_path / "run", *(done.path for done in exports):
        caplog.clear()
        assert [row.score for row in tacl_peft.predict(path, rows)] == pytest.approx(
            tested, abs=1e-4
        )
        assert "1 row is longer than the model can read" in caplog.text
