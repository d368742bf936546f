"""While an accelerated module runs, a TorchFunctionMode offers PyTorch's functions to the takers.

`accelerate` only marks modules, with plain data. So every kind of copy runs its own weights, and a
pickle or a script of the model has nothing of ours. PyTorch's hooks cannot enter the mode: a
module's own would be scripted and pickled, and global ones upset torch.compile and are not undone
by Ctrl-C. So nn.Module._call_impl is wrapped, once.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, wraps
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodWrapperType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils._device import DeviceContext
from torch.utils._pytree import tree_leaves

from .._errors import InvalidArgument
from . import (  # noqa: F401
    _activations,
    _aliases,
    _attention,
    _conv,
    _draws,
    _linear,
    _norms,
    _pools,
)
from ._following import follow, see
from ._taking import HIDERS, TAKERS, Left, Run, why_all_is_left
from ._traced import call_traced
from ._turned import Turn, turn_back_kept
from ._views import LinkedView, call_unlinked, unlinked

MARK = "_opdock"

_NATIVE = {BuiltinFunctionType, MethodDescriptorType, MethodWrapperType}


def new_settings(precision: str | None = None, channels_last: bool = True) -> dict[str, Any]:
    if precision not in (None, "f32", "bf16"):
        raise InvalidArgument(f"precision is {precision!r}, but must be 'f32' or 'bf16'")
    return {"precision": precision, "channels_last": channels_last}


def _is_pytorchs(names: dict[str, Any]) -> bool:
    return bool(names.get("__name__", "").startswith("torch."))


def _unpatched(function: Any) -> Any:
    """PyTorch names a function to a mode by looking its name up. If a program has wrapped it, that
    finds the wrapper, which is running already. This finds what the wrapper has called."""
    if type(function) is FunctionType and _is_pytorchs(function.__globals__):
        return function
    caller: Any = sys._getframe(2)
    if caller.f_code is handle_torch_function.__code__:
        code, names = caller.f_back.f_code, caller.f_back.f_globals
        is_original = _is_pytorchs(names) and not code.co_freevars
        return FunctionType(code, names) if is_original else function
    name = next((name for name, value in vars(Tensor).items() if value is function), "")
    return getattr(torch._C.TensorBase, name, function)


def region() -> tuple[bool, Any]:
    """It differs within an autograd.Function, and under hooks on saved tensors. Another library's
    checkpoint uses one of those, and later calls its function again with no mode. The two calls
    must do alike, so there we take only what a marked module calls."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return torch._C._is_fwd_grad_enabled(), hooks and hooks[0]


def _why_module_is_left(module: nn.Module, settings: Any) -> str | None:
    if settings is None:
        return "its module is not accelerated"
    shared = nn.modules.module
    if (module._backward_hooks and not module._is_full_backward_hook) or (
        shared._global_backward_hooks and not shared._global_is_full_backward_hook
    ):
        return "a hook from register_backward_hook looks at PyTorch's own node"
    return None


def _modes() -> list[Any]:
    return [torch._C._get_function_stack_at(i) for i in range(torch._C._len_torch_function_stack())]


class Scope(TorchFunctionMode, Run):
    """The outermost marked module enters it, and each one within brings its own settings."""

    def __init__(self, settings: dict[str, Any]) -> None:
        Run.__init__(self, settings)
        self.region = region()
        self.why_left: str | None = None
        self.turns: set[Turn] = set()
        # A mode that was entered earlier would not see what we take.
        self.is_hiding = not all(isinstance(mode, DeviceContext) for mode in _modes())

    __eq__, __hash__ = object.__eq__, object.__hash__

    def offer(self, taker: Any, arguments: Any, keywords: Any, only_hides: bool = False) -> Any:
        reason = why_all_is_left(False) if only_hides else self.why_left or why_all_is_left()
        if reason or self.is_hiding and not only_hides:
            raise Left(reason or "another TorchFunctionMode is watching")
        if self.region != region():
            raise Left("it is in an autograd.Function or a checkpoint, and in no module there")
        try:
            return taker(self, *arguments, **keywords)
        except TypeError as error:  # PyTorch has other names for parameters, and older orders.
            raise Left("its arguments are unusual or wrong") from error

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if type(func) not in _NATIVE:
            func = _unpatched(func)
        return self.run(func, args, kwargs or {}, LinkedView in types)

    def run(self, function: Any, arguments: Any, keywords: Any, has_links: bool) -> Any:
        if has_links:
            return call_unlinked(partial(self.run, function, has_links=False), arguments, keywords)
        result = self.call(function, arguments, keywords)
        self.follow(function, result, arguments, keywords)
        return result

    def follow(self, function: Any, result: Any, arguments: Any, keywords: Any) -> None:
        follow(function, result, arguments, keywords, self.turns, self.region == region())

    def finish(self, result: Any) -> Any:
        """Outside the call, what a program has of it lies as PyTorch's would."""
        result = unlinked(result)
        see(tree_leaves(result), self.turns)  # An autograd.Function makes its views unseen.
        turn_back_kept(self.turns)
        return result

    def bind(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, which whenever it is called runs as it would now."""
        state = self.settings, self.why_left, self.is_hiding

        def bound(*arguments: Any, **keywords: Any) -> Any:
            running = current_scope()
            with nullcontext(running) if running else Scope(state[0]) as scope:
                outer = scope.settings, scope.why_left, scope.is_hiding, scope.region
                scope.settings, scope.why_left, scope.is_hiding, scope.region = *state, region()
                try:
                    return function(*arguments, **keywords)
                finally:
                    scope.settings, scope.why_left, scope.is_hiding, scope.region = outer

        return bound

    def call(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if taker := TAKERS.get(function):
            try:
                result = self.offer(taker, arguments, keywords, function in HIDERS)
                if result is not NotImplemented:
                    return result
            except Left:
                pass
        return function(*arguments, **keywords)

    def settings_of(self, module: nn.Module) -> Any:
        return module.__dict__.get(MARK)

    def call_module(self, module: nn.Module, call: Callable[[], Any]) -> Any:
        outer = self.settings, self.region, self.why_left
        settings = self.settings_of(module)
        self.why_left = _why_module_is_left(module, settings)
        if settings is not None:  # Only such a module would enter a mode in a second call.
            self.settings, self.region = settings, region()
        try:
            if isinstance(module, nn.TransformerEncoder) and _has_fast_path(module):
                with torch._C.DisableTorchFunction():
                    return call()
            return call()
        finally:
            self.settings, self.region, self.why_left = outer


def current_scope() -> Scope | None:
    return next((mode for mode in _modes() if isinstance(mode, Scope)), None)


def _has_fast_path(encoder: nn.TransformerEncoder) -> bool:
    """That gives zeros for padding, and PyTorch does not take it under a mode."""
    is_recording = torch.is_grad_enabled() and any(p.requires_grad for p in encoder.parameters())
    return not encoder.training and not is_recording and encoder.use_nested_tensor


def _wrap_module_calls() -> None:
    own = nn.Module._call_impl

    @wraps(own)
    def call_impl(module: nn.Module, /, *arguments: Any, **keywords: Any) -> Any:
        settings = module.__dict__.get(MARK)
        if torch.compiler.is_dynamo_compiling():
            if settings is not None and isinstance(module, nn.modules.conv._ConvNd):
                return call_traced(own, module, arguments, keywords)
        elif settings is not None or torch._C._len_torch_function_stack():
            return _call_in_scope(module, settings, lambda: own(module, *arguments, **keywords))
        return own(module, *arguments, **keywords)

    # All modules share these two, so Dynamo is not to compile either as a frame of its own.
    function: Any
    for function in call_impl, _call_in_scope:
        torch._dynamo.eval_frame.skip_code(function.__code__)
    nn.Module._call_impl = call_impl


def _call_in_scope(module: nn.Module, settings: Any, call: Callable[[], Any]) -> Any:
    if torch._C._dynamo.eval_frame.get_eval_frame_callback():
        return call()  # Dynamo is about to trace its `forward`.
    if running := current_scope():
        return running.call_module(module, call)
    if settings is None or why_all_is_left():
        return call()
    with Scope(settings) as scope:
        result = scope.call_module(module, call)
    return scope.finish(result)


_wrap_module_calls()
