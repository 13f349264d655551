"""What a release stored still opens, and what was written against it still works.

`write.py` made the archive, with the release's own code. If a test here fails, mend the package.
"""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from safetensors.torch import load_file

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.engine.loop import Engine
from tacl_peft.settings import load_config
from tacl_peft.store.tensors import read_weights
from tests import tiny
from tests.release.surface import surface

pytestmark = pytest.mark.all_resamples
RUNS = ["folds", "default-group", "as-published", "full-scores", "heads", "ensemble"]


@pytest.fixture
def release(tmp_path, monkeypatch, later_defaults):
    """Unpack the archive into the current folder, and give what the release said of it.

    Some defaults are changed too, so that no test passes only because they have not changed yet.
    """
    later_defaults(depth=3, batch_size=4, warmup=0.5, default_group=("cr", "sst5"))
    shutil.unpack_archive(Path(__file__).with_name("3df1a96.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    for variable in "TACL_PEFT_GLUE", "TACL_PEFT_LOCAL":
        monkeypatch.delenv(variable, raising=False)
    expected = json.loads(Path("expected.json").read_text())
    for path in [*tmp_path.rglob("run.json"), *tmp_path.rglob("adapter_config.json")]:
        path.write_text(path.read_text().replace(expected["folder"], tmp_path.as_posix()))
    return expected


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Engine, "_train", lambda *_, **__: pytest.fail("It trained again."))


def printed(*words):
    done = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def assert_holds(found, expected, tolerance=0.0):
    """All that is expected is there. A later version may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair, tolerance)
    elif isinstance(expected, float):
        assert abs(found - expected) <= tolerance
    else:
        assert found == expected


def assert_same_result(found, expected):
    """Another CPU rounds a little differently, and takes another time."""
    same = {key: own for key, own in expected.items() if key != "cost"}
    if expected.get("folds"):  # the release's interval left out the folds' luck, and was too narrow
        old, new = expected["verdict"], found["verdict"]
        assert new["low"] <= old["low"] and old["high"] <= new["high"]
        same["verdict"] = {key: old[key] for key in ("delta", "ship")}
    assert_holds(found, same, 1e-3)


def journalled(run):
    """What each line of the journal is about, less the accounts of time."""
    lines = map(json.loads, Path(run, "journal.jsonl").read_text().splitlines())
    keys = "event", "fold", "node", "probe", "rate", "seed", "epoch"
    return [
        [line.get(key) for key in keys]
        for line in lines
        if line["event"] not in ("work", "first_model")
    ]


def test_every_name_argument_field_and_flag_is_still_there(release):
    assert sorted(set(release["surface"]) - set(surface())) == []


def test_a_config_of_format_1_has_the_releases_defaults(release):
    for given, expected in release["defaults"]:
        config = load_config(None, given, {"format": 1})
        assert_holds(config.model_dump(mode="json"), expected)
        assert sorted(config.default_group) == sorted(release["default group"])


def test_the_store_opens(release):
    assert {n.node: n.curriculum for n in tacl_peft.store_list(store="store")} == release["nodes"]
    assert tacl_peft.store_verify(store="store") == []


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_opens_and_its_command_gives_its_result(release, name, no_training):
    run, expected = f"finished/{name}", release["printed"][name]
    assert_holds(printed("show", run), expected)
    assert "</html>" in tacl_peft.report(run, output="again.html").read_text("utf-8")
    shutil.rmtree("store")
    assert_holds(printed(*release["commands"][name], "-o", run), expected)


def test_a_comparison_opens_and_its_command_gives_its_tables(release, no_training):
    found = printed(*release["commands"]["comparison"], "-o", "finished/comparison")
    assert_holds(found, release["printed"]["comparison"], 1e-9)


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_killed_run_goes_on_from_its_journal(release, name):
    run, journal = f"killed/{name}", Path(f"killed/{name}/journal.jsonl")
    before = journal.read_bytes()
    assert tacl_peft.show(run) is None
    assert_same_result(printed(*release["commands"][name], "-o", run), release["printed"][name])
    assert journal.read_bytes().startswith(before)
    assert sorted(journalled(run), key=str) == sorted(journalled(f"finished/{name}"), key=str)
    assert {node.node for node in tacl_peft.store_list(store="store")} == set(release["nodes"])


@pytest.mark.parametrize("name", ["folds", "default-group", "as-published", "full-scores"])
@pytest.mark.slow
def test_the_releases_recipe_gives_the_releases_nodes(release, name):
    command = [*release["commands"][name], "--store", "empty", "-o", "again"]
    # As published, the release's behaviour needs no asking for.
    found = printed(*command, *([] if name == "as-published" else ["--set", "format=1"]))
    assert_same_result(found, release["printed"][name])
    nodes = tacl_peft.store_list(store="empty")
    assert nodes and {node.node for node in nodes} <= set(release["nodes"])
    for node in nodes:
        old = Path("store", node.path.relative_to("empty"))
        tiny.assert_same(read_weights(node.path), read_weights(old), 2e-3)


def test_runs_and_exports_predict_and_score_the_same(release):
    for asked, answers, evaluation in release["predictions"]:
        assert_holds([[own.label, own.score] for own in tacl_peft.predict(**asked)], answers, 1e-4)
        task = ["--task", asked["task"]] if asked["task"] else []
        assert_holds(printed("evaluate", asked["model"], asked["data"], *task), evaluation, 1e-4)


@pytest.mark.parametrize("name", ["merged", "adapter", "encoder", "scores", "levels"])
def test_a_run_exports_the_same_weights(release, name):
    run, options = release["exports"][name]
    tacl_peft.export(f"finished/{run}", "again", **options)
    (old,) = Path("exports", name).glob("*.safetensors")
    tiny.assert_same(load_file(Path("again", old.name)), load_file(old), 1e-5)
    manifests = (Path(folder, "tacl_peft.json").read_text() for folder in ("again", old.parent))
    assert_holds(*map(json.loads, manifests))


def test_an_exported_encoder_serves_as_a_base(release):
    options = {"target": "data/tickets.csv", "folds": 1, "store": "store", "device": "cpu"}
    result = tacl_peft.train(model="exports/encoder", output="run", **options)
    assert result.test.direct > result.test.majority


@pytest.mark.slow
def test_a_releases_run_is_reviewed_and_gone_on_from(release):
    assert tacl_peft.review("finished/folds", rows=1)[0].line > 1
    old, new = (
        tacl_peft.show("finished/folds", quiet=True),
        tacl_peft.train(from_="finished/folds", output="new"),
    )
    assert (new.curriculum, new.growth.rows) == (old.curriculum, 0)
