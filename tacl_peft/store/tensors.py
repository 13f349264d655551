"""Safetensors files that carry a format version and a checksum."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tacl_peft.errors import InputError, first_line
from tacl_peft.files import FORMAT, check_format, written_whole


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
