"""NumPy arrays as the library's tensors."""

from collections.abc import Sequence
from ctypes import sizeof
from importlib import import_module
from importlib.util import find_spec
from itertools import count, takewhile
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _abi
from ._calls import decode
from ._errors import InvalidArgument, Unsupported

Array = npt.NDArray[Any]


def _name_of(dtype: np.dtype[Any]) -> str:
    """As the library spells it."""
    return "bool" if dtype.kind == "b" else f"{dtype.kind.replace('i', 's')}{8 * dtype.itemsize}"


# The element types that both the library and NumPy have, by their opd_dtype.
_NUMPYS = {_name_of(dtype): dtype for dtype in map(np.dtype, "efdbhilBHIL?")}
_NAMES = map(decode, takewhile(bool, map(_abi.dtype_name, count(1))))
DTYPES = {code: _NUMPYS[name] for code, name in enumerate(_NAMES, 1) if name in _NUMPYS}
CODES = {dtype: code for code, dtype in DTYPES.items()}


def has_dtype(code: int) -> bool:
    """Whether DTYPES has it. bf16 joins when it is first needed, if ml_dtypes is installed."""
    if code == _abi.BF16 and code not in DTYPES and find_spec("ml_dtypes"):
        bfloat16 = np.dtype(import_module("ml_dtypes").bfloat16)
        CODES[bfloat16], DTYPES[code] = code, bfloat16
    return code in DTYPES


def need_dtype(code: int, what: str) -> None:
    if not has_dtype(code):
        hint = "; install ml_dtypes" if code == _abi.BF16 else ""
        raise Unsupported(f"{what} is {decode(_abi.dtype_name(code))}, which NumPy lacks{hint}")


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def onnx_type_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


def make_desc(dtype: int, layout: int, shape: Sequence[int], strides: Sequence[int] = ()) -> Any:
    return _abi.Desc(sizeof(_abi.Desc), dtype, layout, len(shape), 0, (*shape,), (*strides,))


def _may_pass(given: np.dtype[Any], declared: np.dtype[Any] | None) -> bool:
    """The library words a mismatch itself, but a model that has no bf16 cannot be handed any."""
    if given.name == "bfloat16":
        return declared is None and has_dtype(_abi.BF16)
    return given in CODES


def as_array(value: object, what: str, dtype: np.dtype[Any] | None = None) -> Array:
    """An array that the library can read: the value's own memory, unless that is unaligned or in
    the other byte order. Lists and Python's numbers have no type of their own, and take `dtype`."""
    array = value if type(value) is np.ndarray else _convert(value, what, dtype)
    if not array.flags.aligned or not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if (dtype is None or array.dtype != dtype) and not _may_pass(array.dtype, dtype):
        expected = dtype or "one of " + ", ".join(map(str, CODES))
        raise InvalidArgument(f"{what} is {array.dtype}, but must be {expected}")
    if array.ndim > _abi.MAX_RANK:
        raise InvalidArgument(f"{what} has rank {array.ndim}, and the limit is {_abi.MAX_RANK}")
    return array


def as_target(value: object, what: str, dtype: np.dtype[Any] | None) -> Array:
    """An array that the library can write. That checks its shape, and that it overlaps no other."""
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{what} must be a NumPy array, not {type(value).__name__}")
    if not value.flags.writeable:
        raise InvalidArgument(f"{what} is read-only")
    if dtype is not None and value.dtype != dtype:
        raise InvalidArgument(f"{what} is {value.dtype}, but must be {dtype}")
    if not value.flags.aligned or not value.dtype.isnative:
        raise InvalidArgument(f"{what} is unaligned or byte-swapped")
    as_array(value, what)  # For its checks of the type and the rank.
    return value


def _convert(value: Any, what: str, dtype: np.dtype[Any] | None) -> Array:
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            # PyTorch negates some views lazily, and exports them without their sign.
            return np.from_dlpack(value.resolve_neg() if hasattr(value, "resolve_neg") else value)
        array = np.asarray(value)
        if array.dtype.kind in "OSUc" and not isinstance(value, np.ndarray):
            raise TypeError(f"it is a {type(value).__name__} that does not hold real numbers")
        if dtype is None or type(value) not in (list, tuple, int, float, bool):
            return array
        typed = array.astype(dtype)
        if not is_float(dtype) and not np.array_equal(typed, array):
            raise ValueError(f"{dtype} cannot hold its values")
        return typed
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgument(f"{what} must be an array in the CPU's memory: {error}") from error


def desc_of(array: Array) -> Any:
    """Describes an array that as_array has returned."""
    layout = _abi.ROW_MAJOR if array.flags.c_contiguous else _abi.STRIDED
    strides = [stride // array.itemsize for stride in array.strides]
    return make_desc(CODES[array.dtype], layout, array.shape, strides)
