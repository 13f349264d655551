import json

import pytest
from transformers import AutoTokenizer

import tacl_peft
from tacl_peft.config.resolve import parse_setting, resolve_config
from tacl_peft.engine.base import load_base
from tests import tiny


def with_prompts(folder, **config):
    (tiny.save(folder) / "config_sentence_transformers.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("config", "prompt"),
    [
        ({}, ""),
        ({"prompts": {"query": "ba ", "document": "be "}, "default_prompt_name": None}, "ba "),
        ({"prompts": {"query": "ba ", "Classification": "bi "}}, "bi "),
        ({"prompts": {"query": "ba ", "own": "bo "}, "default_prompt_name": "own"}, "bo "),
    ],
)
def test_a_sentence_transformers_folder_gives_its_prompt(tmp_path, config, prompt):
    assert load_base(str(with_prompts(tmp_path, **config)), 64, None).prompt == prompt


@pytest.mark.parametrize(("name", "prompt"), [("e5-small-v2", "query: "), ("bert", "")])
def test_a_known_base_has_its_prompt_by_name(tmp_path, name, prompt):
    assert load_base(str(tiny.save(tmp_path / name)), 64, None).prompt == prompt


@pytest.mark.parametrize(
    ("typed", "prompt"), [("query: ", "query: "), ("", ""), ("ba be", "ba be")]
)
def test_a_prompt_is_set_as_it_was_typed(typed, prompt):
    assert resolve_config(dict([parse_setting(f"prompt={typed}")])).prompt == prompt


@pytest.mark.slow
def test_an_export_adds_the_prompt_by_itself_and_once(run, inputs, tmp_path):
    model = with_prompts(tmp_path / "base", prompts={"query": "ba be "})
    run(target=inputs.sources[1], curriculum=[], model=model)
    with_prompts(model, prompts={"query": "bu "})  # the run keeps the one that it began with
    for layout in "merged", "adapter", "encoder":
        assert (
            tacl_peft.export(tmp_path / "run", tmp_path / layout, format=layout).difference < 1e-2
        )
        tokenizer = AutoTokenizer.from_pretrained(tmp_path / layout)
        saved = json.loads((tmp_path / layout / "tokenizer_config.json").read_text())
        assert saved["tokenizer_class"] == "PreTrainedTokenizerFast"  # which transformers 4 knows
        coded = tokenizer("da", "de")
        assert tokenizer.decode(coded["input_ids"]) == "[CLS] ba be da [SEP] de [SEP]"
        assert coded["token_type_ids"] == [0, 0, 0, 0, 0, 1, 1]
    assert 'the prompt "ba be"' in (tmp_path / "merged/README.md").read_text()
    again = load_base(str(tmp_path / "encoder"), 64, "ba be ")
    assert again.tokenize([("da",)]).lengths.tolist() == [5]


def test_a_prompt_that_leaves_no_room_is_refused(tmp_path):
    with pytest.raises(tacl_peft.InputError, match="takes 5 of a text's 8 tokens"):
        load_base(str(tiny.save(tmp_path)), 8, "ba " * 5)
