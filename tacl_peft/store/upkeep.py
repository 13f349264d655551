"""The commands `store list`, `verify` and `gc`. They are safe beside a run."""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from tacl_peft.console import log, progress
from tacl_peft.errors import InputError
from tacl_peft.files import leftovers
from tacl_peft.outputs import StoredNode
from tacl_peft.store.nodes import MODES, beyond, node_files
from tacl_peft.store.tensors import DamagedError, read_notes, read_weights

_SLOWEST_WRITE_SECONDS = 3600


def list_nodes(root: Path) -> list[StoredNode]:
    """List the nodes, the most recently used first."""
    if root.is_file():
        raise InputError(f"The store {root} is a file. Give --store a folder.")
    nodes = []
    for path, status in node_files(root / mode for mode in MODES):
        notes, used = read_notes(path), datetime.fromtimestamp(status.st_mtime).astimezone()
        described = (notes.get(key, "?") for key in ("curriculum", "model"))
        nodes.append(StoredNode(path.stem, path, status.st_size, used, *described))
    return nodes


def damaged_nodes(root: Path) -> list[StoredNode]:
    """Find the damaged nodes, and leave them: a run trains one again when it needs it."""
    nodes, damaged = list_nodes(root), []
    for node in progress(nodes, "Verifying", "node"):
        try:
            with suppress(FileNotFoundError):
                read_weights(node.path, node.node)
        except DamagedError as error:
            log.warning(str(error))
            damaged.append(node)
    log.info(f"Checked {len(nodes)} nodes in {root}.")
    return damaged


def collect(root: Path, size: int) -> list[StoredNode]:
    """Remove nodes down to `size`, and what killed writers left, but no file of another's."""
    nodes = list_nodes(root)
    dropped = beyond(nodes, [node.bytes for node in nodes], size)
    for node in dropped:
        node.path.unlink(missing_ok=True)
    for path in (path for mode in MODES for path in leftovers(root / mode)):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _SLOWEST_WRITE_SECONDS:
                path.unlink()
    return dropped
