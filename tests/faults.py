"""The command line in a process of its own, with a fault arranged for it."""

import os
import signal
import sys
from pathlib import Path

from tacl_peft.cli.main import main

# Every line that reads or writes a run or a store, and those of a training step.
_WATCHED = (
    *("tacl_peft/files.py", "runs/folder.py", "runs/journal.py", "tacl_peft/store.py"),
    *("evaluation/finals.py", "commands/search.py", "commands/parts.py", "engine/cohort.py"),
)


def with_signal(flags, number, at_line, count_file):
    """Sends itself the signal at that line of its work. If it ends, it notes how many it ran."""
    count = 0
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def on_line(frame, event, _):
        nonlocal count
        count += event == "line"
        if event == "line" and count == at_line:
            os.kill(os.getpid(), number)
        return on_line

    def on_call(frame, *_):
        name = frame.f_code.co_filename
        return on_line if name.endswith(_WATCHED) else None

    sys.settrace(on_call)
    try:
        main(flags)
    finally:
        sys.settrace(None)
        Path(count_file).write_text(str(count))


def with_little_disk(flags, most_bytes, error_file):
    """A write that would make any file larger fails midway, as on a full disk."""
    import resource

    sys.stderr = Path(error_file).open("w", buffering=1)  # noqa: SIM115 (it ends with the process)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    main(flags)


def plainly(flags):
    main(flags)
