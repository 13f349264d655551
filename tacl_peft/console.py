"""Progress and warnings, on stderr."""

import logging
import math
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Never, TypeVar

from tqdm import tqdm

T = TypeVar("T")

log = logging.getLogger("tacl_peft")

_TICK, _LONGEST_SILENCE = 1, 20  # seconds

# All but tab and line feed; then the overrides of writing direction, and lone surrogates.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out, as `\\x1b`, whatever could steer a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@dataclass
class RowCount:
    """The progress of a prediction."""

    total: int | None = None  # unknown for a pipe
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def words(self) -> str:
        rate = self.done / max(time.monotonic() - self.started, 1e-3)
        if not self.total:
            return f"Predicted {self.done:,} rows, {rate:,.0f} a second"
        left = duration(max(0, self.total - self.done) / rate)
        return f"Predicted {self.done:,} of {self.total:,} rows, {rate:,.0f} a second, {left} left"


@dataclass
class Status:
    """The progress of a call. A terminal keeps it in view, and a log gets it after each silence."""

    is_shown: bool = False
    phase: str = ""
    step: str = ""  # of the loop that is running; a terminal has a bar for that
    best: str = ""
    ends: float = math.inf  # by `time.monotonic`
    rows: RowCount | None = None  # set by a command that predicts

    def count_rows(self, rows: int) -> None:
        if self.rows and rows:
            self.rows.done += rows
            self.step = self.rows.words()

    def line(self) -> str:
        left = self.ends - time.monotonic()
        ending = f"about {duration(left)} left" if left > 0 else "a little longer than foreseen"
        parts = self.phase, ending if left < math.inf else "", self.best, self.step
        return one_line("; ".join(filter(None, parts)))


def status() -> Status:
    """Give the status of the call that is running, or one that nobody sees."""
    consoles = (handler for handler in log.handlers if isinstance(handler, _Console))
    return next((console.status for console in consoles), Status())


def progress(items: Iterable[T], description: str, unit: str) -> Iterable[T]:
    """Show a bar while `items` are consumed. For a log file, keep count in the status."""
    if not log.isEnabledFor(logging.INFO):
        return items
    if sys.stderr.isatty():
        return tqdm(items, description, unit=unit, leave=False, dynamic_ncols=True)
    return _counted(items, description, unit)


def _counted(items: Iterable[T], description: str, unit: str) -> Iterator[T]:
    current, total = status(), f" of {len(items):,}" if isinstance(items, Sized) else ""
    for number, item in enumerate(items, 1):
        current.step = f"{description}: {unit} {number:,}{total}"
        yield item
    current.step = ""


class _Console(logging.Handler):
    """Writes the log above the bars, and shows the status."""

    def __init__(self) -> None:
        super().__init__()
        self.status, self._spoke = Status(log.isEnabledFor(logging.INFO)), time.monotonic()
        self._ended, self._last_line = threading.Event(), ""
        self._bar: tqdm[Never] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._spoke = time.monotonic()
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + printable(record.getMessage()), file=sys.stderr)

    @contextmanager
    def showing_status(self) -> Iterator[None]:
        """Show it from a thread, since one call into a library can take minutes."""
        thread = threading.Thread(target=self._keep_showing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()
            if self._bar is not None:
                self._bar.close()

    def _keep_showing(self) -> None:
        while self.status.is_shown and not self._ended.wait(_TICK):
            line = self.status.line()
            if sys.stderr.isatty() and (self.status.phase or self.status.rows):
                if self._bar is None:
                    self._bar = tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True)
                self._bar.set_description_str(line)
            elif line and time.monotonic() - self._spoke > _LONGEST_SILENCE:
                # Outside a run, an unchanged count means that it waits for its input.
                if self.status.phase or line != self._last_line:
                    log.info(line)
                self._last_line = line


@contextmanager
def muted() -> Iterator[None]:
    """Drop our log within this block."""
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before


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
            handler = _Console()
            log.addHandler(handler)
            undo.callback(log.removeHandler, handler)
            undo.enter_context(handler.showing_status())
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
