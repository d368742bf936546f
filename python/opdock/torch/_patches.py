"""Whether a module still computes what PyTorch defines. Programs patch its methods, on the module
or on its class, and the functions that those call, at any time."""

from types import BuiltinFunctionType
from typing import Any

from torch import nn
from torch.nn import functional

# Each class that defines a `forward`, and what that calls in torch.nn.functional.
_CALLS = {
    nn.Conv2d: "conv2d",
    nn.Conv3d: "conv3d",
    nn.ConvTranspose2d: "conv_transpose2d",
    nn.ConvTranspose3d: "conv_transpose3d",
    nn.modules.batchnorm._BatchNorm: "batch_norm",
    nn.ReLU: "relu",
    nn.Hardtanh: "hardtanh",
    nn.SiLU: "silu",
    nn.Hardswish: "hardswish",
    nn.Sequential: None,
}


def _original(owner: Any, name: str) -> Any:
    """None if it was patched before this import. A wrapper copies the names but not the globals,
    and another function of PyTorch's has another name."""
    function = getattr(owner, name, None)
    home = getattr(function, "__globals__", {}).get("__name__", "")
    is_pytorchs = isinstance(function, BuiltinFunctionType) or home.startswith("torch.nn.")
    title = f".{owner.__name__}.{name}" if name == "forward" else f".{name}"
    is_named = f".{getattr(function, '__qualname__', '')}".endswith(title)
    return function if is_pytorchs and is_named else None


_ORIGINALS = {
    _original(known, "forward"): (
        known,
        _original(known, "_conv_forward"),
        name,
        name and _original(functional, name),
    )
    for known, name in _CALLS.items()
}


def is_unpatched(module: nn.Module) -> bool:
    """It does not look for a `forward` in the module's own attributes."""
    originals = _ORIGINALS.get(type(module).forward)
    if originals is None or "_conv_forward" in module.__dict__:
        return False
    known, conv_forward, name, function = originals
    return (
        isinstance(module, known)
        and getattr(type(module), "_conv_forward", None) is conv_forward
        and (name is None or getattr(functional, name) is function)
    )
