"""Several processes on one run. All follow the same strategy, and share out the training."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from tacl_peft.engine.hardware import choose_device
from tacl_peft.errors import TaclError

T = TypeVar("T")
R = TypeVar("R")

# A stage may take days. A process that dies is noticed at once, by its closed connection.
_PATIENCE = timedelta(days=20)


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


class Processes:
    """The processes that a launcher has started, or this one alone."""

    def __init__(self, device: str) -> None:
        self._device_name = device
        self.rank, self.count = 0, int(os.environ.get("WORLD_SIZE", 1))
        if self.count > 1:
            from accelerate import PartialState

            # Without `cpu=True`, Accelerate does not see the other processes on a CPU.
            cpu = device == "cpu" or not torch.cuda.is_available()
            if not distributed.is_initialized():
                atexit.register(_leave)
            self.rank = PartialState(cpu=cpu).process_index
            self._group = distributed.new_group(backend="gloo", timeout=_PATIENCE)

    @cached_property
    def device(self) -> torch.device:
        return choose_device(self._device_name)

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, value: T) -> list[T]:
        """Gather every process's value, by rank."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        try:
            distributed.all_gather_object(values, value, self._group)
        except RuntimeError as error:
            raise TaclError(
                "Another process of this run has died. The same command resumes the run."
            ) from error
        return values

    def from_first(self, work: Callable[[], T]) -> T:
        """Call `work` on rank 0 only, and give every process its result or its error."""
        outcome: Any = None
        try:
            outcome = work() if self.is_first else None
        except TaclError as error:
            outcome = error
        outcome = self.share(outcome)[0]
        if isinstance(outcome, TaclError):
            raise outcome
        return outcome

    def rounds(
        self, work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T], batch_size: int
    ) -> Iterator[list[R]]:
        """Give each process up to `batch_size` items at a time, and yield the results in order."""
        for start in range(0, len(items), batch_size * self.count):
            dealt = items[start : start + batch_size * self.count]
            my_items = dealt[self.rank :: self.count]
            results = self.share(work(my_items) if my_items else [])
            yield [results[n % self.count][n // self.count] for n in range(len(dealt))]
