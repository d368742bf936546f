"""Runs the library's operators on PyTorch's tensors and threads."""

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch

from .. import _PREFIX, _abi
from .._arrays import make_desc
from .._calls import decode
from .._context import Context, slot_name
from .._errors import InvalidArgument, Unsupported
from .._op import Op
from ._layout import Ints, dense_strides, lies_as

Tensors = Sequence[torch.Tensor | None]
Attrs = tuple[tuple[str, object], ...]
# Gives the shape and the strides that the library is to see, from a slot's name and a tensor's.
Form = Callable[[str, Ints, Ints], tuple[Ints, Ints]]

_CODES = {
    torch.float32: _abi.F32,
    torch.float64: _abi.F64,
    torch.float16: _abi.F16,
    torch.bfloat16: _abi.BF16,
}

# While it is set, each operator that runs is added to it.
witness: ContextVar[list[Op] | None] = ContextVar("witness", default=None)


def as_it_is(_: str, shape: Ints, strides: Ints) -> tuple[Ints, Ints]:
    return shape, strides


def as_one_row(_: str, shape: Ints, strides: Ints) -> tuple[Ints, Ints]:
    """A signal or its filter is an image of height 1."""
    if len(shape) != 3:
        return shape, strides
    return (*shape[:2], 1, shape[2]), (*strides[:2], shape[2] * strides[2], strides[2])


def need_contiguous(slot: str, shape: Ints, strides: Ints) -> None:
    """For a form that does not pass the strides on."""
    if not lies_as(shape, strides, dense_strides(tuple(shape), False)):
        raise InvalidArgument(f"{slot} must be contiguous, and has the strides {[*strides]}")


def as_matrix(slot: str, shape: Ints, strides: Ints) -> tuple[Ints, Ints]:
    """The axes before a contiguous input's or output's last become one."""
    if not slot.startswith(("input", "output")):
        return shape, strides
    need_contiguous(slot, shape, strides)
    return (math.prod(shape[:-1]), shape[-1]), (shape[-1], 1)


class Call(NamedTuple):
    """One of the library's operators, but for its tensors."""

    name: str
    attrs: Attrs = ()
    precision: str | None = None  # With None, the ini file's.
    form: Form = as_it_is

    def gradient(self, *more: tuple[str, object]) -> "Call":
        return Call(f"{self.name}_grad", self.attrs + more, self.precision, self.form)

    def run(self, inputs: Tensors, outputs: Tensors) -> None:
        op = _op(torch.get_num_threads(), self, _keys(inputs), _keys(outputs))
        op.run(
            [None if tensor is None else tensor.data_ptr() for tensor in inputs],
            [None if tensor is None else tensor.data_ptr() for tensor in outputs],
        )
        if (seen := witness.get()) is not None:
            seen.append(op)

    def is_slow(self, inputs: Sequence[Ints], outputs: Sequence[Ints]) -> bool:
        """On f32 tensors of those shapes, with their channels last."""
        keys = [
            [(torch.float32, shape, dense_strides(tuple(shape), True)) for shape in shapes]
            for shapes in (inputs, outputs)
        ]
        try:
            return _describe(_quiet_context(), self, *keys).is_slow()
        except Unsupported:
            return True


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


@cache
def _context(threads: int, precision: str | None) -> Context:
    """Its work runs on PyTorch's OpenMP team, so neither library spins against the other."""
    if threads == 1 or not torch.backends.openmp.is_available():
        return Context(threads=threads, precision=precision)
    team = ctypes.CDLL(os.path.join(_PREFIX, "lib", "team.so"))
    # A library's handle finds symbols in its dependencies too: here, whichever OpenMP PyTorch has.
    pytorch = ctypes.CDLL(torch._C.__file__)
    team.team_use(pytorch.GOMP_parallel, pytorch.omp_get_thread_num, pytorch.omp_get_num_threads)
    return Context(threads=threads, precision=precision, pool=(_address(team.team_run), None))


@cache
def _quiet_context() -> Context:
    return Context(threads=1, warns=False)


@cache
def has_kernel(name: str, backend: str) -> bool:
    """Whether that bundled backend is enabled, and so has its kernel for the operator."""
    kernels = _abi.items(_quiet_context().ops[f"opdock:{name}"].kernels)
    return any(decode(kernel.backend) == backend for kernel in kernels)


def _keys(tensors: Tensors) -> Any:
    return tuple([None if t is None else (t.dtype, t.shape, t.stride()) for t in tensors])


def _desc(what: str, dtype: torch.dtype, shape: Ints, strides: Ints) -> Any:
    code = _abi.BOOL if dtype == torch.bool and what.endswith("mask") else _CODES.get(dtype)
    if code is None or len(shape) > _abi.MAX_RANK:
        raise InvalidArgument(f"{what} must be floats of rank 8 at most, not {dtype} {[*shape]}")
    if len(shape) > 2 and lies_as(shape, strides, dense_strides(tuple(shape), True)):
        return make_desc(code, _abi.NHWC, shape)
    is_contiguous = lies_as(shape, strides, dense_strides(tuple(shape), False))
    return make_desc(code, _abi.ROW_MAJOR if is_contiguous else _abi.STRIDED, shape, strides)


def _describe(context: Context, call: Call, inputs: Any, outputs: Any) -> Op:
    standard = f"opdock:{call.name}"  # A plugin may have taken the bare name.
    op, info = Op(context, standard, dict(call.attrs)), context.ops[standard]
    for slots, keys in (info.inputs, inputs), (info.outputs, outputs):
        for number, key in enumerate(keys):
            if key:
                slot = slot_name(slots, number)
                geometry = call.form(slot.decode(), *key[1:])
                op.describe(slot, _desc(f"{call.name}: {slot.decode()}", key[0], *geometry))
    return op


@lru_cache(maxsize=4096)
def _op(threads: int, call: Call, inputs: Any, outputs: Any) -> Op:
    return _describe(_context(threads, call.precision), call, inputs, outputs)
