"""Writing that never leaves half a file, and never loses an old one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tacl_peft.console import log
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
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)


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
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


def check_writable(folder: Path) -> None:
    """Refuse, before any work, a folder that could not be made or filled."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {nearest} is not a writable folder.")


def check_movable(path: Path) -> None:
    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"{path} holds the current folder and cannot be moved. Try another -o.")


def move_aside(path: Path) -> None:
    """Rename an old run or export to `NAME.old1`, as `--force` does."""
    if not is_occupied(path):
        return
    check_movable(path)
    names = (path.with_name(f"{path.name}.old{number}") for number in count(1))
    aside = path.rename(next(name for name in names if not name.exists()))
    log.warning(f"Moved the old {path} to {aside}.")
