"""An opd_op: one operator with its attributes and descriptors."""

from collections.abc import Mapping, Sequence
from ctypes import c_void_p, sizeof
from typing import Any

import numpy as np

from . import _abi
from ._calls import Handle, call, encode
from ._context import Context


def _as_text(value: object, name: str) -> bytes:
    """As the command line has it, so the library checks every value."""
    if isinstance(value, str):
        return encode(value, name)
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biuf" or numbers.ndim > 1:
        kind = f"this {type(value).__name__}"
        raise TypeError(f"{name} is no slot, and an attribute takes text or numbers, not {kind}")
    return ",".join(map(repr, numbers.ravel().tolist())).lower().encode()


class Op:
    def __init__(self, context: Context, name: str, attrs: Mapping[str, object]) -> None:
        self._handle = Handle(_abi.op_create, _abi.op_destroy, context.handle, encode(name, "op"))
        for attr, value in attrs.items():
            if value is not None:
                text = _as_text(value, f"{name}: {attr}")
                call(_abi.op_set, self._handle, encode(attr, "an attribute's name"), text)

    def describe(self, slot: bytes, desc: Any) -> None:
        call(_abi.op_set_tensor, self._handle, slot, desc)

    def fix(self, slot: bytes, weights: Handle) -> None:
        call(_abi.op_set_weights, self._handle, slot, weights)

    def infer(self, slot: bytes) -> tuple[int, list[int]]:
        """An output's type and shape."""
        desc = _abi.Desc(sizeof(_abi.Desc))
        call(_abi.op_infer, self._handle, slot, desc)
        return desc.dtype, desc.dims[: desc.rank]

    def is_slow(self) -> bool:
        """Whether a kernel that calls itself slow would run it, for want of another."""
        plan = Handle(_abi.plan_create, _abi.plan_destroy, self._handle)
        verdicts = _abi.items(_abi.plan_describe(plan).contents.verdicts)
        return any(v.outcome == _abi.CHOSEN and v.reason.startswith(b"reluctant") for v in verdicts)

    def run(self, inputs: Sequence[int | None], outputs: Sequence[int | None]) -> None:
        """Takes an address for each slot."""
        arrays = [(c_void_p * len(addresses))(*addresses) for addresses in (inputs, outputs)]
        call(_abi.op_run, self._handle, *arrays)
