"""Faster training in PyTorch, on a CPU. Importing it defines `torch.ops.opdock`."""

from functools import partial
from itertools import pairwise
from typing import TypeVar

from torch import nn

from . import _layers
from ._binding import bind, unbind
from ._memory import empty_cache
from ._patches import is_unpatched

__all__ = ["accelerate", "empty_cache", "restore"]

_Model = TypeVar("_Model", bound=nn.Module)


def _computes_as(module: nn.Module, *classes: type[nn.Module]) -> bool:
    """Whether it is one of these, and nothing has changed what that does."""
    return (
        "forward" not in vars(module)
        and any(isinstance(module, c) and type(module).forward is c.forward for c in classes)
        and is_unpatched(module)
    )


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
            bind(module, partial(_layers.convolve, not channels_last))
        elif _computes_as(module, nn.ConvTranspose2d, nn.ConvTranspose3d):
            if _layers.conv_can_pay(module):
                bind(module, partial(_layers.convolve_transposed, not channels_last))
        elif _computes_as(module, nn.BatchNorm2d, nn.BatchNorm3d):
            bind(module, _layers.normalize)
    for module in model.modules():
        if isinstance(module, nn.Sequential) and _computes_as(module, nn.Sequential):
            if any(_layers.can_fuse(*pair) for pair in pairwise(module)):
                bind(module, _layers.run_sequence)
    return model


def restore(model: _Model) -> _Model:
    """Undoes `accelerate`: for instance to pickle a model that loads without opdock."""
    for module in model.modules():
        unbind(module)
    return model
