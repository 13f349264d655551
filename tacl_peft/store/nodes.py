"""The folder of nodes that all runs share. It is only a cache."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from torch import Tensor

from tacl_peft.console import log
from tacl_peft.store.tensors import DamagedError, read_weights, write_weights

T = TypeVar("T")

MODES = ("lora", "full")
ID_LENGTH = 32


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
