"""Our own files: read by their format version, and never half written or over other work."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tacl_peft.console import log
from tacl_peft.errors import InputError, LockedError, OccupiedError, first_line

FORMAT = 2  # of every file that we store; `runs/migration.py` upgrades the earlier ones


def check_format(version: object, path: Path) -> None:
    if str(version) not in map(str, range(1, FORMAT + 1)):
        raise InputError(
            f"{path} has format {version}, and this version reads up to format {FORMAT}. "
            "Try a newer tacl-peft."
        )


@contextmanager
def stored_json(path: Path, text: str | None = None) -> Iterator[dict[str, Any]]:
    """Yield a stored file's values. A missing or wrong one, in the block too, names the file."""
    try:
        values = json.loads(text or path.read_bytes())
        check_format(values["format"], path)
        yield values
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error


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
    """List the temporary files of writers that are at work, or were killed."""
    return [path for path in folder.glob(f".{'[0-9a-f]' * 32}.tmp") if path.is_file()]


def write_text(path: Path, text: str) -> None:
    with written_whole(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def follow_umask(folder: Path) -> None:
    """Give a new folder's files the usual mode. `safetensors` lets only the owner read its own."""
    for path in filter(Path.is_file, folder.rglob("*")):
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


def check_output(
    output: Path, inputs: Iterable[Path], force: bool, resumable: bool = False
) -> None:
    """Refuse an output that would replace what is there, or take away one of the `inputs`.

    `force` allows what is there to be moved aside. A `resumable` output holds this command's
    earlier work.
    """
    if resumable and not force:
        check_writable(output if output.is_dir() else output.parent)
        return
    for path in filter(Path.exists, inputs):
        if _holds(output, path):
            what = "is the input" if output.samefile(path) else f"holds {path}, an input"
            raise InputError(f"{output} {what} of this command. Choose another -o.")
        if output.suffix and output.parent.exists() and output.parent.samefile(path):
            raise InputError(
                f"{output} would become a part of the input {path}. Choose another -o."
            )
    if output.exists() and not (output.is_file() or output.is_dir()):
        raise InputError(f"{output} is neither a file nor a folder. Choose another -o.")
    if is_occupied(output) and not force:
        holding = f", and holds {max(os.listdir(output))}" if output.is_dir() else ""  # noqa: PTH208
        raise OccupiedError(
            f"{output} exists{holding}. Choose another -o, or move it aside with --force."
        )
    if _holds(output, Path.cwd()):
        raise InputError(f"{output} holds the current folder and cannot be moved. Try another -o.")
    check_writable(output.parent)


def _holds(output: Path, path: Path) -> bool:
    """Compare files and not names, which differ by links, and on some disks by case."""
    return output.exists() and any(map(output.samefile, (path, *path.resolve().parents)))


@contextmanager
def new_output(output: Path, inputs: Iterable[Path], force: bool) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `output` if all goes well."""
    place, inputs = output.resolve(), list(inputs)
    temporary = place.parent / f".{place.name}.tmp"
    if not temporary.exists():
        check_output(output, inputs, force)  # so that a refused command makes no folder or lock
    with reserved(output):
        remove(temporary)  # which a killed command left
        try:
            check_output(output, inputs, force)
            yield temporary
            check_output(output, inputs, force)  # a file may have been saved there meanwhile
            move_aside(place)
            remove(place)  # if it is empty, since Windows would not replace a folder
            temporary.rename(place)
        finally:
            remove(temporary)


@contextmanager
def reserved(output: Path) -> Iterator[None]:
    """Keep other commands from `output`, by a lock beside it that a killed one does not hold."""
    place = output.resolve()
    path = place.parent / f".{place.name}.lock"
    with locked(path, output):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                path.unlink()


@contextmanager
def locked(path: Path, output: Path) -> Iterator[None]:
    """Hold the lock file `path`, which stands for `output`."""
    try:
        lock = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise LockedError(
            f"Another process is writing {output}. Wait for it, or choose another -o."
        ) from None
    with lock:
        yield


def move_aside(path: Path) -> None:
    """Rename an old output to `NAME.old1`, as `--force` does."""
    if is_occupied(path):
        names = (path.with_name(f"{path.name}.old{number}") for number in count(1))
        aside = path.rename(next(name for name in names if not name.exists()))
        log.warning(f"Moved the old {path} to {aside}.")
