"""Which grown nodes a run may start from, and which of its rows they have trained on."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.target import Target
from tacl_peft.data.task import Texts
from tacl_peft.errors import InputError, suggest
from tacl_peft.experiment.request import Request
from tacl_peft.runs import grown
from tacl_peft.runs.grown import GrownNode, NodeRecipe, hashes_of, read_grown
from tacl_peft.runs.identity import Start
from tacl_peft.store import DamagedError

# Unrelated tasks share a few rows, such as "thank you". One that holds more than this share of
# the pool or of the test rows is taken for the target itself.
_MOST_SHARED = 0.05


@dataclass(frozen=True)
class GrownNodes:
    """The grown nodes of one run."""

    by_start: dict[Start, dict[str, GrownNode]]  # each under its name as a stage
    seen: Set[Texts]  # the target's rows that any of them has trained on

    def ids(self) -> list[str]:
        return sorted({node.id for nodes in self.by_start.values() for node in nodes.values()})


def available_nodes(setting: bool | Path) -> list[GrownNode]:
    """List the installed nodes, and then those of the user's own folder."""
    nodes = []
    try:
        nodes = read_grown(grown.INSTALLED) if setting else []
    except InputError as error:
        log.warning(f"{error}\nNo grown node is used. Install tacl-peft again to have them.")
    if isinstance(setting, bool):
        return nodes
    if not (setting.expanduser() / grown.GROWN_MANIFEST).is_file():
        raise InputError(f"{setting} has no {grown.GROWN_MANIFEST}. Give --grown a folder of grow.")
    return nodes + read_grown(setting.expanduser())


def nodes_for(request: Request) -> list[GrownNode]:
    """List the nodes that a command may want: any for a search, or else the one that it names."""
    config = request.config
    if request.make_strategy:
        return available_nodes(config.grown) if config.edges is None else []
    return available_nodes(config.grown or True) if request.specs.grown else []


def usable_nodes(
    nodes: Sequence[GrownNode], request: Request, starts: Collection[Start], target: Target
) -> GrownNodes:
    """Keep the nodes that match a start, are intact, and have not seen the target or its twin.

    Of two with one name, the later wins. A curriculum that names any other node is refused.
    """
    named, corpus = request.specs.grown, request.specs.tasks[0].corpus
    by_start, seen = {start: dict[str, GrownNode]() for start in starts}, set[Texts]()
    if not (nodes or named):
        return GrownNodes(by_start, seen)
    texts = list({*target.final_rows.texts, *target.whole.pool.texts, *target.test.texts})
    sides = [{*rows.texts} for rows in (target.whole.pool, target.test) if rows]
    in_sides = [np.array([row in side for row in texts]) for side in sides]
    hashes = hashes_of(texts)
    for start, usable in by_start.items():
        recipe = NodeRecipe.of(start, request.config)
        matching = {node.name: node for node in nodes if node.entry.recipe == recipe}
        for node in (node for name, node in matching.items() if not named or name in named):
            try:
                node.weights()
                by_task = node.has_seen(hashes)
            except DamagedError as error:
                log.warning(f"Left out {node.name}. {error}")
                continue
            is_named = any(not corpus.isdisjoint(task.corpus) for task in node.tasks.values())
            if is_named or max(by_task[:, side].mean(1).max() for side in in_sides) > _MOST_SHARED:
                log.debug(f"Left out {node.name} of {start.model}: it has seen {target.task.name}.")
                continue
            usable[node.name] = node
            seen.update(texts[row] for row in np.flatnonzero(by_task.any(0)))
        if named and not usable:
            raise _refusal(named[0], start, matching)
    if seen:
        log.info(f"No score counts the {len(seen)} rows that a grown node has trained on too.")
    return GrownNodes(by_start, seen)


def _refusal(name: str, start: Start, matching: Collection[str]) -> InputError:
    cause = "It has seen the target, or is damaged."
    if name not in matching:
        cause = suggest(name, matching) if matching else "No node matches that base and recipe."
    return InputError(
        f"Cannot start from {name} on {start.model}. {cause}\nChoose another base with -m, give "
        "your own nodes with --grown, or name other stages with --curriculum."
    )
