"""How long work takes, and on what."""

import platform
import time
from pathlib import Path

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
