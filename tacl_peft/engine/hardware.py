"""Choosing the device and the precision, copying to the device, and scoping torch's settings."""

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
_BUILDS = "https://pytorch.org/get-started"
_MIN_FP16_SPEEDUP = 1.25  # well above timing noise, since the precision is part of each node's id
_SDPA_KERNELS = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return _automatic_device()
    if error := _device_error(name):
        raise InputError(f"Cannot use the device {name!r}: {error}\nTry --device auto or cpu.")
    return torch.device(name)


def _automatic_device() -> torch.device:
    """Return Accelerate's device for this process. If a GPU is unusable, warn and use the CPU."""
    from accelerate import PartialState

    device, build = torch.device(PartialState().device), f"torch {torch.__version__}"
    if device.type == "mps":
        # MPS keeps a compiled graph for each shape (pytorch 181485), and our steps have many.
        log.warning("Apple's GPU is untested, so this runs on the CPU. To try it: --device mps")
        return torch.device("cpu")
    if error := _device_error(device):
        log.warning(
            f"{build} cannot run on {device}, so this runs on the CPU: {error}\n"
            f"Install a build that supports your card: {_BUILDS}"
        )
        return torch.device("cpu")
    if device.type != "cpu" or not _has_nvidia_card():
        return device
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or torch.cuda.is_available():
        return device  # the user has asked for the CPU
    advice = f"Install a CUDA build: {_BUILDS}"
    if torch.version.cuda:
        advice = (
            f"It needs a driver for CUDA {torch.version.cuda}. Update yours, or install a build "
            f"for the version that nvidia-smi shows: {_BUILDS}"
        )
    cause = f"An NVIDIA card is present, but {build} cannot use CUDA, so this runs on the CPU."
    log.warning(f"{cause} {advice}")
    return device


def auto_takes_a_gpu() -> bool:
    """Predict whether "auto" picks a GPU. Avoids Accelerate, which `Ranks` must set up first."""
    device = torch.accelerator.current_accelerator(check_available=True)
    return device is not None and device.type != "mps" and not _device_error(device)


def _device_error(device: torch.device | str) -> str | None:
    """Try a matmul and return its error, if any: torch may see a GPU but lack kernels for it."""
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
    """Say whether to plan work for a GPU: few, large passes with few distinct shapes."""
    return device.type != "cpu"


def has_float64(device: torch.device) -> bool:
    """Say whether the device supports float64. Apple's MPS does not."""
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
    """Return the fastest precision that needs no emulation, which can be 100 times slower."""
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)
        if capability >= (8, 0):
            return "bf16"
        # Tensor cores came with 7.0, but the GTX 1650 and 1660 have none (pytorch 121957).
        return "fp16" if capability >= (7, 0) and _fp16_is_faster(device) else "fp32"
    if device.type == "cpu" and (
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    ):
        return "bf16"
    return "fp32"


def _fp16_is_faster(device: torch.device) -> bool:
    half, full = (_product_seconds(device, dtype) for dtype in (torch.float16, torch.float32))
    return _MIN_FP16_SPEEDUP * half < full


def _product_seconds(device: torch.device, dtype: torch.dtype) -> float:
    """Time a layer-sized matmul. Takes the best of five, as the first also loads the kernel."""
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
def deterministic_kernels(device: torch.device) -> Iterator[None]:
    """Use deterministic CUDA kernels, so that two runs give the same weights.

    cuDNN's attention is excluded too, since it builds a new plan for every shape.
    """
    with ExitStack() as undo:
        if device.type == "cuda":
            undo.enter_context(sdpa_kernel(list(_SDPA_KERNELS)))
            undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode("error")
            # Deterministic mode would also fill every new tensor, at a kernel launch each.
            options: Any = torch.utils.deterministic
            fills, options.fill_uninitialized_memory = options.fill_uninitialized_memory, False
            undo.callback(setattr, options, "fill_uninitialized_memory", fills)
        yield


def upload(arrays: Sequence[np.ndarray], dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    """Move arrays to the device in a single non-blocking copy."""
    flat = torch.from_numpy(np.concatenate([array.ravel() for array in arrays])).to(dtype)
    if device.type == "cuda":
        flat = flat.pin_memory()
    parts = flat.to(device, non_blocking=device.type == "cuda").split([a.size for a in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]


@contextmanager
def fresh_torch() -> Iterator[None]:
    """Run under torch's default settings, then restore the caller's settings and RNG state."""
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
