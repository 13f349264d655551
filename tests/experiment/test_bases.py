"""Bases as they are found on other people's machines, and programs that call us."""

import json
import os
import shutil

import pytest
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

import tacl_peft
from tacl_peft import InputError
from tests import tiny


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_moved_project_resumes_and_exports_and_a_lost_base_is_named(run, tmp_path):
    run("old/run", model=tiny.save(tmp_path / "old/base"), budget=1)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert run("new/run", model=moved / "base", budget=2).trials == 2
    tacl_peft.export(moved / "run", tmp_path / "model")
    (moved / "base").rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=r"base, is gone.*--base"):
        tacl_peft.load(moved / "run")
    tacl_peft.export(moved / "run", tmp_path / "again", base=tmp_path / "elsewhere")
    with pytest.raises(InputError, match="weights of"):
        tacl_peft.load(moved / "run", base=tiny.save(tmp_path / "other", "roberta"))


@pytest.mark.parametrize(
    ("file", "change"),
    [("tokenizer_config.json", {"do_lower_case": False}), ("config.json", {"is_decoder": True})],
)
def test_a_changed_tokenizer_or_config_is_seen(run, tmp_path, file, change):
    transformers.BertTokenizer(
        vocab={w: n for n, w in enumerate([*tiny.VOCABULARY[:-1], "why"])}
    ).save_pretrained(tiny.save(tmp_path / "base"))
    run(curriculum=[], model=tmp_path / "base")
    edit(tmp_path / "base/config.json", transformers_version="9.0")
    tacl_peft.load(tmp_path / "run")
    edit(tmp_path / "base" / file, **change)
    with pytest.raises(InputError, match="tokenizer or config"):
        tacl_peft.export(tmp_path / "run", tmp_path / "model")


def test_adapters_and_a_tokenizer_that_is_too_large_are_refused(run, inputs, tmp_path):
    run("first", curriculum=[])
    adapter = tacl_peft.export(tmp_path / "first", tmp_path / "adapter", format="adapter").path
    both = shutil.copytree(
        inputs.model, shutil.copytree(adapter, tmp_path / "both"), dirs_exist_ok=True
    )
    for folder in adapter, both:
        (folder / "tacl_peft.json").unlink()  # as another program's adapter
    small = tiny.save(tmp_path / "small", vocab_size=len(tiny.VOCABULARY) - 1)
    for model, cause in (adapter, "an adapter"), (both, "an adapter"), (small, "embeddings for 64"):
        with pytest.raises(InputError, match=cause):
            run(curriculum=[], model=model)
        assert not (tmp_path / "run").exists()


def test_a_base_that_returns_tuples_exports_files_that_follow_the_umask(run, inputs, tmp_path):
    edit(tiny.save(tmp_path / "base") / "config.json", return_dict=False)
    before = os.umask(0o002)
    try:
        run(curriculum=inputs.sources[:1], model=tmp_path / "base")
        for layout in "merged", "adapter", "encoder":
            tacl_peft.export(tmp_path / "run", tmp_path / "exports" / layout, format=layout)
    finally:
        os.umask(before)
    written = [
        path for name in ("run", "store", "exports") for path in (tmp_path / name).rglob("*")
    ]
    assert os.name == "nt" or [p for p in written if p.stat().st_mode & 0o666 != 0o664] == []


def test_a_byte_level_export_cleans_texts_as_training_did(run, tmp_path):
    letters = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    base = tiny.save(tmp_path / "base", "roberta", vocab_size=len(letters))
    vocabulary = {letter: number for number, letter in enumerate(letters)}
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(base)
    run(curriculum=[], model=base, settings={"pooling": "mean"})
    path = tacl_peft.export(tmp_path / "run", tmp_path / "model").path
    texts = [" ba be", "ba\tbe \n", "ba\r\nbe", "\u3000cafe\u0301", "ba be"]
    stock = [
        answer["score"] for answer in transformers.pipeline("text-classification", str(path))(texts)
    ]
    ours = [answer.score for answer in tacl_peft.predict(tmp_path / "run", texts)]
    assert stock == pytest.approx(ours, abs=1e-5) and stock[0] == stock[-1] != stock[1]


def test_the_callers_torch_settings_change_nothing_and_are_kept(run, tmp_path):
    expected = run("plain", curriculum=[]).test
    torch.set_default_dtype(torch.float64)
    state = torch.get_rng_state()
    try:
        with torch.inference_mode():
            assert run(curriculum=[]).test == expected
            tacl_peft.export(tmp_path / "run", tmp_path / "model")
            assert tacl_peft.load(tmp_path / "run").predict("ba")
            assert not torch.is_grad_enabled() and torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(state, torch.get_rng_state())


def test_a_store_whose_folder_of_nodes_cannot_be_written_is_refused(run, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/lora").touch()
    with pytest.raises(InputError, match="not a writable folder"):
        run()
    assert not (tmp_path / "run").exists()


def test_the_report_of_a_search_with_no_trial_does_not_call_it_given(run, tmp_path):
    assert run(time_limit=0.001).trials == 0
    assert "was given" not in (tmp_path / "run/report.html").read_text()
