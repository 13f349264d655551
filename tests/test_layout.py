"""Which part of the package may know of which, and that a name has one meaning."""

import ast
import pkgutil
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import tacl_peft

PACKAGE = Path(tacl_peft.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
}
LAYERS = [
    *["__main__", "cli", "__init__", "estimator", "api", "commands", "experiment", "searching"],
    *["training", "model", "views", "runs", "engine", "store", "data"],
    *["config", "curriculum", "outputs", "files", "console", "errors"],
]
# These may import less than all that lies below them.
_OF_A_STRATEGY = "searching.protocols", "curriculum"
ONLY = {
    "searching.halving": _OF_A_STRATEGY,
    "searching.mcts": _OF_A_STRATEGY,
    "searching.loop": (*_OF_A_STRATEGY, "runs", "config", "errors"),
    "engine": ("engine", "store", "data.kinds", "console", "errors"),
}


def imported(module, source):
    """Yield the full name of all that is imported from the package, wherever and however."""
    package = f"tacl_peft.{module}".rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = ""
            if isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package) + "."
            for top, _, name in ((origin + alias.name).partition(".") for alias in node.names):
                if top == "tacl_peft":
                    yield name if name.partition(".")[0] in LAYERS else "__init__"


def is_allowed(module, name):
    layer, other = (LAYERS.index(path.partition(".")[0]) for path in (module, name))
    limits = [allowed for part, allowed in ONLY.items() if module.startswith(part)]
    return other >= layer and all(name.startswith(allowed) for allowed in limits)


def forbidden(module, source):
    return [name for name in imported(module, source) if not is_allowed(module, name)]


def test_imports_point_down():
    assert {
        module: names for module, code in SOURCES.items() if (names := forbidden(module, code))
    } == {}


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("data.task", "import tacl_peft.engine.loop"),
        ("data.task", "import tacl_peft"),
        ("data.task", "from tacl_peft import runs"),
        ("data.task", "from tacl_peft import Result"),
        ("data.task", "def late():\n    from ..views import wording"),
        ("searching.mcts", "from tacl_peft.engine.job import Job"),
        ("searching.loop", "from tacl_peft.training import tree"),
    ],
)
def test_each_way_to_break_the_layers_is_seen(module, source):
    assert forbidden(module, source)


def test_no_public_name_hides_a_package():
    assert not {module.name for module in pkgutil.iter_modules([PACKAGE])} & {*tacl_peft.__all__}


def test_no_two_types_share_a_name():
    names = Counter()
    for node in (node for source in SOURCES.values() for node in ast.parse(source).body):
        assigned = [*getattr(node, "targets", ()), getattr(node, "target", None)]
        names.update(target.id for target in assigned if isinstance(target, ast.Name))
        if isinstance(node, ast.ClassDef):
            names[node.name] += 1
    types = [name for name in names if name[0].isupper() and not name.isupper()]
    assert "Rows" in types and [name for name in types if names[name] > 1] == []
