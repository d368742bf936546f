"""ONNX Runtime's OrtValue, which here is always a NumPy array in the CPU's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import Array, as_array, onnx_type_name
from ._calls import bounded
from ._errors import InvalidArgument, Unsupported

# By their numbers in ONNX's TensorProto.DataType. Strings are 8.
_BY_ONNX_TYPE = {n: np.dtype(letter) for n, letter in enumerate("fBbHhil ?edIL", 1) if n != 8}
_TO_ONNX_TYPE = {dtype: number for number, dtype in _BY_ONNX_TYPE.items()}


def check_device(device_type: str) -> None:
    if str(device_type).lower() != "cpu":
        raise Unsupported(f"the device is {device_type!r}, and must be 'cpu'")


def _dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a type of NumPy's, or a number in ONNX's TensorProto.DataType."""
    is_number = isinstance(element_type, int | None)  # NumPy would take None for float64.
    dtype = _BY_ONNX_TYPE.get(element_type) if is_number else np.dtype(element_type)
    if dtype is None or dtype not in _TO_ONNX_TYPE:
        known = ", ".join(map(str, _TO_ONNX_TYPE))
        raise Unsupported(f"the element type is {element_type!r}, but must be one of {known}")
    return dtype


def _sizes(shape: Sequence[int]) -> list[int]:
    return [bounded(size, "a size in the shape", 0, 2**48) for size in shape]


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    """A row-major view of the caller's memory, which the caller keeps alive."""
    dtype, sizes = _dtype_of(element_type), _sizes(shape)
    if not (count := math.prod(sizes)):
        return np.empty(sizes, dtype)  # PyTorch gives an empty tensor the address 0.
    start = bounded(address, "buffer_ptr", 1, 2**63)
    length = bounded(count * dtype.itemsize, "the number of bytes", 1, 2**56)
    return np.ndarray(sizes, dtype, _view_memory(start, length, _WRITABLE))


# A ctypes array would make a new class for each length, and a decoder's change at every step.
_WRITABLE = 0x200
_view_memory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class OrtValue:
    """A row-major tensor. It shares the memory of the array that it is made from, if that is so."""

    def __init__(self, array: object) -> None:
        self._array = np.asarray(as_array(array, "an OrtValue's array"), order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        check_device(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits for elements of that type."""
        dtype = _dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidArgument(f"an array of {data.dtype} cannot hold elements of {dtype}")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.zeros(_sizes(shape), _dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: object) -> "OrtValue":
        return cls(data)

    def numpy(self) -> Array:
        """A view of its memory."""
        return self._array.view()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        new, old = np.asarray(data), self._array
        if (new.dtype, new.size) != (old.dtype, old.size):
            raise InvalidArgument(
                f"{new.size} elements of {new.dtype} cannot replace {old.size} of {old.dtype}"
            )
        old[...] = new.reshape(old.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return [*self._array.shape]

    def data_type(self) -> str:
        return onnx_type_name(self._array.dtype)

    def element_type(self) -> int:
        """Its number in ONNX's TensorProto.DataType."""
        return _TO_ONNX_TYPE[self._array.dtype]

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()
