"""The store of nodes, and the safetensors files that hold weights."""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tacl_peft.console import log, progress
from tacl_peft.errors import InputError, first_line
from tacl_peft.files import FORMAT, check_format, leftovers, written_whole
from tacl_peft.outputs import StoredNode

T = TypeVar("T")

MODES = ("lora", "full")
ID_LENGTH = 32
_SLOWEST_WRITE_SECONDS = 3600


class DamagedError(InputError):
    """A file of weights is not as it was written."""


def checksum(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name} {list(tensor.shape)}".encode())
        digest.update(tensor.detach().contiguous().numpy().data)
    return digest.hexdigest()


def write_weights(path: Path, weights: Mapping[str, Tensor], notes: Mapping[str, str]) -> None:
    metadata = {**notes, "format": str(FORMAT), "checksum": checksum(weights)}
    contents = save({name: tensor.contiguous() for name, tensor in weights.items()}, metadata)
    with written_whole(path) as temporary:
        temporary.write_bytes(contents)


def read_notes(path: Path) -> dict[str, str]:
    """Read a file's notes from its header alone. There are none if that cannot be read."""
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError):
        return {}


def read_weights(path: Path, node: str | None = None) -> dict[str, Tensor]:
    """Read all the tensors that were written, for this `node` if one is given, or fail."""
    weights, notes = read_with_notes(path)
    if node and notes.get("node") != node:
        raise DamagedError(f"{path} is damaged: it holds another node.")
    return weights


def read_with_notes(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            # First, so that a newer version's file is not taken for a damaged one.
            check_format(metadata.get("format", FORMAT), path)
            # Copies, since a mapped file cannot be dropped on Windows.
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        intact = metadata.get("checksum") == checksum(weights)
    except (SafetensorError, TypeError) as error:
        raise DamagedError(f"{path} is damaged: {first_line(error)}.") from error
    if not intact:
        raise DamagedError(f"{path} is damaged: its tensors do not match its checksum.")
    return weights, metadata


def is_intact(path: Path) -> bool:
    try:
        read_weights(path)
    except (FileNotFoundError, DamagedError):
        return False
    return True


class Store:
    """The nodes of one mode. Past `cap` bytes, the least recently used are dropped."""

    def __init__(self, root: Path, mode: str, cap: int | None = None) -> None:
        self._folder, self._cap = root / mode, cap

    def path(self, node: str) -> Path:
        return self._folder / f"{node}.safetensors"

    def get(self, node: str) -> dict[str, Tensor] | None:
        """Read a node, or give None if it has to be trained."""
        path = self.path(node)
        try:
            weights = read_weights(path, node)
        except FileNotFoundError:
            return None
        except DamagedError as error:
            log.warning(f"{error} It will be trained again.")
            path.unlink(missing_ok=True)
            return None
        with suppress(OSError):  # the file may be another user's, or just dropped
            os.utime(path)
        return weights

    def put(self, node: str, weights: Mapping[str, Tensor], notes: Mapping[str, str]) -> None:
        """Write a node, unless it is there: the first writer wins."""
        if self.path(node).exists():
            return
        write_weights(self.path(node), weights, {**notes, "node": node})
        if self._cap is not None:
            self._drop_down_to(self._cap)

    def _drop_down_to(self, size: int) -> None:
        files = node_files([self._folder])
        for path, _ in beyond(files, [status.st_size for _, status in files], size):
            log.debug(f"Dropped {path.name} to stay under disk_cap.")
            path.unlink(missing_ok=True)


def node_files(folders: Iterable[Path]) -> list[tuple[Path, os.stat_result]]:
    """List the files of nodes, the most recently used first."""
    files = []
    for folder in folders:
        for path in folder.glob(f"{'[0-9a-f]' * ID_LENGTH}.safetensors"):
            with suppress(FileNotFoundError):  # another process has just dropped it
                files.append((path, path.stat()))
    return sorted(files, key=lambda file: (file[1].st_mtime_ns, file[0]), reverse=True)


def beyond(items: Sequence[T], sizes: Sequence[int], room: int) -> list[T]:
    """Give the items that are left once the first have filled the room."""
    return [item for item, total in zip(items, accumulate(sizes), strict=True) if total > room]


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
