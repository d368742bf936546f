"""Gives one module a `forward` of ours, which none of its clones inherits.

A module keeps its class, so the `forward` is in its `__dict__`, and is bound to it. Libraries clone
a module by copying that dictionary, and the clone would then run the original. So the dictionary
leaves our entries out of every copy and listing, and such a clone is a plain PyTorch module.
`copy` and `pickle` ask `__reduce_ex__` first, which binds a new `forward` to the new module.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cache, partial, wraps
from typing import Any

from torch import nn

from .._errors import Unsupported
from ._layers import dispatch, function_of


def _is_ours(name: str, value: object) -> bool:
    ours = (dispatch, _reduce, _old_dispatch)
    return name in ("forward", "__reduce_ex__") and getattr(value, "func", None) in ours


class _Attributes(dict[str, Any]):
    """Python looks attributes up without calling these methods, so it finds our entries."""

    def copy(self) -> dict[str, Any]:
        return {name: value for name, value in super().items() if not _is_ours(name, value)}

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        """A parametrized module makes its replica, and then gives it this copy of its own."""
        attributes, module = deepcopy(self.copy(), memo), self["__reduce_ex__"].args[0]
        if id(module) in memo and function_of(module):
            return _bound(attributes, memo[id(module)], function_of(module))
        return attributes


def _bound(attributes: dict[str, Any], module: nn.Module, function: Any) -> _Attributes:
    forward = partial(dispatch, function, module, type(module))
    return _Attributes(attributes, forward=forward, __reduce_ex__=partial(_reduce, module))


def _reduce(module: nn.Module, protocol: int) -> Any:
    its_class: Any = type(module)
    reduced = its_class.__reduce_ex__(module, protocol)
    function = function_of(module)
    return (recreate, (function, *reduced[:2]), *reduced[2:]) if function else reduced


def recreate(function: Any, create: Callable[..., nn.Module], arguments: tuple[Any, ...]) -> Any:
    """Pickles refer to it by name. The module gets its state afterwards."""
    module = create(*arguments)
    bind(module, function)
    return module


def bind(module: nn.Module, function: Any) -> None:
    """`function` is one of those in _layers."""
    object.__setattr__(module, "__dict__", _bound(vars(module), module, function))


def unbind(module: nn.Module) -> None:
    if isinstance(vars(module), _Attributes) or _is_ours("forward", vars(module).get("forward")):
        plain = {name: value for name, value in vars(module).items() if not _is_ours(name, value)}
        object.__setattr__(module, "__dict__", plain)


# Pickles from opdock 0.1 have the `forward` itself among a module's attributes, where any clone
# would get it. Loading one runs no code of ours, so nn.Module.__setstate__ has to bind it anew.


def _has_old_forward(module: nn.Module) -> bool:
    return getattr(vars(module).get("forward"), "func", None) is _old_dispatch


def _old_dispatch(function: Any, module: Any, known: type, *arguments: Any, **keywords: Any) -> Any:
    if _has_old_forward(module):  # Its class has a __setstate__ that skips nn.Module's.
        raise Unsupported(
            f"this {type(module).__name__} is from a pickle of opdock 0.1, and its clones would "
            "run its weights: call opdock.torch.accelerate or restore on the model after loading"
        )
    return dispatch(function, module, known, *arguments, **keywords)


@cache
def expect_old_pickles() -> Any:
    """Extends nn.Module.__setstate__, and returns what such pickles call `_layers.enter`."""
    set_state: Any = nn.Module.__setstate__

    @wraps(set_state)
    def set_state_and_bind(module: nn.Module, state: Any) -> None:
        set_state(module, state)
        if _has_old_forward(module):
            arguments = vars(module).pop("forward").args
            if arguments[2:] == (type(module),):
                bind(module, arguments[0])

    nn.Module.__setstate__ = set_state_and_bind
    return _old_dispatch
