"""How long work takes, and on what."""

import platform
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import torch

from tacl_peft.engine import hardware


def timed(work, device, *arguments):
    def now():
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start = now()
    work(*arguments)
    return now() - start


def processor(device):
    info = Path("/proc/cpuinfo")
    if device.type == "cuda" or not info.exists():
        return hardware.describe(device) if device.type == "cuda" else platform.processor()
    name = info.read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


class Stopwatch(ExitStack):
    """Gives each second to the innermost phase that is running. A phase is (owner, function)."""

    def __init__(self, phases):
        super().__init__()
        self.seconds, self.running, self._since = Counter(), ["the rest"], time.perf_counter()
        for phase, (owner, name) in phases.items():
            self.enter_context(patch.object(owner, name, self._timing(phase, getattr(owner, name))))

    def lap(self):
        now = time.perf_counter()
        self.seconds[self.running[-1]] += now - self._since
        self._since = now

    def _timing(self, phase, function):
        def timed(*arguments, **options):
            self.lap()
            self.running.append(phase)
            found = function(*arguments, **options)
            self.lap()
            self.running.pop()
            return found

        return timed
