"""The orders in which tensors lie, and new tensors in each."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from ._memory import allocate

Ints = Sequence[int]


def _strides_in_order(shape: Ints, innermost_first: Ints) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for axis in innermost_first:
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)


@lru_cache(maxsize=4096)
def dense_strides(shape: tuple[int, ...], channels_last: bool) -> tuple[int, ...]:
    backward = range(len(shape) - 1, -1, -1)
    return _strides_in_order(shape, [1, *backward[:-2], 0] if channels_last else backward)


@lru_cache(maxsize=4096)
def strides_like(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:
    """Those that torch.empty_like would give."""
    with torch._C._DisableTorchDispatch():  # A mode would see only the first call.
        return tuple(torch.empty_like(torch.empty_strided(shape, strides, device="meta")).stride())


def lies_as(shape: Ints, strides: Ints, wanted: Ints) -> bool:
    return strides == wanted or all(
        a == b or size == 1 for size, a, b in zip(shape, strides, wanted, strict=True)
    )


def is_channels_last(tensor: Tensor) -> bool:
    """Dense, and of any rank from 3. With one channel or one pixel it is contiguous too."""
    shape = tensor.shape
    return len(shape) > 2 and lies_as(shape, tensor.stride(), dense_strides(shape, True))


def are_inner_channels(shape: Ints, strides: Ints) -> bool:
    """As a channels-last map has, or a slice of one, and a contiguous tensor has not."""
    return bool(len(shape) > 2 and strides[1] == 1 < shape[1] and strides[-1] > 1)


def has_inner_channels(tensor: Tensor) -> bool:
    return are_inner_channels(tensor.shape, tensor.stride())


def is_dense(tensor: Tensor) -> bool:
    return bool(strides_like(tensor.shape, tensor.stride()) == tensor.stride())


def new_tensor(dtype: torch.dtype, shape: Ints, channels_last: bool = False) -> Tensor:
    return allocate(dtype, shape, dense_strides(tuple(shape), channels_last))


def new_like(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    shape = tensor.shape
    return allocate(dtype or tensor.dtype, shape, strides_like(shape, tensor.stride()))
