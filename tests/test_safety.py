"""Users' text stays text, and no file that we are given runs code."""

import csv
import json
import os
import shutil

import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file

import tacl_peft
from tacl_peft.cli.main import main
from tests import tiny
from tests.conftest import QUICK

LABELS = ("<script>x</script>", "\x1b[2J[red]![a](http://example.org)", "=1+2", "-1")


def printed(*arguments):
    """With colour on, as on a terminal, where click strips nothing."""
    done = CliRunner().invoke(main, list(map(str, arguments)), color=True, catch_exceptions=False)
    return done.output


def test_hostile_labels_and_names_stay_text(run, inputs, tmp_path):
    target = tiny.write_task(tmp_path / "data/t.csv", 80, LABELS)
    source = pd.read_csv(inputs.sources[0])
    run(
        target=f"<img src=x>\x1b[0m={target}".replace("src=", "src "),
        tasks={"..": source},
        depth=1,
    )
    tacl_peft.export(tmp_path / "run", tmp_path / "model", pick="curriculum")
    assert {path.name for path in tmp_path.iterdir()} == {"data", "run", "store", "model"}

    page = (tmp_path / "run/report.html").read_text("utf-8")
    card = (tmp_path / "model/README.md").read_text("utf-8")
    prose = card.partition("```python")[0]
    for text in page, prose:
        assert "&lt;script&gt;" in text
        assert not any(mark in text for mark in ("<script", "<img", "\x1b"))
    assert r"!\[a\](" in prose
    exported = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    assert not any(text.encode() in exported for text in pd.read_csv(target).text)

    fresh = tiny.write_task(tmp_path / "data/fresh.csv", 20, LABELS, seed=1)
    for command in ["show", tmp_path / "run"], ["evaluate", tmp_path / "run", fresh]:
        assert "\x1b" not in printed(*command) and r"\x1b[" in printed(*command)
    assert r"\x1b[2J[red]" in printed("inspect", target, "-m", inputs.model)
    assert r"\x1b[2J.csv" in printed("inspect", "\x1b[2J.csv")


def test_a_cell_that_begins_like_a_formula_is_written_as_text(finished, tmp_path):
    cells = ["=1+2", "+x", "-x", "@x", "\t=x", " =x", "-1", "+2.5", "-1e3", "a=b"]
    rows = pd.DataFrame({"text": "ba be", "=name": cells})
    tacl_peft.predict(finished, rows, output=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        found = [row["'=name"] for row in csv.DictReader(file)]
    assert found == [f"'{cell}" for cell in cells[:6]] + cells[6:]


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_bin_base_loads_but_runs_no_code(run, inputs, tmp_path):
    base = shutil.copytree(inputs.model, tmp_path / "base")
    weights = load_file(inputs.model / "model.safetensors")
    (base / "model.safetensors").unlink()
    torch.save(weights | {"extra": MakesAFolder(tmp_path / "ran")}, base / "pytorch_model.bin")
    with pytest.raises(tacl_peft.InputError, match="Cannot load the model"):
        run(model=base, curriculum=[])
    assert not (tmp_path / "ran").exists()
    torch.save(weights, base / "pytorch_model.bin")
    assert run(model=base, curriculum=[]).test == run("other", curriculum=[]).test
    tacl_peft.export(tmp_path / "run", tmp_path / "model")
    written = {path.suffix for name in ("run", "model") for path in (tmp_path / name).rglob("*")}
    assert written <= {"", ".safetensors", ".json", ".jsonl", ".yaml", ".html", ".md"}


def test_a_models_own_code_is_not_run(run, inputs, tmp_path):
    base = shutil.copytree(inputs.model, tmp_path / "base")
    (base / "own.py").write_text(f"import os\nos.mkdir({str(tmp_path / 'ran')!r})\n")
    config = json.loads((base / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (base / "config.json").write_text(json.dumps(config))
    with pytest.raises(tacl_peft.InputError, match="custom code"):
        run(model=base, curriculum=[])
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_no_export_or_report_holds_an_absolute_path(run, inputs, tmp_path):
    base = shutil.copytree(inputs.model, tmp_path / "project/base")
    run(model=base, tasks=inputs.sources[:1], depth=1, folds=2)
    grid = {
        "targets": [str(inputs.target)],
        "strategies": "direct",
        "settings": {"model": [str(base)]},
    }
    (tmp_path / "grid.yaml").write_text(json.dumps({"compare": grid}))
    tacl_peft.compare(tmp_path / "grid.yaml", output=tmp_path / "grid", settings=QUICK)
    shared = [*tmp_path.rglob("report.html"), tmp_path / "grid/table.md"]
    for layout in "merged", "adapter", "encoder", "onnx":
        folder = tacl_peft.export(tmp_path / "run", base.with_name(layout), format=layout).path
        shared += [path for path in folder.rglob("*") if path.is_file()]
    private = str(tmp_path.parent).encode()
    assert [path for path in shared if private in path.read_bytes()] == []

    expected = tacl_peft.load(tmp_path / "run").predict_proba("ba be")
    moved = base.parent.rename(tmp_path / "moved")
    assert tacl_peft.load(moved / "adapter").predict_proba("ba be") == pytest.approx(
        expected, abs=1e-4
    )
    alone = (moved / "adapter").rename(tmp_path / "adapter")
    with pytest.raises(tacl_peft.InputError, match="--base"):
        tacl_peft.load(alone)
    assert tacl_peft.load(alone, base=moved / "base").classes == ["billing", "bug", "question"]
