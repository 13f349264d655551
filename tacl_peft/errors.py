"""The errors that a user can act on. The command line shows them without a traceback."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches


class TaclError(Exception):
    """Work failed, for a reason that the message gives."""


class InputError(TaclError, ValueError):
    """A task, model, setting or folder cannot be used as given."""


class NeedsHintError(InputError):
    """A file can be read in several ways, and the message names the flag that settles it."""


class OccupiedError(InputError):
    """An output holds other work, which the command would overwrite."""


class LockedError(OccupiedError):
    """Another process is writing an output."""


def suggest(found: str, known: Iterable[str]) -> str:
    """Say what to try in place of an unknown name."""
    names = list(known)
    close = get_close_matches(found, names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {', '.join(names)}."


def check_known(what: str, name: object, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f"Unknown {what} {name!r}. {suggest(str(name), known)}")


def some_of(names: Sequence[object], most: int = 10) -> str:
    """List the first names, and count the rest."""
    listed = ", ".join(map(str, names[:most]))
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


def first_line(error: BaseException) -> str:
    """Give the gist of a library's error."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
