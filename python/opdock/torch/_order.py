"""Functions whose results follow the order of a tensor's memory. Where we have made a map
channels-last, they get it in the order that PyTorch's would have."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

from ._layout import has_inner_channels
from ._taking import Run, is_plain, takes
from ._views import LinkedView


def _is_turned(settings: dict[str, Any], tensor: object) -> bool:
    """It goes by the model, and not by this call of it, since checkpointing calls a part again and
    must then draw the same numbers."""
    return bool(settings["turns_maps"] and is_plain(tensor) and has_inner_channels(tensor))


def _dropout(
    run: Run, input: Tensor, p: Any = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    if not (training and _is_turned(run.settings, input) and 0 < p < 1):
        return NotImplemented
    noise = torch.dropout(torch.ones(input.shape, dtype=input.dtype, device="cpu"), p, True)
    return input.mul_(noise) if inplace else input * noise


def _draw_like(function: Any, run: Run, *arguments: Any, **keywords: Any) -> Any:
    if not (arguments and _is_turned(run.settings, arguments[0])):
        return NotImplemented
    return function(*arguments, **{"memory_format": torch.contiguous_format, **keywords})


def _draw_in_place(method: Any, run: Run, tensor: Tensor, *arguments: Any, **keywords: Any) -> Any:
    if not _is_turned(run.settings, tensor):
        return NotImplemented
    drawn = torch.empty_like(tensor, memory_format=torch.contiguous_format)
    return tensor.copy_(method(drawn, *arguments, **keywords))


def _look_at_memory(run: Run, tensor: Any = None, *_: Any, **keywords: Any) -> Any:
    """Moves the map's elements, unless a view of it or a backward pass has its present ones."""
    if _is_turned(run.settings, tensor) and "memory_format" not in keywords:
        if tensor._base is None and tensor._use_count() == 1 and type(tensor) is Tensor:
            tensor.data = tensor.detach().contiguous()
    return NotImplemented


takes(functional, "dropout")(_dropout)
for _name in "rand_like", "randn_like", "randint_like":
    _function = getattr(torch._C._VariableFunctions, _name)
    takes(torch._C._VariableFunctions, _name)(partial(_draw_like, _function))
for _name in "bernoulli_", "exponential_", "normal_", "uniform_":
    takes(torch._C.TensorBase, _name)(partial(_draw_in_place, getattr(torch._C.TensorBase, _name)))
takes(torch._C.TensorBase, "as_strided", "data_ptr", "is_contiguous", "stride")(_look_at_memory)
takes(torch._C._VariableFunctions, "as_strided")(_look_at_memory)


def _needs_turning_back(tensor: object) -> bool:
    return isinstance(tensor, LinkedView) or is_plain(tensor) and has_inner_channels(tensor)


def turned_back(result: Any) -> Any:
    """What a model returns, with its maps contiguous."""
    if not any(map(_needs_turning_back, tree_leaves(result))):
        return result
    result = tree_map_only(LinkedView, LinkedView.settled, result)
    return tree_map_only(_needs_turning_back, Tensor.contiguous, result)
