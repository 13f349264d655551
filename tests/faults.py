"""The command line in a process of its own, with a fault arranged for it."""

import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
from torch import distributed

from tacl_peft.cli.main import main
from tacl_peft.training.processes import Processes
from tests.shortcuts import take_shortcuts

# Every line that reads or writes a run or a store, and those of a training step.
_WATCHED = (
    *("tacl_peft/files.py", "runs/folder.py", "runs/journal.py", "tacl_peft/store.py"),
    *("experiment/finals.py", "experiment/main.py", "training/run.py", "engine/cohort.py"),
)


def start(work, *arguments):
    context = multiprocessing.get_context("forkserver")
    # So that each process is spared these imports.
    heavy = [
        "tacl_peft.experiment.main",
        "tacl_peft.experiment.multitask",
        "tests.faults",
        "tacl_peft.commands.export",
        "datasets",
        "sklearn.metrics",
    ]
    context.set_forkserver_preload([*heavy, "transformers.models.bert.modeling_bert"])
    process = context.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(120)
    return process.exitcode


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
        plainly(flags)
    finally:
        sys.settrace(None)
        Path(count_file).write_text(str(count))


def with_little_disk(flags, most_bytes, error_file):
    """A write that would make any file larger fails midway, as on a full disk."""
    import resource

    sys.stderr = Path(error_file).open("w", buffering=1)  # noqa: SIM115 (it ends with the process)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    plainly(flags)


def plainly(flags):
    take_shortcuts(pytest.MonkeyPatch())
    main(flags)


def as_rank(rank, port, error_file, work, *arguments):
    """As one of two processes that a launcher has started."""
    sys.stderr = Path(error_file).open("w", buffering=1)  # noqa: SIM115 (it ends with the process)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    work(*arguments)


def with_one_rank_late():
    distributed.init_process_group("gloo")
    distributed.distributed_c10d.default_pg_timeout = timedelta(seconds=0.5)
    processes = Processes("cpu")
    time.sleep(1.5 * processes.rank)
    assert processes.share(processes.rank) == [0, 1]
