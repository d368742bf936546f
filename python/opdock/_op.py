"""An opd_op: one operator with its attributes and descriptors."""

from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_void_p, sizeof
from typing import Any

import numpy as np

from . import _abi
from ._arrays import as_array, desc_of
from ._calls import Handle, call, encode, printable
from ._context import Context


def _holds_tensor(info: Any, attr: bytes) -> bool:
    return any(a.type == _abi.ATTR_TENSOR and a.name == attr for a in _abi.items(info.attrs))


class Op:
    def __init__(self, context: Context, name: str, attrs: Mapping[str, object]) -> None:
        self._handle = Handle(_abi.op_create, _abi.op_destroy, context.handle, encode(name, "op"))
        for attr, value in attrs.items():
            if value is not None:
                what = f"{name}: {attr}"
                self._set(context.ops[name], encode(attr, "an attribute's name"), value, what)

    def _set(self, info: Any, attr: bytes, value: Any, what: str) -> None:
        """Numbers go as text, as from the command line, so the library checks every value."""
        array = np.asarray(value)
        if isinstance(value, str):
            call(_abi.op_set, self._handle, attr, encode(value, what))
        elif array.dtype.kind == "U" and array.ndim == 1:
            texts = (c_char_p * len(value))(*(encode(text, what) for text in value))
            call(_abi.op_set_texts, self._handle, attr, len(texts), texts)
        elif not isinstance(value, int | float) and _holds_tensor(info, attr):
            array = np.asarray(as_array(value, what, np.dtype("f4")), order="C")
            call(_abi.op_set_tensor_attr, self._handle, attr, desc_of(array), array.ctypes.data)
        elif array.dtype.kind in "biuf" and array.ndim <= 1:
            text = ",".join(map(repr, array.ravel().tolist())).lower()
            call(_abi.op_set, self._handle, attr, text.encode())
        else:
            kind = f"this {type(value).__name__}"
            raise TypeError(f"{what} is no slot, and no attribute of that name takes {kind}")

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

    def kernel(self) -> str:
        """The one that runs it, as BACKEND:KERNEL."""
        plan = Handle(_abi.plan_create, _abi.plan_destroy, self._handle)
        info = _abi.plan_describe(plan).contents
        return printable(b"%s:%s" % (info.backend, info.kernel))

    def run(self, inputs: Sequence[int | None], outputs: Sequence[int | None]) -> None:
        """Takes an address for each slot."""
        arrays = [(c_void_p * len(addresses))(*addresses) for addresses in (inputs, outputs)]
        call(_abi.op_run, self._handle, *arrays)
