"""Random numbers fall on a tensor's elements in the order of its memory. On a turned one, they are
drawn in the order that PyTorch's would have."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._layout import strides_like
from ._taking import Run, hides
from ._turned import pytorchs_strides

_IN_PLACE = "bernoulli_ cauchy_ exponential_ geometric_ log_normal_ normal_ random_ uniform_"


def _like_pytorchs(tensor: Any) -> Tensor | None:
    """An empty tensor in the order that PyTorch would give a turned one. None for any other."""
    if (strides := pytorchs_strides(tensor)) is None:
        return None
    shape = tensor.shape
    return torch.empty_strided(
        shape, strides_like(shape, strides), dtype=tensor.dtype, device="cpu"
    )


def _dropout(
    run: Run, input: Tensor, p: Any = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    if not (training and 0 < p < 1) or (blank := _like_pytorchs(input)) is None:
        return NotImplemented
    noise = torch.dropout(blank.fill_(1), p, True)
    return input.mul_(noise) if inplace else input * noise


def _native_dropout(inplace: bool, run: Run, input: Tensor, p: Any, train: bool) -> Any:
    return _dropout(run, input, p, train, inplace)


def _alpha_dropout(
    run: Run, input: Tensor, p: Any = 0.5, training: bool = False, inplace: bool = False
) -> Any:
    if not (training and 0 < p < 1) or (blank := _like_pytorchs(input)) is None:
        return NotImplemented
    output = torch.alpha_dropout(blank.copy_(input), p, True)
    return input.copy_(output) if inplace else output


def _draw_like(function: Any, run: Run, input: Any = None, *arguments: Any, **keywords: Any) -> Any:
    blank = _like_pytorchs(input)
    return NotImplemented if blank is None else function(blank, *arguments, **keywords)


def _draw_in_place(method: Any, run: Run, tensor: Tensor, *arguments: Any, **keywords: Any) -> Any:
    blank = _like_pytorchs(tensor)
    return NotImplemented if blank is None else tensor.copy_(method(blank, *arguments, **keywords))


hides(functional, "dropout")(_dropout)
hides(functional, "alpha_dropout")(_alpha_dropout)
hides(torch._C._VariableFunctions, "dropout")(partial(_native_dropout, False))
hides(torch._C._VariableFunctions, "dropout_")(partial(_native_dropout, True))
for _name in "rand_like", "randn_like", "randint_like":
    _function = getattr(torch._C._VariableFunctions, _name)
    hides(torch._C._VariableFunctions, _name)(partial(_draw_like, _function))
for _name in _IN_PLACE.split():
    hides(torch._C.TensorBase, _name)(partial(_draw_in_place, getattr(torch._C.TensorBase, _name)))
