"""What a command takes, in a process of its own."""

import subprocess
import sys
import time
from contextlib import suppress

import click
import psutil


def measured(*arguments):
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "tacl_peft", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise click.ClickException(f"{arguments[0]} failed.")
    return {"seconds": round(time.perf_counter() - started, 1), "peak MB": round(peak / 1e6)}
