"""A turned map has its channels last, where PyTorch's own would be contiguous.

Its storage carries a note of that. So for any view of it we know the strides that PyTorch's would
have, and can move the elements there under all the views at once.
"""

import math
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ._layout import has_inner_channels, is_channels_last, new_tensor
from ._taking import is_plain

_NOTE = "opdock_turn"


class Turn:
    has_been_any = False  # Until then there is nothing to follow.

    def __init__(self, map: Tensor) -> None:
        self.dtype, self.channels, self.pixels = map.dtype, map.shape[1], math.prod(map.shape[2:])
        self.shape = len(map), self.channels, self.pixels
        self.tensors = [weakref.ref(map)]  # It and the views of it that we have seen.
        self.has_shown_strides = False

    def place(self, offset: int) -> int:
        """Where PyTorch would have the element that is at this offset."""
        pixel, channel = divmod(offset, self.channels)
        image, pixel = divmod(pixel, self.pixels)
        return int((image * self.channels + channel) * self.pixels + pixel)

    def whole(self, view: Tensor) -> Tensor:
        """All of the storage, as images, channels and pixels."""
        return view.as_strided(self.shape, (self.channels * self.pixels, 1, self.channels), 0)

    def strides(self, view: Tensor) -> tuple[int, ...] | None:
        """None if the view walks the memory in a way that only our layout allows."""
        if view.dtype != self.dtype or not view.numel():
            return None
        first, strides = view.storage_offset(), tuple(map(self.place, view.stride()))
        for size, ours, theirs in zip(view.shape, view.stride(), strides, strict=True):
            if self.place(first + (size - 1) * ours) != self.place(first) + (size - 1) * theirs:
                return None
        return strides


def turn_of(tensor: Any) -> Turn | None:
    return getattr(tensor.untyped_storage(), _NOTE, None) if is_plain(tensor) else None


def note(map: Tensor) -> Tensor:
    Turn.has_been_any = True
    setattr(map.untyped_storage(), _NOTE, Turn(map))
    return map


def pytorchs_strides(tensor: object) -> tuple[int, ...] | None:
    """Of a turned map or a view of one, and otherwise None."""
    return turn.strides(tensor) if (turn := turn_of(tensor)) else None


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, tuple | list) else (value,)


def follow(result: Any, arguments: Iterable[Any]) -> None:
    """Notes what a function has made of turned maps: views, or maps that lie as its input did."""
    for tensor in _listed(result) if Turn.has_been_any else ():
        if turn := turn_of(tensor):
            turn.tensors = [ref for ref in turn.tensors if ref() is not None]
            turn.tensors.append(weakref.ref(tensor))
        elif is_plain(tensor) and has_inner_channels(tensor) and is_channels_last(tensor):
            inputs = (t for argument in arguments for t in _listed(argument) if is_plain(t))
            is_new = tensor.untyped_storage().nbytes() == tensor.nbytes and tensor._base is None
            if is_new and turn_of(next(filter(has_inner_channels, inputs), None)):
                note(tensor)


def _is_saved_by_its_node(tensor: Tensor) -> bool:
    node = tensor.grad_fn
    return hasattr(type(node), "_saved_result") or getattr(node, "saves_output", False)


def _may_be_in_a_checkpoint() -> bool:
    """That calls its function twice, and both calls must find the same layouts."""
    is_in_function = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    if is_in_function or torch._C._current_graph_task_id() != -1:
        return True
    return bool(torch._C._autograd._top_saved_tensors_default_hooks(True))


def _all_that_share(tensor: Tensor, turn: Turn) -> list[Tensor] | None:
    """None if a backward pass needs one of them, or there is one that we have not seen."""
    seen = [tensor, *[t for ref in turn.tensors if turn_of(t := ref()) is turn]]
    bases = [t._base for t in seen if t._base is not None]
    tensors = [*{id(t): t for t in seen + bases}.values()]
    # Python holds each once, and each view holds its base. A node that saves its own output has a
    # tensor of its own, and may keep the old memory.
    holders = len(tensors) + sum(t._base is not None for t in tensors)
    users = 1 + len(tensors) + sum(map(_is_saved_by_its_node, tensors))
    storage = tensor.untyped_storage()
    is_all = sum(t._use_count() for t in tensors) == holders
    return tensors if is_all and torch._C._storage_Use_Count(storage._cdata) == users else None


def turn_back(tensor: Any) -> bool:
    """Gives a turned map and its views PyTorch's strides, if it can. They stay the same objects,
    with their hooks and their places in the graph."""
    turn = turn_of(tensor)
    if not turn or _may_be_in_a_checkpoint() or not (tensors := _all_that_share(tensor, turn)):
        return False
    strides = [turn.strides(t) for t in tensors]
    if None in strides:
        return False
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        new = new_tensor(turn.dtype, turn.shape).copy_(turn.whole(tensor.data))
        for t, its_strides in zip(tensors, strides, strict=True):
            t.data = new.as_strided(t.shape, its_strides, turn.place(t.storage_offset()))
    return True
