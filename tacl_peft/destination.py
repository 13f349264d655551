"""Whether a command may write to its `-o`. Every command asks `check_output`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from tacl_peft.console import log
from tacl_peft.errors import InputError, LockedError, OccupiedError
from tacl_peft.files import check_writable, is_occupied, remove


def check_output(output: Path, inputs: Iterable[Path], force: bool, is_own: bool = False) -> None:
    """Refuse an output that would replace what is there, or take away one of the `inputs`.

    `force` allows what is there to be moved aside. An output that `is_own` holds this command's
    earlier work, which it may go on with.
    """
    if is_own and not force:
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
