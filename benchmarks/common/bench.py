"""A search's rows, nodes and engine, for an experiment that drives them by hand."""

from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tacl_peft.commands.setup.prepare import prepared
from tacl_peft.commands.setup.request import make_request
from tacl_peft.commands.setup.routes import tools_of
from tacl_peft.commands.setup.target_inputs import read_target_inputs


@contextmanager
def bench(flags, settings, config=None):
    request = make_request(
        "search", config, flags, {"effort": "thorough"} | settings, Path("runs/unused"), force=True
    )
    with prepared(request, read_target_inputs) as setup:
        (tree, tuner), target = tools_of(setup, 0), setup.inputs.target
        yield SimpleNamespace(
            config=setup.request.config,
            sources=sorted(setup.inputs.sources.by_name),
            task=target.task,
            part=target.whole,
            tree=tree,
            tuner=tuner,
            engine=tuner.engine,
        )
