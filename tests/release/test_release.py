"""The two promises: a program that follows a release's docs works, and what it stored opens whole.

`write.py` made each archive, with that release's own code. If a test here fails, mend the package.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from safetensors.torch import load_file

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.engine.loop import Engine
from tacl_peft.experiment.request import make_request
from tests import tiny
from tests.release.surface import surface

LATEST, FIRST = "31173fc", "3df1a96"
KILLED = {
    LATEST: ["folds", "quarter", "several-labels", "heads"],
    FIRST: ["folds", "default-group", "as-published", "full-scores", "heads", "ensemble"],
}
FINISHED = KILLED | {LATEST: [*KILLED[LATEST], "grown"]}
EXPORTS = {
    LATEST: ["merged", "adapter", "encoder"],
    FIRST: ["merged", "adapter", "encoder", "scores", "levels"],
}
each_release = pytest.mark.parametrize("release", [LATEST, FIRST], indirect=True)


def each_of(names):
    cases = [(commit, name) for commit in names for name in names[commit]]
    return pytest.mark.parametrize(("release", "name"), cases, indirect=["release"])


@pytest.fixture
def release(request, tmp_path, monkeypatch, later_defaults):
    """Unpack an archive into the current folder, and give what its release said of it.

    Some defaults are changed too, so that no test passes only because they have not changed yet.
    """
    later_defaults(depth=3, batch_size=4, warmup=0.5)
    monkeypatch.setattr("tacl_peft.experiment.request.DEFAULT_SOURCES", ("cr", "sst5"))
    commit = getattr(request, "param", LATEST)
    shutil.unpack_archive(Path(__file__).with_name(f"{commit}.zip"), tmp_path)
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
    """All that is expected is there. A later version may add keys, and has its own format."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"format"}:
            assert_holds(found[key], expected[key], tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair, tolerance)
    elif isinstance(expected, float):
        assert abs(found - expected) <= tolerance
    else:
        assert found == expected


def promised(lines):
    """Leave out what may change freely: defaults, and the constructors of records that we make."""
    constructor = re.compile(r"(?!Stage |Estimate )[A-Z][\w.]*(?<!__call__) (takes|needs) ")
    methods = ("Model.", "Graph.", "Strategy.", "Candidates.", "CurriculumClassifier.")
    kept = (line for line in lines if line.startswith(methods) or not constructor.match(line))
    return {re.sub(r"=.* (by keyword|at \d+)$", r" \1", line) for line in kept}


@each_release
def test_every_documented_name_argument_field_and_flag_is_still_there(release):
    never_documented = {"Result.final_share"}
    assert sorted(promised(release["surface"]) - promised(surface()) - never_documented) == []


@each_release
def test_the_store_opens(release):
    assert {n.node: n.curriculum for n in tacl_peft.store_list(store="store")} == release["nodes"]
    assert tacl_peft.store_verify(store="store") == []


@each_of(FINISHED)
def test_a_finished_run_opens_and_its_command_gives_its_result(release, name, no_training):
    run, expected = f"finished/{name}", release["printed"][name]
    assert_holds(printed("show", run), expected)
    assert "</html>" in tacl_peft.report(run, output="again.html").read_text("utf-8")
    command, config = release["commands"][name][0], Path(run, "config.yaml")
    assert make_request(command, config, {}, {}, Path("new"), False).config.batch_size == 16
    shutil.rmtree("store")
    assert_holds(printed(*release["commands"][name], "-o", run), expected)


@each_release
@pytest.mark.in_full
def test_a_comparison_opens_and_its_command_gives_its_tables(release, no_training):
    found = printed(*release["commands"]["comparison"], "-o", "finished/comparison")
    assert_holds(found, release["printed"]["comparison"], 0.01)  # intervals are drawn anew


@each_of(KILLED)
@pytest.mark.slow
def test_a_killed_run_finishes_and_keeps_its_journal(release, name):
    run, journal = f"killed/{name}", Path(f"killed/{name}/journal.jsonl")
    before, command = journal.read_bytes(), [*release["commands"][name], "-o", f"killed/{name}"]
    assert tacl_peft.show(run) is None
    found = printed(*command)
    assert journal.read_bytes().startswith(before)
    assert found == printed("show", run) == printed(*command)
    assert {node.node for node in tacl_peft.store_list(store="store")} >= set(release["nodes"])


@each_release
def test_runs_and_exports_predict_the_same(release):
    for asked, answers, evaluation in release["predictions"]:
        rows = tacl_peft.predict(**asked)
        found = [[row.labels or row.label, row.scores or row.score] for row in rows]
        assert_holds(found, answers, 0.05 if "int8" in asked["model"] else 1e-4)
        if "new" in asked["data"] and "int8" not in asked["model"]:
            task = ["--task", asked["task"]] if asked["task"] else []
            found = printed("evaluate", asked["model"], asked["data"], *task)
            assert_holds(found, evaluation, 1e-4)


@each_of(EXPORTS)
def test_a_run_exports_the_same_weights(release, name):
    run, options = release["exports"][name]
    tacl_peft.export(f"finished/{run}", "again", **options)
    (old,) = Path("exports", name).glob("*.safetensors")
    tiny.assert_same(load_file(Path("again", old.name)), load_file(old), 1e-5)
    manifests = (Path(folder, "tacl_peft.json").read_text() for folder in ("again", old.parent))
    assert_holds(*map(json.loads, manifests))


def test_a_killed_runs_draft_exports_the_same_weights(release):
    tacl_peft.export("killed/folds", "again")
    again, old = (load_file(f"{folder}/model.safetensors") for folder in ("again", "exports/draft"))
    tiny.assert_same(again, old, 1e-5)


@each_release
def test_an_exported_encoder_serves_as_a_base(release):
    options = {"target": "data/tickets.csv", "folds": 1, "store": "store", "device": "cpu"}
    result = tacl_peft.train(model="exports/encoder", output="run", **options)
    assert result.test.direct > result.test.majority


@each_of({LATEST: ["folds", "quarter"], FIRST: ["folds", "default-group"]})
@pytest.mark.slow
def test_a_releases_run_is_reviewed_and_gone_on_from(release, name):
    run = f"finished/{name}"
    assert tacl_peft.review(run, rows=1)[0].line > 1
    old, new = tacl_peft.show(run, quiet=True), tacl_peft.train(from_=run, output="new")
    assert (new.curriculum, new.growth.rows) == (old.curriculum, 0)


@pytest.mark.slow
def test_a_run_whose_near_copies_straddled_its_split_goes_on_with_none_that_do(release):
    command, old = release["commands"]["quarter"], release["printed"]["quarter"]
    assert printed(*command, "-o", "killed/quarter")["test"]["near_copies"] == 0
    assert Path("killed/quarter/finals.old1/direct.safetensors").exists()
    assert (
        printed(*command, "-o", "finished/quarter", "--set", "budget=9")["test"]["near_copies"] == 0
    )
    assert json.loads(Path("finished/quarter/result.json.old1").read_text()) == old


@pytest.mark.parametrize("name", ["folds", "quarter", "heads"])
def test_a_changed_label_still_makes_it_another_run(release, name):
    path = Path("data/tickets.csv")
    path.write_bytes(path.read_bytes().replace(b",bug", b",billing", 1))
    done = CliRunner().invoke(main, [*release["commands"][name], "-o", f"finished/{name}"])
    assert done.exit_code == 2 and "other rows" in done.output


@each_release
def test_evaluate_knows_the_rows_that_a_releases_run_trained_on(release):
    with pytest.raises(tacl_peft.InputError, match="trained on every row"):
        tacl_peft.evaluate("finished/folds", "data/tickets.csv")
