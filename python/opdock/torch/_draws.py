"""Random numbers fall on a tensor's elements in the order of its memory. Where we have made a map
channels-last, they are drawn in the order that PyTorch's would have."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._layout import has_inner_channels
from ._taking import Run, is_plain, takes


def _is_turned(settings: dict[str, Any], tensor: object) -> bool:
    """Checkpointing calls a part of the model again, and must then draw the same numbers. So this
    goes by the strides alone, and the first draw settles it for the model's whole life."""
    if not (is_plain(tensor) and has_inner_channels(tensor)):
        return False
    return bool(settings.setdefault("turns_maps", False))


def _dropout(
    run: Run, input: Tensor, p: Any = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    if not (training and 0 < p < 1 and _is_turned(run.settings, input)):
        return NotImplemented
    noise = torch.dropout(torch.ones(input.shape, dtype=input.dtype, device="cpu"), p, True)
    return input.mul_(noise) if inplace else input * noise


def _native_dropout(inplace: bool, run: Run, input: Tensor, p: Any, train: bool) -> Any:
    return _dropout(run, input, p, train, inplace)


def _alpha_dropout(
    run: Run, input: Tensor, p: Any = 0.5, training: bool = False, inplace: bool = False
) -> Any:
    if not (training and 0 < p < 1 and _is_turned(run.settings, input)):
        return NotImplemented
    output = torch.alpha_dropout(input.contiguous(), p, True)
    return input.copy_(output) if inplace else output


def _draw_like(function: Any, run: Run, *arguments: Any, **keywords: Any) -> Any:
    if not (arguments and _is_turned(run.settings, arguments[0])):
        return NotImplemented
    return function(*arguments, **{"memory_format": torch.contiguous_format, **keywords})


def _draw_in_place(method: Any, run: Run, tensor: Tensor, *arguments: Any, **keywords: Any) -> Any:
    if not _is_turned(run.settings, tensor):
        return NotImplemented
    drawn = torch.empty_like(tensor, memory_format=torch.contiguous_format)
    return tensor.copy_(method(drawn, *arguments, **keywords))


takes(functional, "dropout")(_dropout)
takes(functional, "alpha_dropout")(_alpha_dropout)
takes(torch._C._VariableFunctions, "dropout")(partial(_native_dropout, False))
takes(torch._C._VariableFunctions, "dropout_")(partial(_native_dropout, True))
for _name in "rand_like", "randn_like", "randint_like":
    _function = getattr(torch._C._VariableFunctions, _name)
    takes(torch._C._VariableFunctions, _name)(partial(_draw_like, _function))
for _name in "bernoulli_", "exponential_", "normal_", "uniform_":
    takes(torch._C.TensorBase, _name)(partial(_draw_in_place, getattr(torch._C.TensorBase, _name)))
