"""The device, and the precision that it runs natively."""

import shutil
import subprocess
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
_ATTENTIONS = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH


def choose_device(name: str) -> torch.device:
    """Give the named device, or for `auto` the one that Accelerate gives this process."""
    if name == "auto":
        from accelerate import PartialState

        if not torch.cuda.is_available() and _has_nvidia_card():
            log.warning(
                f"An NVIDIA card is present, but torch {torch.__version__} cannot use CUDA, so "
                "this runs on the CPU. Install a CUDA build: https://pytorch.org/get-started"
            )
        return torch.device(PartialState().device)
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"Cannot use the device {name!r}: {first_line(error)}\nTry --device auto or cpu."
        ) from error
    return torch.device(name)


def _has_nvidia_card() -> bool:
    program = shutil.which("nvidia-smi")
    return bool(program and subprocess.run([program, "-L"], capture_output=True).returncode == 0)


def is_gpu(device: torch.device) -> bool:
    """Say whether work is laid out for a GPU: in few passes, which are large and of few shapes."""
    return device.type != "cpu"


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def native_precision(device: torch.device) -> str:
    """Give the fastest precision that needs no emulation, which can be 100 times slower."""
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)
        # Tensor cores came with 7.0 for fp16, and with 8.0 for bf16.
        return "bf16" if capability >= (8, 0) else "fp16" if capability >= (7, 0) else "fp32"
    if device.type == "cpu" and (
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    ):
        return "bf16"
    return "fp32"


def choose_precision(name: str, device: torch.device) -> str:
    native = native_precision(device)
    if name == "auto":
        return native
    if name not in ("fp32", native) and (device.type, native) != ("cuda", "bf16"):
        log.warning(f"{name} is not native on {device} and may be very slow; {native} is.")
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
