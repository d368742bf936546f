"""Every operator of the ini file's backends, as a function on NumPy arrays.

    y = ops.conv2d(x, w, bias, paddings=1, activation="relu")
    dx, dw = ops.conv2d_grad(x, w, dy, paddings=1, input_grad=True, filter_grad=True)

Inputs go by position or by name, and attributes by name. An output's name takes True, a type, or
an array to write into. An optional output is computed only if it is named.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from ._operators import Constant, Operators, Quantized

__all__ = ["Constant", "Operators", "Quantized", "constant"]


@cache
def _configured() -> Operators:
    return Operators()


def constant(value: object) -> Constant:
    """For weights that many calls use. It takes an array, or a Quantized one."""
    return _configured().constant(value)


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_"):  # Tools probe modules for these, and that should start no backend.
        raise AttributeError(name)
    operator: Callable[..., Any] = getattr(_configured(), name)
    return operator


def __dir__() -> list[str]:
    return sorted({*__all__, *dir(_configured())})
