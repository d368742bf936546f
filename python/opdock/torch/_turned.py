"""A turned tensor lies in another order than PyTorch's own would. Most are maps with their
channels last, and the rest were computed from those.

Its storage carries a note of both orders. So for any view of it we know the strides that PyTorch's
would have, and can move the elements there under all the views at once.
"""

import sys
import weakref
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ._layout import Ints, dense_strides, new_tensor
from ._taking import is_plain

_NOTE = "opdock_turn"

# Each has its size, our stride and PyTorch's.
Axes = tuple[tuple[int, int, int], ...]


@lru_cache(maxsize=4096)
def _axes(shape: Ints, ours: Ints, theirs: Ints) -> Axes:
    """From our outermost in. Those that run on in both orders are one."""
    axes: list[tuple[int, int, int]] = []
    for size, a, b in sorted(zip(shape, ours, theirs, strict=True), key=lambda axis: -axis[1]):
        if axes and axes[-1][1:] == (size * a, size * b):
            size *= axes.pop()[0]
        if size > 1:
            axes.append((size, a, b))
    return tuple(axes)


def _place(axes: Axes, offset: int) -> int:
    place = offset - (offset := offset % (axes[0][0] * axes[0][1]))
    for _, ours, theirs in axes:
        index, offset = divmod(offset, ours)
        place += index * theirs
    return place


@lru_cache(maxsize=4096)
def _strides(axes: Axes, shape: Ints, ours: Ints, first: int) -> tuple[int, ...] | None:
    strides = tuple(_place(axes, stride) for stride in ours)
    for size, a, b in zip(shape, ours, strides, strict=True):
        if _place(axes, first + (size - 1) * a) != _place(axes, first) + (size - 1) * b:
            return None
    return strides


class Turn:
    has_been_any = False  # Until then there is nothing to follow.

    def __init__(self, tensor: Tensor, strides: Ints) -> None:
        self.dtype, self.axes = tensor.dtype, _axes(tensor.shape, tensor.stride(), strides)
        self.tensors = [weakref.ref(tensor)]  # It and the views of it that we have seen.
        self.has_shown_strides = False
        self.is_pinned = False  # A checkpoint has read it, and must find it unchanged.

    def place(self, offset: int) -> int:
        """Where PyTorch would have the element that is at this offset."""
        return _place(self.axes, offset)

    def whole(self, view: Tensor) -> Tensor:
        """All of the storage, with its axes in PyTorch's order."""
        sizes, ours, _ = zip(*sorted(self.axes, key=lambda axis: -axis[2]), strict=True)
        return view.as_strided(sizes, ours, 0)

    def strides(self, view: Tensor) -> tuple[int, ...] | None:
        """None if the view walks the memory in a way that only our layout allows."""
        if view.dtype != self.dtype or not view.numel():
            return None
        return _strides(self.axes, view.shape, view.stride(), view.storage_offset())


def turn_of(tensor: Any) -> Turn | None:
    return getattr(tensor.untyped_storage(), _NOTE, None) if is_plain(tensor) else None


def note(tensor: Tensor, strides: Ints | None = None) -> Tensor:
    """It is all of its storage, and PyTorch's would have these strides, or be contiguous."""
    Turn.has_been_any = True
    turn = Turn(tensor, strides or dense_strides(tensor.shape, False))
    setattr(tensor.untyped_storage(), _NOTE, turn)
    return tensor


def pytorchs_strides(tensor: object) -> tuple[int, ...] | None:
    """Of a turned tensor or a view of one, and otherwise None."""
    return turn.strides(tensor) if (turn := turn_of(tensor)) else None


def _is_saved_by_its_node(tensor: Tensor) -> bool:
    node = tensor.grad_fn
    return hasattr(type(node), "_saved_result") or getattr(node, "saves_output", False)


def may_be_in_a_checkpoint() -> bool:
    """That calls its function twice, and both calls must find the same layouts."""
    is_in_function = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    if is_in_function or torch._C._current_graph_task_id() != -1:
        return True
    return bool(torch._C._autograd._top_saved_tensors_default_hooks(True))


def _all_that_share(tensor: Tensor, turn: Turn) -> list[Tensor] | None:
    """None if there is one that we have not seen, such as NumPy's."""
    seen = [tensor, *[t for ref in turn.tensors if turn_of(t := ref()) is turn]]
    bases = [t._base for t in seen if t._base is not None]
    tensors = [*{id(t): t for t in seen + bases}.values()]
    # A node holds the very tensors that were its inputs, so they move with the rest. One that saves
    # its own output has a tensor of its own, and may keep the old memory.
    users = 1 + len(tensors) + sum(map(_is_saved_by_its_node, tensors))
    storage = tensor.untyped_storage()
    return tensors if torch._C._storage_Use_Count(storage._cdata) == users else None


def turn_back(tensor: Any) -> bool:
    """Gives a turned tensor and its views PyTorch's strides, if it can. They stay the same objects,
    with their hooks and their places in the graph."""
    turn = turn_of(tensor)
    if not turn or turn.is_pinned or may_be_in_a_checkpoint():
        return False
    tensors = _all_that_share(tensor, turn) or []
    strides = [turn.strides(t) for t in tensors]
    if not tensors or None in strides:
        return False
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        whole = turn.whole(tensor.data)
        new = new_tensor(turn.dtype, whole.shape).copy_(whole)
        for t, its_strides in zip(tensors, strides, strict=True):
            t.data = new.as_strided(t.shape, its_strides, turn.place(t.storage_offset()))
    return True


def _references(ref: Any) -> int:
    """Python's to a tensor, and a fixed number more. All its holders in C++ share one."""
    tensor = ref()
    return 0 if tensor is None else sys.getrefcount(tensor) - (tensor._use_count() > 1)


_probe = torch.empty(0, device="cpu")
_ONE_REFERENCE = _references(weakref.ref(_probe))


def turn_back_kept(turns: Iterable[Turn]) -> None:
    """Those that a program can still reach, as a call's results and what its hooks have kept. The
    rest are only a backward pass's."""
    for turn in turns:
        for ref in turn.tensors:
            if _references(ref) >= _ONE_REFERENCE:
                turn_back(ref())
                break
