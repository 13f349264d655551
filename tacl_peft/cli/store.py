"""The commands under `store`."""

from typing import Any

import click

from tacl_peft import api
from tacl_peft.cli import options
from tacl_peft.cli.options import answer
from tacl_peft.errors import TaclError
from tacl_peft.views.terminal import size_of, store_table


@click.group()
def store() -> None:
    """Look after the folder of nodes. It is only a cache."""


@store.command("list")
@options.store
@options.as_json
def list_nodes(as_json: bool, **arguments: Any) -> None:
    """List the nodes, the most recently used first.

    \b
    tacl-peft store list
    """
    answer(api.store_list(**arguments), as_json, store_table)


@store.command()
@options.store
@options.streams
def verify(as_json: bool, **arguments: Any) -> None:
    """Check every node, and exit with 1 if any is damaged.

    \b
    tacl-peft store verify
    """
    damaged = api.store_verify(**arguments)
    lines = "\n".join(f"Damaged: {node.path}" for node in damaged)
    answer(damaged, as_json, lambda _: lines or "No node is damaged.")
    if damaged:
        raise TaclError("The store has damaged nodes. A run that needs one trains it again.")


@store.command()
@click.option("--max-size", metavar="SIZE", help="Such as 2GB, or 0.  [default: 10GB]")
@options.store
@options.as_json
def gc(as_json: bool, **arguments: Any) -> None:
    """Remove the least recently used nodes, down to a size.

    \b
    tacl-peft store gc --max-size 2GB
    """
    answer(api.store_gc(**arguments), as_json, lambda removed: f"Removed {size_of(removed)}.")
