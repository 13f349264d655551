"""Several labels a row, from a search to a stock pipeline."""

import io
import json

import pandas as pd
import pytest

import tacl_peft
from tacl_peft.views.terminal import export_sentence
from tests import tiny
from tests.cards import card_code, run_card

pytestmark = pytest.mark.slow

TAGS = ["billing", "bug", "login", "slow"]


@pytest.fixture
def tagged(tmp_path):
    return tiny.write_tagged(tmp_path / "tagged.jsonl")


@pytest.mark.in_full
@pytest.mark.parametrize(("mode", "layout"), [("lora", "adapter"), ("full", "merged")])
def test_a_stock_pipeline_at_a_half_gives_the_runs_own_labels(run, tmp_path, tagged, mode, layout):
    source = tiny.write_tagged(tmp_path / "old.jsonl", tags="xyz", seed=1)
    settings = {"final.steps": 40, "final.seeds": 1}
    result = run(target=f"{tagged}@64", curriculum=[source], mode=mode, settings=settings)
    assert result.metric == "micro_f1" and result.test.direct > result.test.majority + 0.1
    assert any(result.calibration["curriculum"].cuts)
    assert result.test.baselines["tfidf"] > 0.9

    done = tacl_peft.export(tmp_path / "run", tmp_path / "m", format=layout, pick="curriculum")
    folder = done.path
    assert card_code(folder).splitlines()[-1] in export_sentence(done)
    tested = json.loads((tmp_path / "run/predictions.json").read_text())
    texts = [text for (text,) in tested["texts"]]
    expected = [
        {t for t, on in zip(TAGS, row, strict=True) if on} for row in tested["curriculum"][0]
    ]
    classify = run_card(folder)["classify"]
    assert classify.model.config.problem_type == "multi_label_classification"
    stock = [{s["label"] for s in own if s["score"] > 0.5} for own in classify(texts, top_k=None)]
    ours = tacl_peft.predict(folder, pd.DataFrame({"text": texts}))
    assert stock == [set(answer.labels) for answer in ours] == expected
    assert "before the thresholds were folded in" in (folder / "README.md").read_text()

    labels = [[t for t, on in zip(TAGS, row, strict=True) if on] for row in tested["labels"]]
    found = tacl_peft.evaluate(folder, pd.DataFrame({"text": texts, "labels": labels}))
    assert found.score == pytest.approx(result.test.curriculum)
    assert [scores.label for scores in found.classes] == TAGS


def test_a_search_under_folds_and_its_outputs(run, inputs, tmp_path, tagged):
    source = tiny.write_tagged(tmp_path / "old.jsonl", tags="xyz", seed=1)
    tasks = [source, f"{inputs.sources[1]}+{source}+target", f"names+{source}"]
    settings = {"effort": "quick", "folds": 2}
    result = run(target=tagged, tasks=tasks, strategy="halving", settings=settings)
    assert result.test.rows == 90 and len(result.folds) == 2
    assert ">Recall</th>" in (tmp_path / "run/report.html").read_text()

    rows, lines, table = pd.DataFrame({"text": ["ba ba ba ka", ""]}), io.StringIO(), io.StringIO()
    tacl_peft.predict(tmp_path / "run", rows, output=lines, as_json=True, min_score=0)
    first, empty = map(json.loads, lines.getvalue().splitlines())
    assert first["labels"] == sorted(TAGS, key=first["scores"].get, reverse=True)
    assert (empty["labels"], empty["scores"]) == (None, None)
    tacl_peft.predict(tmp_path / "run", rows, output=table)
    assert table.getvalue().startswith("text,labels,score:billing,score:bug")
    with pytest.raises(tacl_peft.InputError, match="for one class a row"):
        tacl_peft.export(tmp_path / "run", tmp_path / "model", min_accuracy=0.5)


def test_it_is_a_source_for_a_target_of_classes_and_one_of_several_tasks(
    run, inputs, tmp_path, tagged
):
    assert run(tasks=[tagged, inputs.sources[1]], depth=1).trials == 3
    options = {"tasks": [tagged, *inputs.sources[:2]], "model": inputs.model, "device": "cpu"}
    settings = {"multitask.epochs": 1, "multitask.sampler": "balanced"}
    result = tacl_peft.multitask(output=tmp_path / "all", settings=settings, **options)
    assert result.details["tagged"].metric == "micro_f1"
    assert tacl_peft.export(tmp_path / "all", tmp_path / "m", task="tagged").difference < 1e-4
