"""The public API, and that the docs cover it."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.config.resolve import setting_keys
from tests.conftest import QUICK

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "from tacl_peft.cli.main import main; main(['search', '-h'], standalone_mode=False)",
            {"torch", "datasets", "pydantic"},
        ),
        ("import tacl_peft.searching.strategies, tacl_peft.searching.loop", {"torch"}),
        ("import tacl_peft.views.report", {"torch"}),
        ("import tacl_peft.engine.loop", {"datasets", "pydantic"}),
    ],
    ids=["help", "strategies and the loop", "show and report", "engine"],
)
@pytest.mark.slow
def test_what_is_not_imported(code, absent):
    script = f"{code}; import sys; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "tacl_peft" in modules and not absent & modules


COMMANDS = {name: command for name, command in main.commands.items() if name != "store"}
COMMANDS |= {f"store {name}": command for name, command in main.commands["store"].commands.items()}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_is_a_function_with_the_same_options(name):
    options = {parameter.name for parameter in COMMANDS[name].params} - {"as_json"}
    name = name.replace(" ", "_")
    assert name in tacl_peft.__all__
    assert options <= set(inspect.signature(getattr(tacl_peft, name)).parameters)


@pytest.mark.parametrize("name", [name.replace(" ", "_") for name in (*COMMANDS, "load")])
def test_a_function_documents_its_arguments(name):
    """Itself, or by naming a function that does."""
    function = getattr(tacl_peft, name)
    others = re.findall(r"`(\w+)`", function.__doc__.partition("as for")[2] and function.__doc__)
    docs = [function.__doc__, *(getattr(tacl_peft, n).__doc__ for n in others if n in COMMANDS)]
    documented = set(re.findall(r"(\w+)[`:,]", " ".join(docs)))
    assert set(inspect.signature(function).parameters) - documented == set()


def test_the_docs_name_every_command_flag_setting_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    flags = {
        max(p.opts, key=len) for c in COMMANDS.values() for p in c.params if p.opts[0][0] == "-"
    }
    names = [*flags, *(f"tacl-peft {name}" for name in COMMANDS), *tacl_peft.__all__]
    assert [name for name in names if name not in reference] == []
    settings = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert [key for key in setting_keys() if f"`{key}`" not in settings] == []


def test_what_the_docs_point_to_exists():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/*.py"))
    for page in [ROOT / "README.md", ROOT / "benchmarks/README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text("utf-8")
        for module in re.findall(r"python -m (benchmarks[\w.]*\w)", text):
            assert (ROOT / f"{module.replace('.', '/')}.py").exists(), (page, module)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = page.parent / file if file else page
            assert linked.exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
        for file in re.findall(r"`([\w-]+/[\w/-]+\.(?:py|yaml))`", text):
            assert (ROOT / file).exists() or (ROOT / "tacl_peft" / file).exists(), (page, file)
        for name in re.findall(r"`(test(?:_[a-z0-9]+){3,})`", text):
            assert f"def {name}(" in tests


@pytest.mark.parametrize("page", ["reference", "search"])
@pytest.mark.slow
def test_the_docs_python_examples_run(page, inputs, tmp_path, monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.S
    )
    monkeypatch.chdir(tmp_path)
    for name in "tickets.csv", "new.csv":
        shutil.copy(inputs.target, name)
    monkeypatch.setattr(tacl_peft, "search", partial(tacl_peft.search, model=inputs.model))
    exec(code.replace("glue@1024", inputs.sources[0].as_posix()), {})
    assert len(list(tmp_path.glob("runs/*/result.json"))) == 1


@pytest.mark.slow
def test_the_tutorial_runs(inputs, tmp_path, monkeypatch):
    """On the tiny model and a source of its own, so it does not print what the page shows."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    quick = [f"--set={key}={value}" for key, value in QUICK.items()]
    quick += ["-m", str(inputs.model)]
    flags = {"search": ["--tasks", str(inputs.sources[0]), *quick]}
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "python":
            exec(code, {})
        for words in map(shlex.split, re.findall(r"^\$ tacl-peft (.*)", code, re.M)):
            done = CliRunner().invoke(main, words + flags.get(words[0], []))
            assert done.exit_code == 0, done.output
            if "next.xlsx" in words and words[0] == "review":
                sheet = pd.read_excel("next.xlsx")
                sheet.assign(Category=sheet.input_Category).to_excel("next.xlsx")
    rows = [tacl_peft.show(run, quiet=True).trained_rows for run in ("run", "run-2", "run-3")]
    assert rows[0] == 0 and rows[1] in (49, 50) and rows[2] == 119  # one message has no label


def test_the_docs_tables_are_those_of_the_recorded_cells():
    from benchmarks.tables import with_tables

    pages = [path.read_text("utf-8") for path in ROOT.glob("docs/*.md")]
    assert any("<!-- table " in page for page in pages)
    assert list(map(with_tables, pages)) == pages, "Run python -m benchmarks.tables."
