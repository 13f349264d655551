"""The device, the precision that it runs natively, and torch's global settings."""

import os
import shutil
import subprocess
import timeit
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tacl_peft.console import log
from tacl_peft.errors import InputError, first_line

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU, _BUILDS = torch.device("cpu"), "https://pytorch.org/get-started"
_CLEAR_GAIN = 1.25  # so that noise does not choose, since a run's nodes go by its precision
_ATTENTIONS = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH


def choose_device(name: str) -> torch.device:
    if name == "auto":
        device, note = _automatic_device()
        if note:
            log.warning(note)
        return device
    if fault := _fault_of(name):
        raise InputError(f"Cannot use the device {name!r}: {fault}\nTry --device auto or cpu.")
    return torch.device(name)


def _automatic_device() -> tuple[torch.device, str | None]:
    """Give the device that Accelerate gives this process, or else the CPU and the reason."""
    from accelerate import PartialState

    device, build = torch.device(PartialState().device), f"torch {torch.__version__}"
    if device.type == "mps":
        # It keeps a compiled graph for each shape (pytorch 181485), and our steps have many.
        return _CPU, "Apple's GPU is untested, so this runs on the CPU. To try it: --device mps"
    if fault := _fault_of(device):
        return _CPU, (
            f"{build} cannot run on {device}, so this runs on the CPU: {fault}\n"
            f"Install a build that supports your card: {_BUILDS}"
        )
    if device.type != "cpu" or not _has_nvidia_card():
        return device, None
    advice = f"Install a CUDA build: {_BUILDS}"
    if torch.version.cuda:
        advice = (
            f"It needs a driver for CUDA {torch.version.cuda}. Update yours, or install a build "
            f"for the version that nvidia-smi shows: {_BUILDS}"
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or torch.cuda.is_available():
        return device, None  # the user has asked for the CPU
    cause = f"An NVIDIA card is present, but {build} cannot use CUDA, so this runs on the CPU."
    return device, f"{cause} {advice}"


def auto_takes_a_gpu() -> bool:
    """Foresee the choice, without Accelerate, whose set-up has to wait for `Ranks`."""
    found = torch.accelerator.current_accelerator(check_available=True)
    return found is not None and found.type != "mps" and not _fault_of(found)


def _fault_of(device: torch.device | str) -> str | None:
    """Run one product. A build may see a card, and have no kernels for it."""
    try:
        square = torch.ones(8, 8, device=device)
        (square @ square).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return first_line(error)
    return None


def _has_nvidia_card() -> bool:
    program = shutil.which("nvidia-smi")
    return bool(program and subprocess.run([program, "-L"], capture_output=True).returncode == 0)


def is_gpu(device: torch.device) -> bool:
    """Say whether work is laid out for a GPU: in few passes, which are large and of few shapes."""
    return device.type != "cpu"


def has_float64(device: torch.device) -> bool:
    """Say whether a device can hold such numbers. Apple's cannot."""
    try:
        torch.empty(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def native_precision(device: torch.device) -> str:
    """Give the fastest precision that needs no emulation, which can be 100 times slower."""
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)
        if capability >= (8, 0):
            return "bf16"
        # Tensor cores came with 7.0, but the GTX 1650 and 1660 have none (pytorch 121957).
        return "fp16" if capability >= (7, 0) and _gains_from_fp16(device) else "fp32"
    if device.type == "cpu" and (
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    ):
        return "bf16"
    return "fp32"


def _gains_from_fp16(device: torch.device) -> bool:
    half, full = (_product_seconds(device, own) for own in (torch.float16, torch.float32))
    return _CLEAR_GAIN * half < full


def _product_seconds(device: torch.device, dtype: torch.dtype) -> float:
    """Time a product of the size that a layer has. The first try also loads the kernel."""
    x, weight = (torch.zeros(rows, 768, dtype=dtype, device=device) for rows in (2048, 3072))
    return min(timeit.repeat(lambda: (x @ weight.T)[0, 0].item(), number=1, repeat=5))


def is_native(name: str, device: torch.device) -> bool:
    native = native_precision(device)
    return name in ("fp32", native) or (device.type, native) == ("cuda", "bf16")


def choose_precision(name: str, device: torch.device) -> str:
    if name == "auto":
        return native_precision(device)
    if not is_native(name, device):
        log.warning(f"{name} is not native on {device} and may be very slow.")
    return name


@contextmanager
def chosen_kernels(device: torch.device) -> Iterator[None]:
    """Have CUDA add in a fixed order, so that two runs give the same weights.

    cuDNN's attention is kept out too, since it plans anew for each shape that it meets.
    """
    with ExitStack() as undo:
        if device.type == "cuda":
            undo.enter_context(sdpa_kernel(list(_ATTENTIONS)))
            undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode("error")
            # That mode would also fill each new tensor, which costs a kernel.
            options: Any = torch.utils.deterministic
            fills, options.fill_uninitialized_memory = options.fill_uninitialized_memory, False
            undo.callback(setattr, options, "fill_uninitialized_memory", fills)
        yield


def upload(arrays: Sequence[np.ndarray], dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    """Move arrays to the device in one copy, which the host does not wait for."""
    flat = torch.from_numpy(np.concatenate([array.ravel() for array in arrays])).to(dtype)
    if device.type == "cuda":
        flat = flat.pin_memory()
    parts = flat.to(device, non_blocking=device.type == "cuda").split([a.size for a in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]


@contextmanager
def fresh_torch() -> Iterator[None]:
    """Work as in a new process, and give the caller its settings and its random state back."""
    with ExitStack() as undo:
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        undo.enter_context(torch.random.fork_rng(devices=[]))
        for device in "cpu", "cuda":
            if torch.is_autocast_enabled(device):
                undo.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":
            undo.enter_context(torch.device("cpu"))
        yield
