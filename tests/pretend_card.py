"""A pretend GPU: its tensors say that they are on the device `meta`, and hold CPU values.

As on a real card, mixing devices fails, as does `numpy()`, and each wait for the card is counted.
It runs no CUDA kernel, and no code that asks for CUDA by name.
"""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map
from transformers import PreTrainedModel

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten
# These take tensors of the host beside those of a card.
_TRANSFERS = {aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        tensor.held = values
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"CardTensor({self.held})"

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise RuntimeError(f"{operator} used the card while it was not plugged in")


class PretendCard(TorchDispatchMode):
    """While it is entered, runs each operator of the card on the CPU."""

    def __init__(self):
        super().__init__()
        self.operators, self.waits, self.has_float64 = 0, 0, True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if torch.is_inference_mode_enabled():  # where `to` and its like arrive in one piece
            with self:
                if (found := operator.decompose(*args, **kwargs)) is not NotImplemented:
                    return found
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        reads_card = any(isinstance(tensor, CardTensor) for tensor in tensors)
        writes_card = kwargs["device"] == DEVICE if kwargs.get("device") else reads_card
        if not (reads_card or writes_card):
            return operator(*args, **kwargs)
        # A lone number on the host is passed by value.
        reads_host = any(t.ndim and not isinstance(t, CardTensor) for t in tensors)
        if reads_card and reads_host and operator.overloadpacket not in _TRANSFERS:
            raise RuntimeError(f"{operator} mixes the card and the host")
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"{operator} draws on the card with a generator of the host")
        self.operators += 1
        is_empty = not all(tensor.numel() for tensor in tensors)  # so that nothing is copied
        self.waits += (
            (reads_host and not is_empty)
            or not writes_card
            or operator is aten._local_scalar_dense.default
        )
        if kwargs.get("device"):
            kwargs["device"] = CPU
        args_here, kwargs_here = tree_map(lambda leaf: getattr(leaf, "held", leaf), (args, kwargs))
        found = operator(*args_here, **kwargs_here)
        if operator._schema.is_mutable:
            changed = {id(getattr(tensor, "held", tensor)): tensor for tensor in tensors}
            return tree_map(lambda leaf: changed.get(id(leaf), leaf), found)
        return tree_map(self._on_card, found) if writes_card else found

    def _on_card(self, leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if leaf.dtype == torch.float64 and not self.has_float64:
            raise TypeError("This card has no float64.")
        with torch.inference_mode(False):  # or a view of a weight could not be made in that mode
            return CardTensor(leaf)


@contextmanager
def plugged_in(monkeypatch):
    """Yield a card for `device="meta"`."""
    load, autocast = PreTrainedModel.from_pretrained.__func__, torch.autocast

    def load_on_the_host(*args, **kwargs):
        with _disable_current_modes():  # transformers builds a model on the real `meta`
            return load(*args, **kwargs)

    def autocast_elsewhere(device, *args, **kwargs):
        return nullcontext() if device == DEVICE.type else autocast(device, *args, **kwargs)

    monkeypatch.setattr(PreTrainedModel, "from_pretrained", classmethod(load_on_the_host))
    monkeypatch.setattr(torch, "autocast", autocast_elsewhere)
    with PretendCard() as card:
        yield card
