"""Writing that never leaves half a file."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tacl_peft.errors import InputError

FORMAT = 1  # of every file that we store


def check_format(found: object, path: Path) -> None:
    if str(found) != str(FORMAT):
        raise InputError(
            f"{path} has format {found}, and this version reads format {FORMAT}. "
            "Try a newer tacl-peft."
        )


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        remove(temporary)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def leftovers(folder: Path) -> list[Path]:
    """Give the temporary files of writers that are at work, or were killed."""
    return [path for path in folder.glob(f".{'[0-9a-f]' * 32}.tmp") if path.is_file()]


def write_text(path: Path, text: str) -> None:
    with written_whole(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def follow_umask(folder: Path) -> None:
    """Give a new folder's files the usual mode. `safetensors` lets only the owner read its own."""
    for path in filter(Path.is_file, folder.iterdir()):
        path.chmod(folder.stat().st_mode & 0o666)


def is_occupied(path: Path) -> bool:
    """Say whether there is anything to lose. An empty file or folder holds nothing."""
    if path.is_dir():
        return any(path.iterdir())
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def check_writable(folder: Path) -> None:
    """Refuse, before any work, a folder that could not be made or filled."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {nearest} is not a writable folder.")


def shareable(path: str | Path) -> str:
    """Write a path for others to read: from the current folder, or else as its last name alone."""
    if not (full := Path(path)).is_absolute():
        return path if isinstance(path, str) else full.as_posix()
    is_near = Path.cwd() in full.parents[:-2]  # from / or /home, the way would name the user
    return full.relative_to(Path.cwd()).as_posix() if is_near else full.name
