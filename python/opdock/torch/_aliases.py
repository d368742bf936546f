"""Functions that show how a tensor lies, or whose result shares its memory only in some layouts.
On a turned map they do what they would on PyTorch's, so that writes reach the same tensors."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._taking import HIDERS, TAKERS, Run, hides, is_plain
from ._turned import pytorchs_strides, turn_back, turn_of
from ._views import expose, linked

_FUNCTIONS, _METHODS = torch._C._VariableFunctions, torch._C.TensorBase


def _shares(function: Any, tensor: Tensor, strides: Any) -> bool | None:
    """Whether the result would be a view, with these strides. None if the function would raise."""
    dummy = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device="meta")
    try:
        return bool(torch._C._is_alias_of(function(dummy), dummy))
    except RuntimeError:
        return None


def _reshape(own: Any, run: Run, tensor: Any = None, *arguments: Any, **keywords: Any) -> Any:
    def function(input: Tensor) -> Any:
        return own(input, *arguments, **keywords)

    if (strides := pytorchs_strides(tensor)) is None:
        return NotImplemented
    theirs, ours = _shares(function, tensor, strides), _shares(function, tensor, tensor.stride())
    if theirs and not ours:
        return function(tensor) if turn_back(tensor) else linked(function, tensor)
    if ours and theirs is False:
        layout = keywords.get("memory_format", torch.contiguous_format)
        return function(tensor).clone(memory_format=layout)
    return NotImplemented


def _to(run: Run, *arguments: Any, **keywords: Any) -> Any:
    if "memory_format" not in keywords:
        return NotImplemented
    return _reshape(_METHODS.to, run, *arguments, **keywords)


def _look_at_memory(run: Run, tensor: Any = None, *_: Any, **keywords: Any) -> Any:
    if "memory_format" not in keywords and not turn_back(tensor) and (turn := turn_of(tensor)):
        turn.has_shown_strides = True
    return NotImplemented


def _as_strided(run: Run, input: Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Any:
    """Unless the program has asked for ours, the strides are meant for PyTorch's layout."""
    turn = turn_of(input)
    if not turn or turn.has_shown_strides or turn_back(input):
        return NotImplemented
    whole = turn.whole(input if input._base is None else input._base)
    offset = turn.place(input.storage_offset()) if storage_offset is None else storage_offset
    return linked(lambda copy: copy.as_strided(size, stride, offset), whole)


def _reach_behind(run: Run, tensor: Any = None, *_: Any, **__: Any) -> Any:
    """What a program does with the result, autograd does not count."""
    if is_plain(tensor):
        expose(tensor)
        if hasattr(tensor.grad_fn, "is_watched"):  # It is a norm's.
            tensor.grad_fn.is_watched = True
    return NotImplemented


def _get_address(run: Run, tensor: Any, *_: Any, **__: Any) -> Any:
    _look_at_memory(run, tensor)
    return _reach_behind(run, tensor)


for _owner, _names in (
    (_METHODS, "contiguous flatten ravel reshape reshape_as view view_as"),
    (_FUNCTIONS, "flatten ravel reshape view_as_complex"),
):
    for _name in _names.split():
        hides(_owner, _name)(partial(_reshape, getattr(_owner, _name)))
    hides(_owner, "as_strided")(_as_strided)
hides(_METHODS, "is_contiguous", "storage_offset", "stride")(_look_at_memory)
hides(_METHODS, "data_ptr", "numpy", "untyped_storage")(_get_address)
hides(Tensor, "__array__", "__dlpack__")(_get_address)
hides(_METHODS, "to")(_to)
hides(_METHODS, "detach")(_reach_behind)
hides(torch._C._autograd, "_get_data_attr")(_reach_behind)  # `.data`, in a compiled graph.
for _accessor in _METHODS.data.__get__, _METHODS.data.__set__, _METHODS.grad_fn.__get__:
    TAKERS[_accessor] = _reach_behind
    HIDERS.add(_accessor)
