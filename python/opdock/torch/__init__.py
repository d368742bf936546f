"""Faster training in PyTorch, on a CPU. Importing it defines `torch.ops.opdock`."""

from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from torch import nn

from . import _layers
from ._memory import empty_cache

__all__ = ["accelerate", "empty_cache", "restore"]

_Model = TypeVar("_Model", bound=nn.Module)


def _computes_as(module: nn.Module, *classes: type[nn.Module]) -> bool:
    """Whether it is one of these, and neither it nor its class has changed what that does."""
    methods = ("forward", "_conv_forward")
    return not any(method in vars(module) for method in methods) and any(
        isinstance(module, known)
        and all(getattr(type(module), m, None) is getattr(known, m, None) for m in methods)
        for known in classes
    )


def _set_forward(module: Any, function: Any) -> None:
    """Unlike a closure, this survives deepcopy and pickle, and the module keeps its class."""
    module.forward = partial(_layers.enter, function, module, type(module))


def accelerate(model: _Model, channels_last: bool = True) -> _Model:
    """Puts the model's convolutions and batch norms on opdock's kernels, in place, and returns it.

    Its parameters, buffers, classes and `state_dict` stay as they are. Feature maps become
    channels-last, so a model that calls `view` on one needs `reshape` there, or else the slower
    `channels_last=False`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, not a {type(model).__name__}")
    for module in restore(model).modules():
        if _computes_as(module, nn.Conv2d, nn.Conv3d) and _layers.conv_can_pay(module):
            _set_forward(module, partial(_layers.convolve, not channels_last))
        elif _computes_as(module, nn.ConvTranspose2d, nn.ConvTranspose3d):
            if _layers.conv_can_pay(module):
                _set_forward(module, partial(_layers.convolve_transposed, not channels_last))
        elif _computes_as(module, nn.BatchNorm2d, nn.BatchNorm3d):
            _set_forward(module, _layers.normalize)
    for module in model.modules():
        if isinstance(module, nn.Sequential) and _computes_as(module, nn.Sequential):
            if any(_layers.can_fuse(*pair) for pair in pairwise(module)):
                _set_forward(module, _layers.run_sequence)
    return model


def restore(model: _Model) -> _Model:
    """Undoes `accelerate`: for instance to pickle a model that loads without opdock."""
    for module in model.modules():
        if getattr(vars(module).get("forward"), "func", None) is _layers.enter:
            del module.forward
    return model
