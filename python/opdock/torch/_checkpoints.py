"""torch.utils.checkpoint calls its function again in the backward pass, with no mode. Nothing
reaches that call, so this wraps the two places where a checkpoint is given its function."""

from collections.abc import Callable, Generator, Iterator
from functools import wraps
from typing import Any

from torch.utils import checkpoint

from ._scope import Scope, current_scope, region


def _engaged_scope() -> Scope | None:
    """None also within another library's checkpoint, whose second call will have none."""
    scope = current_scope()
    return scope if scope and scope.region == region() else None


def _wrap_reentrant(own: Callable[..., Any]) -> Any:
    @wraps(own)
    def apply(function: Any, /, *arguments: Any) -> Any:
        scope = _engaged_scope()
        return own(scope.bind(function) if scope else function, *arguments)

    return staticmethod(apply)


def _wrap_generator(own: Callable[..., Generator[None, None, None]]) -> Any:
    """The first call is made between its two steps."""

    @wraps(own)
    def steps(function: Any, /, *arguments: Any, **keywords: Any) -> Iterator[None]:
        scope = _engaged_scope()
        own_steps = own(scope.bind(function) if scope else function, *arguments, **keywords)
        if scope:
            next(own_steps)
            outer, scope.region = scope.region, region()
            try:
                try:
                    yield
                finally:  # After an exception this may run late, when the module has been left.
                    if scope.region == region():
                        scope.region = outer
            except BaseException as error:  # The function's, which its contexts are to see.
                own_steps.throw(error)
        yield from own_steps

    return steps


checkpoint.CheckpointFunction.apply = _wrap_reentrant(checkpoint.CheckpointFunction.apply)
# Later versions of PyTorch keep the shorter name, but `checkpoint` no longer calls it.
_name = "_checkpoint_without_reentrant_generator"
_name += "_impl" * hasattr(checkpoint, f"{_name}_impl")
setattr(checkpoint, _name, _wrap_generator(getattr(checkpoint, _name)))
