"""CUDA graphs: a training pass is recorded once for each shape, and then replayed in one call.

Without them the card waits while Python starts each of a pass's thousand kernels.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tacl_peft.engine.packed.layout import Layout

Encode = Callable[[Tensor, Layout], Tensor]  # from adapters by block to states by token

_INPUTS = ("ids", "segments", "positions", "line_rows")  # all that `Encode` reads of a layout


@dataclass(frozen=True)
class _Recording:
    """A graph reads and writes fixed places. Each gradient takes the place of its values."""

    layout: Layout
    adapters: Tensor
    states: Tensor
    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adapters: Tensor, layout: Layout, recording: _Recording) -> Tensor:
        ctx.recording = recording
        recording.adapters.copy_(adapters)
        for name in _INPUTS:
            getattr(recording.layout, name).copy_(getattr(layout, name))
        recording.forward.replay()
        return recording.states.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        ctx.recording.states.copy_(grads[0])
        ctx.recording.backward.replay()
        return ctx.recording.adapters, None, None


class Graphs:
    """Replays one function. All shapes share their memory, so a pass must end before the next."""

    def __init__(self, width: int, device: torch.device) -> None:
        self._width, self._device = width, device
        self._stream, self._is_warm = torch.cuda.Stream(device), False
        self.clear()

    def clear(self) -> None:
        """Drop the recordings, and with them their memory."""
        self._recordings: dict[torch.Size, _Recording] = {}
        self._adapters = self._states = torch.empty(0)
        self._pool = torch.cuda.graph_pool_handle()

    def replay(self, encode: Encode, adapters: Tensor, layout: Layout) -> Tensor:
        shape = layout.line_rows.shape
        if shape not in self._recordings:
            with torch.cuda.device(self._device):
                self._make_room(adapters, len(layout.ids))
                self._recordings[shape] = self._record(encode, layout)
        return _Replay.apply(adapters, layout, self._recordings[shape])

    def _make_room(self, adapters: Tensor, tokens: int) -> None:
        """Start anew for the largest pass yet. A smaller one can use its memory, and not back."""
        if len(adapters) > len(self._adapters) or tokens > len(self._states):
            blocks, tokens = max(len(adapters), len(self._adapters)), max(tokens, len(self._states))
            self.clear()
            self._adapters, self._states = (
                adapters.new_zeros(blocks, adapters.shape[1]),
                adapters.new_zeros(tokens, self._width),
            )

    def _record(self, encode: Encode, layout: Layout) -> _Recording:
        adapters, states = self._adapters[: len(layout.owners)], self._states[: len(layout.ids)]
        leaf = adapters.detach().requires_grad_()
        if not self._is_warm:  # cuBLAS sets itself up on first use, which cannot be recorded
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                torch.autograd.grad(encode(leaf, layout), leaf, states)
            self._is_warm = True
        forward, backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with self._recording(forward):
            found = encode(leaf, layout)
            states.copy_(found.detach())
        with self._recording(backward):
            adapters.copy_(torch.autograd.grad(found, leaf, states)[0])
        return _Recording(layout, adapters, states, forward, backward)

    @contextmanager
    def _recording(self, graph: torch.cuda.CUDAGraph) -> Iterator[None]:
        collects = gc.isenabled()
        gc.disable()  # to free an old engine's graphs now would spoil this one
        try:
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                yield
        finally:
            if collects:
                gc.enable()
