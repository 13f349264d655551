"""The errors that a user can act on. The command line shows them without a traceback."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from http import HTTPStatus

_ADVICE = {
    HTTPStatus.UNAUTHORIZED: "It is private, gated or misspelt. If you have access, set HF_TOKEN.",
    HTTPStatus.FORBIDDEN: "Ask for access on its page, and set HF_TOKEN.",
    HTTPStatus.NOT_FOUND: "There is no such repository, file or revision.",
    HTTPStatus.TOO_MANY_REQUESTS: "Wait a few minutes. On the Hub, HF_TOKEN raises the limit.",
}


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


def suggest(unknown: str, known: Iterable[str]) -> str:
    """Say what to try in place of an unknown name."""
    names = list(known)
    close = get_close_matches(unknown, names, n=1)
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


def status_of(error: BaseException | None) -> int | None:
    """Find the server's answer. The libraries wrap it in errors that say only "cannot find"."""
    while error is not None:
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return int(status)
        error = error.__cause__ or error.__context__
    return None


def cause_of(error: BaseException) -> str:
    """Say why a download failed, with advice if the server gave a status."""
    if (status := status_of(error)) is None or status < HTTPStatus.BAD_REQUEST:
        return first_line(error)
    advice = next((text for code, text in _ADVICE.items() if code == status), "Try again later.")
    return f"The server answered {status}. {advice}"
