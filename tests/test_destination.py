"""No command replaces what is there, or takes away what it reads."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.files import new_output
from tests.conftest import QUICK

WRITERS = [
    "predict run new.csv",
    "review run",
    "review run --unlabelled new.csv",
    "report run",
    "export run",
]


@pytest.fixture(scope="module")
def _trained(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(inputs.model, folder / "kept/base")
    shutil.copy(inputs.target, folder / "train.csv")
    shutil.copy(inputs.fresh, folder / "new.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        tacl_peft.train(target="train.csv", model="kept/base", output="run", settings=QUICK)
    return folder.rename(folder.with_name("project-moved"))  # so that each copy finds its own base


@pytest.fixture(autouse=True)
def _project(_trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(_trained, tmp_path / "project"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def call(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def assert_refused(command, message):
    before, done = contents(), call(command)
    assert (done.exit_code, contents()) == (2, before) and message in done.output


@pytest.mark.parametrize("command", WRITERS)
def test_a_file_is_kept_or_with_force_moved_aside(command):
    Path("labels.csv").write_text("a day's work")
    assert_refused(f"{command} -o labels.csv", "--force")
    assert call(f"{command} -o labels.csv --force").exit_code == 0
    assert Path("labels.csv.old1").read_text() == "a day's work"
    assert not list(Path().glob(".*"))


def test_only_the_runs_own_report_is_written_again_freely():
    assert_refused("predict run new.csv -o train.csv", "--force")
    assert call("report run").exit_code == call("report run -o run/report.html").exit_code == 0
    assert not list(Path("run").glob("*.old*"))


@pytest.mark.parametrize(
    "command",
    [
        "predict run x=new.csv -o new.csv",
        "predict run new.csv -o link.csv",
        "predict run inbox -o inbox/a.csv",
        "predict run inbox -o inbox/other.csv",
        "predict run new.csv -o run/journal.jsonl",
        "review run -o train.csv",
        "review run --unlabelled x=new.csv -o new.csv",
        "report run -o run/result.json",
        "export run -o run",
        "export run -o run/finals",
        "export run -o kept",
        "train --target inbox/a.csv -m kept/base -o inbox",
        "train --target train.csv --test inbox -m kept/base -o inbox",
        "train --target train.csv --curriculum inbox/a.csv -m kept/base -o inbox",
        "train --target train.csv --describe kept/labels.csv -o kept",
        "train --target train.csv -m kept/base -o kept",
        "train --from run -o run/finals",
        "search kept/grid.yaml --target train.csv --tasks new.csv -o kept",
        "multitask --tasks train.csv,inbox/a.csv -m kept/base -o inbox",
        "compare kept/grid.yaml -o kept",
        "compare kept/grid.yaml -o inbox",
        "demo -m kept/base -o kept",
    ],
)
def test_not_even_force_takes_an_input_away(command):
    Path("inbox").mkdir()
    shutil.copy("new.csv", "inbox/a.csv")
    os.link("new.csv", "link.csv")
    Path("kept/labels.csv").write_text("label,description\nbug,ba\n")
    Path("kept/grid.yaml").write_text("compare: {targets: [inbox/a.csv], strategies: direct}")
    assert_refused(f"{command} --force", "input")


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("force", ["", "--force"])
def test_a_second_command_to_one_place_is_refused(command, force):
    with new_output(Path("out.csv"), [], force=False) as temporary:
        temporary.write_text("first")
        assert_refused(f"{command} -o out.csv {force}", "Another process")
    assert Path("out.csv").read_text() == "first"


def test_a_file_that_is_saved_meanwhile_is_kept():
    with pytest.raises(tacl_peft.InputError), new_output(Path("out.csv"), [], False) as temporary:
        temporary.write_text("ours")
        Path("out.csv").write_text("theirs")
    assert Path("out.csv").read_text() == "theirs"


@pytest.mark.parametrize("command", ["predict run new.csv", "export run"])
def test_the_next_command_removes_what_a_killed_one_left(command):
    code = (
        "import os, pathlib\nfrom tacl_peft.files import new_output\n"
        "with new_output(pathlib.Path('out.csv'), [], False) as temporary:\n"
        "    temporary.mkdir()\n    (temporary / 'half').touch()\n    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert list(Path().glob(".*"))
    assert call(f"{command} -o out.csv").exit_code == 0 and not list(Path().glob(".*"))
