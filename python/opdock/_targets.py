"""The caller's own arrays, as a run's outputs."""

from typing import NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, as_array
from ._errors import InvalidArgument


def as_target(value: object, what: str, dtype: np.dtype[np.generic] | None) -> Array:
    """The library checks the shape, and a type that the model does not declare."""
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{what} must be a NumPy array, not {type(value).__name__}")
    if not value.flags.writeable:
        raise InvalidArgument(f"{what} is read-only")
    if dtype is not None and value.dtype != dtype:
        raise InvalidArgument(f"{what} is {value.dtype}, but must be {dtype}")
    if not value.flags.aligned or not value.dtype.isnative:
        raise InvalidArgument(f"{what} is unaligned or byte-swapped")
    if value.size and any(n > 1 and not s for n, s in zip(value.shape, value.strides, strict=True)):
        raise InvalidArgument(f"{what} is broadcast, so its elements share memory")
    as_array(value, what)  # For its checks of the type and the rank.
    return value


class _Span(NamedTuple):
    low: int
    high: int
    start: int
    what: str
    array: Array
    is_output: bool


def _may_append(old: _Span, new: _Span) -> bool:
    """Whether an output lies as if it appended to that input. The library knows if it does."""
    a, b = old.array, new.array
    if old.is_output or old.start != new.start or (a.ndim, a.dtype) != (b.ndim, b.dtype):
        return False
    return all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))


def refuse_overlaps(inputs: dict[str, Array], targets: dict[str, Array]) -> None:
    """The keys are for messages. Only arrays whose ranges of addresses meet are compared."""
    spans = [
        _Span(*_native.bounds(array), what, array, arrays is targets)
        for arrays in (inputs, targets)
        for what, array in arrays.items()
        if array.size
    ]
    earlier: list[_Span] = []
    for span in sorted(spans, key=lambda span: span.low):
        earlier = [other for other in earlier if other.high > span.low]
        for other in earlier:
            old, new = (other, span) if span.is_output else (span, other)
            if new.is_output and not _may_append(old, new):
                if np.shares_memory(old.array, new.array):
                    raise InvalidArgument(f"{new.what} overlaps {old.what}")
        earlier.append(span)
