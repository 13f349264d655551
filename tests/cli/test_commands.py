import json

import pytest
from click.testing import CliRunner

from tacl_peft.cli.main import main
from tacl_peft.engine.loop import Engine


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_search_show_export_predict_evaluate(search_flags, inputs, tmp_path, caplog):
    printed = json.loads(call(*search_flags, "-o", "run", "--store", "nodes", "--json").stdout)
    assert f"Model {inputs.model}, on cpu." in caplog.messages
    assert printed == json.loads((tmp_path / "run/result.json").read_text())
    assert printed == json.loads(call("show", "run", "--json").stdout)
    shown = call("show", "run").stdout
    assert (
        f"Ship the {printed['verdict']['ship']} model" in shown
        and "one answer for every row" in shown
    )
    call("export", "run", "-o", "model")
    lines = call("predict", "model", inputs.target, "--json").stdout.splitlines()
    assert len(lines) == 96 and 1 / 3 < json.loads(lines[0])["score"] <= 1
    assert call("predict", "run", inputs.target).stdout.startswith("text,input_label,label,score\n")
    assert json.loads(call("evaluate", "model", inputs.fresh, "--json").stdout)["rows"] == 96
    assert "Confusion matrix" in call("evaluate", "model", inputs.fresh).stdout
    assert "`- " in shown and "<- 1" in shown
    assert call("report", "run", "-o", "copy.html").stdout == "copy.html\n"
    assert (tmp_path / "copy.html").read_bytes() == (tmp_path / "run/report.html").read_bytes()
    nodes = json.loads(call("store", "list", "--store", "nodes", "--json").stdout)
    assert len(nodes) == printed["cost"]["stages_trained"]
    call("store", "verify", "--store", "nodes")
    (tmp_path / nodes[0]["path"]).write_text("torn")
    assert nodes[0]["node"] in call("store", "verify", "--store", "nodes", code=1).stdout
    assert "Removed 6 nodes" in call("store", "gc", "--store", "nodes", "--max-size", "0").stdout
    call("export", "run", "-o", "without-the-store")


def test_predict_reads_stdin(finished):
    for stdin, flags, texts in (
        ("ba be bi\n\nfa fe\n", [], ["ba be bi", "", "fa fe"]),
        ("ba, be\nfa, fe\n", ["--lines"], ["ba, be", "fa, fe"]),
        ("ba be bi bo, bu\n", [], ["ba be bi bo, bu"]),
        ("text\nba be\n", [], ["ba be"]),
        ("id;text\n1;ba be\n2;fa\n", ["-"], ["ba be", "fa"]),
        ('{"text": "ba"}\n', [], ["ba"]),
    ):
        lines = call("predict", finished, "--json", *flags, stdin=stdin).stdout.splitlines()
        assert [json.loads(line)["text"] for line in lines] == texts
    assert "--lines" in call("predict", finished, stdin="ba, be\n", code=2).stderr


def test_inspect(inputs, tmp_path, caplog):
    rows = ["ba be,x", "Ba be!,y", "ba be,x", ",x", f"{'fa ' * 7},y", "fe,y"]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))
    flags = ["inspect", "a.csv", "-m", inputs.model, "--set", "max_length=8"]
    found = json.loads(call(*flags, "--json").stdout)
    expected = {"rows": 5, "kind": "classification", "text_columns": ["text"], "skipped": 1}
    expected |= {"labels": {"x": 2, "y": 3}, "duplicates": 2, "conflicts": 1, "cut": 1}
    assert found.items() >= expected.items() and "multilingual" not in caplog.text
    assert "60.0%" in call(*flags).stdout
    first = call(*flags, "--rows").stdout.splitlines()[0]
    assert json.loads(first) == {"texts": ["ba be"], "label": "x"}
    (tmp_path / "a.csv").write_text("text,label\n請求が違う,x\n動かない,y\n", "utf-8")
    assert json.loads(call(*flags, "--json").stdout)["fits_language"] is False
    assert "multilingual-MiniLM" in caplog.text


def test_an_unclear_source_is_settled_in_a_config(search_flags, tmp_path):
    rows = "".join(f"ba be bi {n},{n % 2},{n % 3}\n" for n in range(12))
    (tmp_path / "old.csv").write_text(f"text,team,topic\n{rows}")
    flags = [*search_flags, "-o", "run", "--depth=1"]
    assert "label: topic" in call(*flags, "--tasks", "old.csv", code=2).stderr
    call(*flags, "--set", "tasks=[{task: old.csv, label: topic}]")


def test_tasks_lists_the_catalogue_with_its_licences():
    assert len(json.loads(call("tasks", "--json").stdout)) >= 22
    (line,) = [line for line in call("tasks").stdout.splitlines() if line.startswith("banking77")]
    assert line.split()[1:] == ["single", "77", "accuracy", "default", "CC", "BY", "4.0"]


def test_a_dry_run_prints_its_plan(search_flags, tmp_path):
    assert "Estimated time" in call(*search_flags, "-o", "run", "--dry-run").stdout
    assert json.loads(call(*search_flags, "-o", "run", "--dry-run", "--json").stdout)["seconds"] > 0
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_config_that_a_run_keeps_repeats_it(search_flags):
    first = json.loads(call(*search_flags, "-o", "run", "--strategy=random", "--json").stdout)
    again = json.loads(call("search", "run/config.yaml", "-o", "again", "--json").stdout)
    assert (again["stages"], again["test"]) == (first["stages"], first["test"])


@pytest.mark.slow
def test_the_demo_says_that_it_is_synthetic_and_leaves_its_file(inputs, tmp_path):
    flags = ["demo", "-m", inputs.model, "--set=stage.steps=2", "--set=final.seeds=1"]
    printed = call(*flags).stdout
    assert "synthetic" in printed and "tacl-peft search --target" in printed
    assert (tmp_path / "runs/demo/data/tickets.csv").read_text().startswith("text,label")
    assert call(*flags).stdout == printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tasks", "mnil"], "Did you mean 'mnli'?"),
        (["--tasks", "mnli@many"], "number of rows"),
        (["--tasks", "mnli"], "TACL_PEFT_GLUE"),
        (["--tasks", "hf:nobody/nothing"], "connection to the Hub"),
        (["--target", "missing.csv"], "no file 'missing.csv'"),
        (["--target", "glue"], "is a group"),
        (["--test", "missing.csv"], "no file 'missing.csv'"),
        (["--label", "lable"], "Did you mean 'label'?"),
        (["--metric", "f1"], "does not fit"),
        (["-m", "nobody/nothing"], "Cannot load the model 'nobody/nothing'"),
        (["-m", "."], "Cannot load the model"),
        (["--strategy", "beam"], "halving, greedy, mcts, random"),
        (["--probe", "lost"], "Did you mean 'loss'?"),
        (["--time-limit", "soon"], "a time such as 90s, 30m or 1h30m"),
        (["--tasks", "mlm+rte"], "a stage of its own"),
        (["--unlabelled", "missing.txt"], "no file 'missing.txt'"),
        (["--set", "probe.screen=rige"], "Did you mean 'ridge'?"),
        (["--depth", "0"], "depth: Input should be greater than 0; found 0"),
        (["--device", "cuda:99"], "Cannot use the device"),
        (["--set", "final.seed=2"], "Did you mean 'final.seeds'?"),
        (["--set", "depth"], "KEY=VALUE"),
        (["--set", "edges=[[a, z]]"], "edges names 'z'"),
        (["--set", "max_memory=1KB"], "model alone"),
        (["missing.yaml"], "Cannot read the config"),
    ],
)
def test_bad_input_ends_before_anything_is_written(
    search_flags, tmp_path, monkeypatch, flags, message
):
    monkeypatch.delenv("TACL_PEFT_GLUE", raising=False)
    result = call(*search_flags, "-o", "run", "--store", "nodes", *flags, code=2)
    assert message in result.stderr and not result.stdout
    assert not list(tmp_path.iterdir())


def test_tasks_that_name_only_the_target_are_refused():
    assert (
        "only the target"
        in call("search", "--target=rte@9", "--tasks=rte", "-o", "r", code=2).stderr
    )


def test_a_folder_that_is_not_a_run_is_left_alone(search_flags, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    for arguments in (
        [*search_flags, "-o", "mine"],
        [*search_flags, "-o", "mine/notes.txt"],
        [*search_flags, "-o", ".", "--force"],
        [*search_flags, "-o", "mine", "--force", "-m", "nobody/nothing"],
        ["show", "mine"],
        ["export", "mine", "-o", "model"],
        ["predict", "mine", "mine/notes.txt"],
    ):
        assert "Error: " in call(*arguments, code=2).stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["mine", "notes.txt"]


@pytest.mark.parametrize(
    ("error", "code"), [(KeyboardInterrupt(), 130), (OSError(28, "No space"), 1)]
)
def test_exit_codes(search_flags, monkeypatch, error, code):
    def fail(engine, jobs, rows, description):
        if description == "Stages":
            raise error
        return train(engine, jobs, rows, description)

    train = Engine._train
    monkeypatch.setattr(Engine, "_train", fail)
    call(*search_flags, "-o", "run", code=code)
    assert "has not finished" in call("show", "run").stdout
    assert "has not finished" in call("report", "run", code=2).stderr
