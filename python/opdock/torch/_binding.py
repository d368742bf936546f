"""Gives one module a `forward` of ours, which none of its clones inherits.

A module keeps its class, so the `forward` is in its `__dict__`, and is bound to it. Libraries clone
a module by copying that dictionary, and the clone would then run the original. So the dictionary
leaves our entries out of every copy and listing, and such a clone is a plain PyTorch module.
`copy` and `pickle` ask `__reduce_ex__` first, which binds a new `forward` to the new module.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from torch import nn

from ._layers import enter, function_of


def _is_ours(name: str, value: object) -> bool:
    return name in ("forward", "__reduce_ex__") and getattr(value, "func", None) in (enter, _reduce)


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
    forward = partial(enter, function, module, type(module))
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
