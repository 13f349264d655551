"""How much work fits on the device at once, and what to do when the estimate is wrong."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import psutil
import torch

from tacl_peft.console import log
from tacl_peft.engine import hardware
from tacl_peft.engine.base import Base
from tacl_peft.engine.job import Recipe
from tacl_peft.engine.protocols import Backend
from tacl_peft.errors import InputError, TaclError

T = TypeVar("T")

_USABLE = 0.8  # the rest is for the allocator's gaps and the libraries' work space
_ALLOWED = 0.95  # of what is free on a card; the driver needs some
# Past this many tokens times width for each thread, a CPU is busy without more members, and the
# larger activations only cost it cache misses and page faults.
_CPU_NUMBERS = 300_000
_GPU_NUMBERS = 20_000_000  # the same for a whole GPU
_WEIGHT_COPIES = 7  # start, current, cast, gradient twice, and AdamW's two moments


@dataclass(frozen=True)
class Load:
    """One member's largest batch."""

    rows: int
    tokens: int
    longest: int


class Memory:
    """Plans work to fit the device. Make one after the base is on it."""

    def __init__(
        self, base: Base, recipe: Recipe, backend: Backend, device: torch.device, cap: int | None
    ) -> None:
        config = base.model.config
        trainable = sum(tensor.numel() for tensor in backend.root(0).values())
        self._device, self._number = device, hardware.DTYPES[recipe.precision].itemsize
        self._width, self._heads = config.hidden_size, getattr(config, "num_attention_heads", 1)
        self._layers = (recipe.lora and recipe.lora.layers) or config.num_hidden_layers
        linears = (m for m in base.model.modules() if isinstance(m, torch.nn.Linear))
        self._widest = max(linear.out_features for linear in linears)
        self._weights = 4 * _WEIGHT_COPIES * trainable
        resident = sum(p.nbytes for p in base.model.parameters())
        if cap is not None and cap <= resident:
            raise InputError(
                f"max_memory is {cap / 1e6:,.1f} MB, and the model alone takes "
                f"{resident / 1e6:,.1f} MB. Raise it, or try a smaller model."
            )
        room = _free_bytes(device)
        if cap is not None:
            room = min(room, cap - resident)
        self.room = int(_USABLE * room)
        self._cap = cap

    def needed(self, loads: Sequence[Load], training: bool) -> int:
        """Estimate from above the bytes for one pass with all these members."""
        per_token = self._token_bytes(max(load.longest for load in loads), training)
        return sum(self._weights + per_token * load.tokens for load in loads)

    def _token_bytes(self, longest: int, training: bool) -> int:
        # What a layer keeps of a token for the backward pass. Two layers' worth is in use besides.
        in_a_layer = 12 * self._width + 2 * self._widest + 2 * self._heads * longest
        return self._number * in_a_layer * ((self._layers if training else 0) + 2)

    def tokens_to_encode(self, longest: int) -> int:
        """Count the tokens of a pass that only encodes. Training may hold most of the room."""
        fitting = self.room // 4 // self._token_bytes(longest, training=False)
        return max(longest, min(self._busy_tokens(), fitting))

    def plan(self, loads: Sequence[Load], most: int | None, training: bool) -> list[list[int]]:
        """Group members, in order, into cohorts that fit. With no `most`, also as speed has it."""
        cohorts: list[list[int]] = []
        for member, load in enumerate(loads):
            last = [loads[other] for other in cohorts[-1]] if cohorts else []
            joined = [*last, load]
            tokens = sum(own.tokens for own in joined)
            gains = len(last) < most if most else tokens <= self._busy_tokens()
            if last and gains and self.needed(joined, training) <= self.room:
                cohorts[-1].append(member)
            else:
                cohorts.append([member])
        return cohorts

    def _busy_tokens(self) -> int:
        """Count the tokens in a pass past which the device works no faster."""
        if hardware.is_gpu(self._device):
            return _GPU_NUMBERS // self._width
        return _CPU_NUMBERS * torch.get_num_threads() // self._width

    def rows_that_fit(self, load: Load, training: bool) -> int:
        """Count how many of a lone member's rows go into one pass."""
        if self.needed([load], training) <= self.room:
            return load.rows
        per_row = self.needed([Load(1, load.longest, load.longest)], training) - self._weights
        return max(1, (self.room - self._weights) // per_row)

    def attempt(
        self, work: Callable[[list[int], int], list[T]], members: list[int], rows: int
    ) -> list[T]:
        """Call `work(members, rows in a pass)`. Out of memory, halve the cohort, then the rows."""
        try:
            with _capped(self._device, self._cap):
                return work(members, rows)
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error):
                raise
        # Only here, past the handler, has the traceback let go of the failed pass's tensors.
        gc.collect()
        if self._device.type == "cuda":
            torch.cuda.empty_cache()
        if len(members) > 1:
            log.warning(f"Out of memory with {len(members)} adapters at once; splitting them.")
            self.room = self.room * 3 // 4  # so that later plans do not fail in the same way
            half = len(members) // 2
            halves = members[:half], members[half:]
            return [result for part in halves for result in self.attempt(work, part, rows)]
        if rows > 1:
            log.warning(f"Out of memory with {rows} rows at once; splitting the batch.")
            return self.attempt(work, members, (rows + 1) // 2)
        raise TaclError(
            f"Out of memory on {self._device}, even with the smallest pass. "
            "Raise max_memory, lower max_length, or try a smaller model."
        )


@contextmanager
def moving_to(device: torch.device) -> Iterator[None]:
    """Explain a base that does not fit on the device."""
    try:
        with _capped(device, None):
            yield
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
        raise TaclError(
            f"The model does not fit into the free memory of {device}. Close other programs that "
            "use it, or try a smaller model or --device cpu."
        ) from error


@contextmanager
def _capped(device: torch.device, cap: int | None) -> Iterator[None]:
    """Have torch fail below what is free. Past that, Windows would spill into system memory."""
    with ExitStack() as undo:
        if device.type == "cuda":
            before = torch.cuda.get_per_process_memory_fraction(device.index)
            free, total = torch.cuda.mem_get_info(device)
            most = torch.cuda.memory_reserved(device) + _ALLOWED * free
            share = min(before, most / total, (cap or total) / total)
            torch.cuda.set_per_process_memory_fraction(share, device.index)
            undo.callback(torch.cuda.set_per_process_memory_fraction, before, device.index)
        yield


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return int(psutil.virtual_memory().available)


def _is_out_of_memory(error: BaseException) -> bool:
    """Recognise a failed allocation. On a CPU, torch gives no sign of one but its message."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED")
    )
