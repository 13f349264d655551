from contextlib import closing

import pandas as pd
import pytest
import yaml
from datasets import ClassLabel, Dataset, DatasetDict

from tacl_peft.config.schema import TaskConfig
from tacl_peft.data.sources import Sources
from tacl_peft.data.spec import Parser, named_apart
from tacl_peft.data.target import Splitting, load_target
from tacl_peft.errors import InputError
from tests import tiny

# The Hub's columns, our metric, and the number of outputs.
GLUE = {
    "cola": (["sentence"], "matthews", 2),
    "sst2": (["sentence"], "accuracy", 2),
    "mrpc": (["sentence1", "sentence2"], "f1", 2),
    "stsb": (["sentence1", "sentence2"], "pearson", 1),
    "qqp": (["question1", "question2"], "f1", 2),
    "mnli": (["premise", "hypothesis"], "accuracy", 3),
    "qnli": (["question", "sentence"], "accuracy", 2),
    "rte": (["sentence1", "sentence2"], "accuracy", 2),
    "wnli": (["sentence1", "sentence2"], "accuracy", 2),
}


def spec(text):
    return Parser().parse_one(TaskConfig(task=str(text)))


def target(text, test=None, objects=None, test_rows=None):
    config = Splitting(1, test_rows, 0)
    return load_target(spec(text), test and spec(test), objects or {}, config)[0]


@pytest.fixture(scope="module")
def glue_like(tmp_path_factory):
    """Made-up rows in the layout of nyu-mll/glue."""
    folder, configs = tmp_path_factory.mktemp("glue"), []
    for name, (columns, _, outputs) in GLUE.items():
        suffix = "_matched" if name == "mnli" else ""
        sizes = {"train": 30, f"validation{suffix}": 12, f"test{suffix}": 5}
        for split, size in sizes.items():
            rows = {
                column: [f"{name} {split} {column} {n}" for n in range(size)] for column in columns
            }
            labels = [n / 7 if outputs == 1 else n % outputs for n in range(size)]
            frame = pd.DataFrame(
                {**rows, "label": -1 if "test" in split else labels, "idx": range(size)}
            )
            frame.astype({"label": float if outputs == 1 else int}).to_parquet(
                folder / f"{name}-{split}.parquet"
            )
        files = [{"split": split, "path": f"{name}-{split}.parquet"} for split in sizes]
        configs.append({"config_name": name, "data_files": files})
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n")
    return folder


@pytest.mark.parametrize("name", GLUE)
def test_a_glue_task_is_tested_on_its_validation_split(name, glue_like, monkeypatch):
    monkeypatch.setenv("TACL_PEFT_GLUE", str(glue_like))
    monkeypatch.delenv("TACL_PEFT_LOCAL", raising=False)
    found = target(f"{name}@20")
    assert (list(found.task.text_columns), found.task.metric, found.task.kind.outputs) == GLUE[name]
    assert (len(found.whole.pool), len(found.test)) == (20, 12)
    assert all("validation" in texts[0] for texts in found.test.texts)


def test_a_data_set_in_a_folder_is_named_after_its_config(glue_like):
    found = target(f"hf:{glue_like}:qnli")
    assert (found.task.name, found.task.text_columns) == ("qnli", ("question", "sentence"))
    with pytest.raises(InputError, match="'nope' not found"):
        target(f"hf:{glue_like}:nope")


def test_a_quarter_is_set_aside_before_the_limit(inputs):
    whole, limited = target(inputs.target), target(f"{inputs.target}@12")
    assert (len(whole.whole.pool), len(whole.test), len(limited.whole.pool)) == (72, 24, 12)
    assert limited.test.texts == whole.test.texts
    assert len(target(inputs.target, test_rows=9).test) == 9


def test_given_test_rows_leave_the_pool(inputs, tmp_path):
    pd.read_csv(inputs.target)[:10].to_csv(tmp_path / "test.csv", index=False)
    found = target(inputs.target, tmp_path / "test.csv")
    assert (len(found.whole.pool), len(found.test)) == (86, 10)


def test_a_data_set_keeps_its_names_and_a_withheld_split_is_not_tested_on():
    def split(labels):
        rows = Dataset.from_dict(
            {"text": [f"row {n}" for n in range(len(labels))], "label": labels}
        )
        return rows.cast_column("label", ClassLabel(names=["yes", "no"]))

    data = DatasetDict(train=split([0, 1] * 8 + [-1]), validation=split([-1] * 3))
    found = target("memory:rows", objects={"rows": data})
    assert (found.task.kind.classes, len(found.whole.pool), len(found.test)) == (
        ("yes", "no"),
        12,
        4,
    )


def test_a_source_is_drawn_and_then_loses_its_repeats_with_no_refill(inputs, tmp_path):
    own = pd.read_csv(inputs.target)[:30]
    mixed = pd.concat([own.assign(text=own.text.str.upper() + "!"), pd.read_csv(inputs.sources[0])])
    mixed.to_csv(tmp_path / "mixed.csv", index=False)
    _, keys = load_target(spec(f"{inputs.target}@8"), None, {}, Splitting(None, 5, 0))
    with closing(Sources()) as sources:
        sources.add(spec(f"all={tmp_path}/mixed.csv"), {}, keys, [], 0)
        sources.add(spec(f"some={tmp_path}/mixed.csv@45"), {}, keys, [], 0)
        whole, some = sources.by_name.values()
        assert whole.rows == 60 and sources.leaks == 30 + (45 - some.rows) > 30
        assert not any("!" in text for (text,) in sources.read("all", 0, 60).texts)


def test_stsb_repeats_48_of_mrpcs_validation_pairs(real_glue):
    from tacl_peft.data.leaks import keys_of, without

    mrpc, stsb = target("mrpc"), target("stsb")
    assert len(mrpc.test) - len(without(mrpc.test, keys_of(stsb.whole.pool))) == 48


def test_names_and_limits(tmp_path):
    files = [
        tiny.write_task(tmp_path / path) for path in ("x/train.csv", "y/train.csv", "y/a=b@1.csv")
    ]
    assert [s.name for s in named_apart([spec(file) for file in files])] == ["x", "y", "a=b@1"]
    assert (spec(f"old={files[0]}@7").name, spec(f"old={files[0]}@7").limit) == ("old", 7)
    assert [(s.name, s.limit) for s in Parser().parse(TaskConfig(task=f"{tmp_path}/y@5"))] == [
        ("a=b@1", 5),
        ("train", 5),
    ]
    assert {s.name for s in Parser().parse(TaskConfig(task="glue"))} == set(GLUE)
    assert spec("hf:org/reviews").name == "reviews"
