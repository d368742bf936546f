"""Runs the library's operators on PyTorch's tensors and threads."""

import ctypes
import os
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import torch

from .. import _PREFIX, _abi
from .._arrays import make_desc
from .._context import Context, slot_name
from .._errors import InvalidArgument, Unsupported
from .._op import Op
from ._memory import channels_last

Tensors = Sequence[torch.Tensor | None]
Attrs = tuple[tuple[str, object], ...]

_CODES = {
    torch.float32: _abi.F32,
    torch.float64: _abi.F64,
    torch.float16: _abi.F16,
    torch.bfloat16: _abi.BF16,
}


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


@cache
def _context(threads: int) -> Context:
    """Its work runs on PyTorch's OpenMP team, so neither library spins against the other."""
    if threads == 1 or not torch.backends.openmp.is_available():
        return Context(threads=threads)
    team = ctypes.CDLL(os.path.join(_PREFIX, "lib", "team.so"))
    # A library's handle finds symbols in its dependencies too: here, whichever OpenMP PyTorch has.
    pytorch = ctypes.CDLL(torch._C.__file__)
    team.team_use(pytorch.GOMP_parallel, pytorch.omp_get_thread_num, pytorch.omp_get_num_threads)
    return Context(threads=threads, pool=(_address(team.team_run), None))


def _key(tensor: torch.Tensor | None) -> Any:
    return None if tensor is None else (tensor.dtype, tensor.shape, tensor.stride())


def _desc(what: str, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]) -> Any:
    if dtype not in _CODES or len(shape) > _abi.MAX_RANK:
        raise InvalidArgument(f"{what} must be floats of rank 8 at most, not {dtype} {[*shape]}")
    model = torch.empty_strided(shape, strides, device="meta")
    if model.is_contiguous(memory_format=channels_last(len(shape))) and len(shape) in (4, 5):
        return make_desc(_CODES[dtype], _abi.NHWC, shape)
    layout = _abi.ROW_MAJOR if model.is_contiguous() else _abi.STRIDED
    return make_desc(_CODES[dtype], layout, shape, strides)


@lru_cache(maxsize=4096)
def _op(context: Context, name: str, attrs: Attrs, inputs: Any, outputs: Any) -> Op:
    standard = f"opdock:{name}"  # A plugin may have taken the bare name.
    op, info = Op(context, standard, dict(attrs)), context.ops[standard]
    for slots, keys in (info.inputs, inputs), (info.outputs, outputs):
        for number, key in enumerate(keys):
            if key:
                slot = slot_name(slots, number)
                op.describe(slot, _desc(f"{name}: {slot.decode()}", *key))
    return op


def run(name: str, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> None:
    keys = tuple(map(_key, inputs)), tuple(map(_key, outputs))
    _op(_context(torch.get_num_threads()), name, attrs, *keys).run(
        [None if tensor is None else tensor.data_ptr() for tensor in inputs],
        [None if tensor is None else tensor.data_ptr() for tensor in outputs],
    )


@cache
def _quiet_context() -> Context:
    return Context(threads=1, warns=False)


def is_slow(name: str, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> bool:
    """As for `run`, but the tensors need no memory."""
    keys = tuple(map(_key, inputs)), tuple(map(_key, outputs))
    try:
        return _op(_quiet_context(), name, attrs, *keys).is_slow()
    except Unsupported:
        return True
