"""Faster training in PyTorch, on a CPU.

Importing it defines `torch.ops.opdock`, and the backend `opdock` of torch.compile.
"""

from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

from . import _checkpoints, _compile  # noqa: F401
from ._explain import explain
from ._layers import drop_old_forward
from ._memory import empty_cache
from ._scope import MARK, new_settings
from ._ultralytics import trainer_callbacks

__all__ = ["accelerate", "empty_cache", "explain", "restore"]

_Model = TypeVar("_Model", bound=nn.Module)


def accelerate(model: _Model, channels_last: bool = True, precision: str | None = None) -> _Model:
    """Puts the model's layers on opdock's kernels, in place, and returns it.

    Its parameters, buffers, classes and `state_dict` stay as they are. Feature maps are
    channels-last within it. With the slower `channels_last=False`, each lies as PyTorch's would.
    `precision="bf16"` lets products round their operands, while the tensors stay in f32.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, not a {type(model).__name__}")
    # Scripted and compiled code does not call Python's `view`.
    is_opaque = any(
        isinstance(module, torch.jit.ScriptModule | torch._dynamo.OptimizedModule)
        for module in model.modules()
    )
    settings = new_settings(precision, channels_last and not is_opaque)
    for module in restore(model).modules():
        if not isinstance(module, torch.jit.ScriptModule):
            vars(module)[MARK] = settings
    trainer_callbacks(model).append(partial(_accelerate_trainer, settings))
    return model


def restore(model: _Model) -> _Model:
    """Undoes `accelerate`."""
    for module in model.modules():
        drop_old_forward(module)
        vars(module).pop(MARK, None)
    if callbacks := trainer_callbacks(model):
        callbacks[:] = [c for c in callbacks if getattr(c, "func", None) is not _accelerate_trainer]
    return model


def _accelerate_trainer(settings: dict[str, Any], trainer: Any) -> None:
    for model in trainer.model, getattr(trainer.ema, "ema", None):
        if model is not None:
            accelerate(model, settings["channels_last"], settings["precision"])
