"""A torch.library custom operator, with a short cut for plain tensors."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from .._errors import Unsupported

with torch.inference_mode(False):
    _PLAIN = torch._C._dispatch_keys(torch.empty(0, device="cpu"))


def in_forward_mode() -> bool:
    """Whether a tensor may have a tangent, which a custom operator would drop."""
    return bool(torch.autograd.forward_ad._current_level >= 0)


def has_values(tensor: Tensor) -> bool:
    """False for a compiler's stand-in."""
    return not torch.compiler.is_compiling() and not torch._subclasses.fake_tensor.is_fake(tensor)


def _needs_dispatcher(arguments: tuple[object, ...]) -> bool:
    """For a compiler, a mode or a subclass to see the call, or a lazy negation to be applied."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return True
    for argument in arguments:
        if isinstance(argument, Tensor) and torch._C._dispatch_keys(argument) != _PLAIN:
            return True
    return False


class CustomOp:
    """Calls `opdock::NAME`, where NAME is that of `compute`.

    Each trip through the dispatcher and its Python wrappers takes some 100 microseconds once a
    kernel has emptied the caches, on one thread. So a call that needs none goes straight to
    `compute`, with the same gradient.
    """

    def __init__(self, compute: Callable[..., Any], fake: Callable[..., Any]) -> None:
        @wraps(compute)
        def checked(*arguments: object) -> Any:
            if in_forward_mode():
                raise Unsupported(f"{self._name} has no rule for forward-mode AD")
            return compute(*arguments)

        self._name, self._compute = f"opdock::{compute.__name__.lstrip('_')}", compute
        self.op = torch.library.custom_op(self._name, checked, mutates_args=(), device_types="cpu")
        self.op.register_fake(fake)
        self._record: Callable[..., Any] = self.op

    def set_gradient(self, save: Callable[..., None], backward: Callable[..., Any]) -> None:
        def forward(ctx: Any, *arguments: object) -> Any:
            output = self._compute(*arguments)
            save(ctx, arguments, output)
            return output

        self.op.register_autograd(backward, setup_context=save)
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(self._name, (torch.autograd.Function,), methods)
        self._record = function.apply

    def __call__(self, *arguments: object) -> Any:
        if _needs_dispatcher(arguments):
            return self.op(*arguments)
        return (self._record if torch.is_grad_enabled() else self._compute)(*arguments)
