"""Exports, read back by the stock libraries alone."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file

import tacl_peft
from tacl_peft.engine import adapters
from tacl_peft.store import read_weights
from tests import tiny
from tests.cards import run_card

pytestmark = pytest.mark.slow

LABELS = {"billing", "bug", "question"}


@pytest.fixture
def run(run, inputs):
    """With a full pool, so that the model that is exported is the one that was tested."""

    def call(*arguments, target=f"{inputs.target}@72", settings=None, **options):
        return run(
            *arguments, target=target, settings={"final.seeds": 1} | (settings or {}), **options
        )

    return call


def assert_gives_the_runs_predictions(classify, folder, candidate):
    tested = json.loads((folder / "predictions.json").read_text())
    rows = [t[0] if len(t) == 1 else {"text": t[0], "text_pair": t[1]} for t in tested["texts"]]
    answers = classify(rows)
    if tested["classes"]:
        assert [a["label"] for a in answers] == [tested["classes"][n] for n in tested[candidate][0]]
    else:
        assert [a["score"] for a in answers] == pytest.approx(tested[candidate][0], abs=0.01)


@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_every_architecture_searches_and_exports_in_every_format(run, inputs, tmp_path, name):
    def deepest(candidates):
        return [
            len(c) - 1e-3 * v.loss
            for c, v in zip(candidates.curricula, candidates.validate(), strict=True)
        ]

    settings = {"pooling": "mean" if name == "modernbert-mean" else "first"}
    model = tiny.save(tmp_path / "base", name)
    options = {"tasks": inputs.sources[:2], "probe": deepest, "settings": settings}
    assert len(run(model=model, **options).curriculum) == 2
    shutil.rmtree(tmp_path / "store")
    for layout in "merged", "adapter", "encoder":
        done = tacl_peft.export(
            tmp_path / "run", tmp_path / layout, format=layout, pick="curriculum"
        )
        assert done.difference < 1e-4
        names = run_card(done.path)
        if layout != "encoder":
            assert_gives_the_runs_predictions(names["classify"], tmp_path / "run", "curriculum")
            assert names["classify"]("ba " * 999, truncation=True)[0]["label"] in LABELS


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((name, "lora") for name in tiny.PACKED if name != "mpnet"),
        ("bert", "full"),
        ("modernbert-cls", "full"),
    ],
)
def test_the_other_pooling_exports_merged_but_not_as_an_adapter(run, inputs, tmp_path, name, mode):
    own, other = ("mean", "first") if name == "modernbert-mean" else ("first", "mean")
    model = tiny.save(tmp_path / "base", name)
    run(curriculum=inputs.sources[:1], model=model, mode=mode, settings={"pooling": other})
    done = tacl_peft.export(tmp_path / "run", tmp_path / "model", pick="curriculum")
    assert done.difference < 1e-4
    assert_gives_the_runs_predictions(
        run_card(done.path)["classify"], tmp_path / "run", "curriculum"
    )
    tacl_peft.export(tmp_path / "run", tmp_path / "encoder", format="encoder")
    layers = [
        transformers.AutoConfig.from_pretrained(tmp_path / f).num_hidden_layers
        for f in ("base", "encoder")
    ]
    assert layers[0] == layers[1]
    if mode == "lora":
        with pytest.raises(tacl_peft.InputError, match=f"--set pooling={own}"):
            tacl_peft.export(tmp_path / "run", tmp_path / "adapter", format="adapter")
        assert not (tmp_path / "adapter").exists()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bert", {"mode": "full"}),
        ("bert", {"as_published": True}),
        ("roberta", {"mode": "full", "as_published": True}),
        ("modernbert-mean", {"mode": "full", "as_published": True}),
    ],
)
def test_full_mode_and_the_published_head_export(run, inputs, tmp_path, name, settings):
    run(curriculum=inputs.sources[:2], settings=settings, model=tiny.save(tmp_path / "base", name))
    for candidate in "curriculum", "direct":
        done = tacl_peft.export(tmp_path / "run", tmp_path / candidate, pick=candidate)
        assert_gives_the_runs_predictions(
            run_card(done.path)["classify"], tmp_path / "run", candidate
        )
    assert tacl_peft.export(tmp_path / "run", tmp_path / "enc", format="encoder").difference < 1e-4
    if "mode" in settings:
        with pytest.raises(tacl_peft.InputError, match="--format merged"):
            tacl_peft.export(tmp_path / "run", tmp_path / "adapter", format="adapter")


@pytest.mark.parametrize("layout", ["merged", "adapter"])
def test_a_regression_of_pairs_answers_in_the_unit_of_its_labels(run, inputs, tmp_path, layout):
    run(target=f"{inputs.sources[1]}@45", curriculum=[])
    done = tacl_peft.export(tmp_path / "run", tmp_path / "model", format=layout, pick="direct")
    assert_gives_the_runs_predictions(run_card(done.path)["classify"], tmp_path / "run", "direct")


@pytest.mark.parametrize(
    "saved",
    [
        {"auto": transformers.AutoModelForMaskedLM},
        {"auto": transformers.AutoModelForSequenceClassification, "num_labels": 5},
    ],
    ids=["no pooler", "a head of its own"],
)
@pytest.mark.parametrize("as_published", [False, True])
def test_heads_of_any_size_follow_each_other_on_any_base(
    run, inputs, tmp_path, saved, as_published
):
    two_classes = tiny.write_task(tmp_path / "t.csv", seed=9)
    options = {"curriculum": inputs.sources, "target": f"{two_classes}@40"}
    options |= {
        "model": tiny.save(tmp_path / "base", **saved),
        "settings": {"as_published": as_published},
    }
    first = run(**options)
    torch.manual_seed(123)
    again = run("again", store=tmp_path / "cold", **options)
    assert (again.stages, again.test) == (first.stages, first.test)
    for layout in "merged", "adapter":
        done = tacl_peft.export(
            tmp_path / "run", tmp_path / layout, format=layout, pick="curriculum"
        )
        assert_gives_the_runs_predictions(
            run_card(done.path)["classify"], tmp_path / "run", "curriculum"
        )


def test_after_bf16_the_merge_is_in_fp32_with_the_runs_own_scale(run, inputs, tmp_path):
    settings = {"precision": "bf16", "lora.rank": 2, "lora.alpha": 10, "max_length": 20}
    node = run(curriculum=inputs.sources[:1], settings=settings).stages[0].node
    tacl_peft.export(tmp_path / "run", tmp_path / "encoder", format="encoder")
    name, delta = (
        "encoder.layer.0.output.dense",
        read_weights(tmp_path / f"store/lora/{node}.safetensors"),
    )
    original, merged = (
        load_file(path / "model.safetensors")[f"{name}.weight"]
        for path in (inputs.model, tmp_path / "encoder")
    )
    expected = 5 * delta[f"{name}.lora_B"] @ delta[f"{name}.lora_A"]
    assert expected.abs().max() > 1e-3
    torch.testing.assert_close(merged - original, expected, atol=1e-6, rtol=0)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "encoder").model_max_length == 66


def test_a_moved_export_works_alone_in_a_fresh_process(run, inputs, tmp_path):
    result = run(curriculum=inputs.sources[:2], model=tiny.save(tmp_path / "base"))
    assert tacl_peft.export(tmp_path / "run", tmp_path / "model").pick == result.verdict.ship
    (expected,) = tacl_peft.predict(tmp_path / "run", pd.DataFrame({"text": ["ba de fi"]}))
    for folder in "base", "run", "store":
        shutil.rmtree(tmp_path / folder)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    code = "import json, sys, transformers as t\n"
    code += "print(json.dumps(t.pipeline('text-classification', sys.argv[1])('ba de fi')))"
    (found,) = json.loads(subprocess.check_output([sys.executable, "-c", code, moved]))
    assert found == {"label": expected.label, "score": pytest.approx(expected.score, abs=1e-5)}
    card = (moved / "README.md").read_text()
    assert "only 24 test rows" in card
    assert "| 2 | b | 24 | 3 |" in card and f"| {100 * result.test.direct:.1f} |" in card


def test_an_export_that_fails_its_check_leaves_the_old_one(run, ships, tmp_path, monkeypatch):
    ships("direct")
    run(curriculum=[])
    tacl_peft.export(tmp_path / "run", tmp_path / "model")
    with pytest.raises(tacl_peft.InputError, match="--force"):
        tacl_peft.export(tmp_path / "run", tmp_path / "model")
    with monkeypatch.context() as patch, pytest.raises(tacl_peft.TaclError, match="logits differ"):
        patch.setattr(adapters, "merge", lambda *_: None)
        tacl_peft.export(tmp_path / "run", tmp_path / "model", force=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "run"]
    tacl_peft.export(tmp_path / "run", tmp_path / "model", force=True)
    assert (tmp_path / "model.old1/model.safetensors").exists()


def test_a_base_that_has_changed_is_not_merged_into(run, tmp_path):
    run(curriculum=[], model=tiny.save(tmp_path / "base"))
    tiny.save(tmp_path / "base", hidden_act="relu")
    with pytest.raises(tacl_peft.InputError, match="have changed"):
        tacl_peft.export(tmp_path / "run", tmp_path / "model")
