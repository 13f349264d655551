"""Progress and warnings, on stderr."""

import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

log = logging.getLogger("tacl_peft")

_LONGEST_SILENCE = 20  # seconds; a step of a large base on a CPU can take several more

# All but tab and line feed; then the overrides of writing direction, and lone surrogates.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out, as `\\x1b`, whatever could steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def progress(items: Iterable[T], description: str, unit: str) -> Iterable[T]:
    """Show a bar while `items` are consumed. A log file gets a line now and then instead."""
    if not log.isEnabledFor(logging.INFO):
        return items
    if sys.stderr.isatty():
        return tqdm(items, description, unit=unit, leave=False, dynamic_ncols=True)
    return _with_lines(items, description, unit)


def _with_lines(items: Iterable[T], description: str, unit: str) -> Iterator[T]:
    handlers = [handler for handler in log.handlers if isinstance(handler, _AboveBars)]
    total = f" of {len(items):,}" if isinstance(items, Sized) else ""
    for number, item in enumerate(items, 1):
        if any(time.monotonic() - handler.spoke > _LONGEST_SILENCE for handler in handlers):
            log.info(f"{description}: {unit} {number:,}{total}")
        yield item


class _AboveBars(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.spoke = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        self.spoke = time.monotonic()
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + printable(record.getMessage()), file=sys.stderr)


@contextmanager
def reporting(quiet: bool, verbose: bool, libraries: bool = True) -> Iterator[None]:
    """Send our log to stderr for the length of one call. Of several processes, the first speaks.

    A call that uses none of the `libraries` is spared their import.
    """
    level = logging.DEBUG if verbose else logging.WARNING if quiet else logging.INFO
    with ExitStack() as undo:
        undo.callback(log.setLevel, log.level)
        log.setLevel(level if os.environ.get("RANK", "0") == "0" else logging.ERROR)
        if not log.hasHandlers():
            handler = _AboveBars()
            log.addHandler(handler)
            undo.callback(log.removeHandler, handler)
        if libraries and not verbose:
            _hush_libraries(undo)
        yield


def _hush_libraries(undo: ExitStack) -> None:
    """Silence the libraries, which report every new head, and draw a bar for every file."""
    from datasets.utils import logging as datasets_log
    from huggingface_hub import utils as hub
    from transformers.utils import logging as transformers_log

    downloads_shown = log.isEnabledFor(logging.INFO) and not hub.are_progress_bars_disabled()
    for library in datasets_log, transformers_log:
        undo.callback(library.set_verbosity, library.get_verbosity())
        library.set_verbosity(logging.CRITICAL)
        if library.is_progress_bar_enabled():
            undo.callback(library.enable_progress_bar)
            library.disable_progress_bar()
    if downloads_shown and sys.stderr.isatty():
        hub.enable_progress_bars()
