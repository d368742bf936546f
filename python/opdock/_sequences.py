"""A run of a model that takes or gives sequences, which are lists of arrays."""

from collections.abc import Sequence
from ctypes import POINTER, addressof, byref, c_void_p, cast, memmove, pointer, sizeof
from typing import Any

import numpy as np

from . import _abi
from ._arrays import DTYPES, Array, desc_of
from ._calls import Handle, call


def _described(values: Sequence[Array | list[Array]], kept: list[object]) -> tuple[Any, Any]:
    """Their descriptors and their memory. `kept` gets what those point to."""
    descs, data = (POINTER(_abi.Desc) * len(values))(), (c_void_p * len(values))()
    for i, value in enumerate(values):
        if isinstance(value, list):
            sequence = _abi.Sequence(sizeof(_abi.Sequence), len(value), *_described(value, kept))
            kept.append(sequence)
            data[i] = addressof(sequence)
        else:
            descs[i], data[i] = pointer(desc_of(value)), value.ctypes.data
    return descs, data


def _copy(desc: Any, memory: int) -> Array:
    array: Array = np.empty(desc.dims[: desc.rank], DTYPES[desc.dtype])
    memmove(array.ctypes.data, memory, array.nbytes)
    return array


def _output(port: Any, memory: int) -> Array | list[Array]:
    if not port.is_sequence:
        return _copy(port.desc.contents, memory)
    sequence = cast(memory, POINTER(_abi.Sequence)).contents
    return [_copy(sequence.descs[i].contents, sequence.data[i]) for i in range(sequence.count)]


def run(session: Handle, inputs: Sequence[Array | list[Array]], numbers: list[int]) -> list[Any]:
    kept: list[object] = []
    results = POINTER(_abi.Results)()
    call(_abi.session_run, session, *_described(inputs, kept), byref(results))
    try:
        given = results.contents
        return [_output(given.outputs[i].contents, given.data[i]) for i in numbers]
    finally:
        _abi.results_destroy(results)
