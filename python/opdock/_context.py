"""A configuration, with its backends loaded and its operators listed."""

import os
from ctypes import sizeof
from functools import cached_property
from typing import Any

from . import _abi
from ._calls import Handle, bounded, decode, encode, warn
from ._errors import InvalidArgument

Path = str | os.PathLike[str]

_PRECISIONS = {None: 0, "f32": _abi.F32, "bf16": _abi.BF16}


def optional(text: object, what: str) -> bytes | None:
    return None if text is None else encode(text, what)


class Context:
    """The arguments are the members of opd_options. `pool` is its `run_workers` and `user`."""

    def __init__(
        self,
        *,
        threads: int = 0,
        precision: str | None = None,
        config_path: Path | None = None,
        config_text: str | None = None,
        load: str | None = None,
        warns: bool = True,
        ignores_omp_num_threads: bool = False,
        pool: tuple[int | None, int | None] = (None, None),
    ) -> None:
        if precision not in _PRECISIONS:
            raise InvalidArgument(f"precision is {precision!r}, but must be 'f32' or 'bf16'")
        path = None if config_path is None else os.fsdecode(config_path)
        options = _abi.Options(
            size=sizeof(_abi.Options),
            config_path=optional(path, "config_path"),
            config_text=optional(config_text, "config_text"),
            load=optional(load, "load"),
            threads=bounded(threads, "the number of threads", 0, 1024),
            warn=warn if warns else _abi.Warn(),
            run_workers=pool[0],
            user=pool[1],
            precision=_PRECISIONS[precision],
            ignores_omp_num_threads=ignores_omp_num_threads,
        )
        self.handle = Handle(_abi.context_create, _abi.context_destroy, options)

    @cached_property
    def ops(self) -> dict[str, Any]:
        """Each operator's opd_op_info, under its name and under "BACKEND:NAME". They are valid only
        while the context is referred to."""
        ops = {}
        for op in _abi.items(_abi.context_describe(self.handle).contents.ops):
            name = decode(op.name)
            ops[name] = ops[f"{decode(op.backend)}:{name.rpartition(':')[2]}"] = op
        return ops


def slot_name(slots: Any, index: int) -> bytes:
    """The last of a list of slots may stand for NAME0, NAME1 and so on."""
    for number, slot in enumerate(_abi.items(slots)):
        if slot.flags & _abi.SLOT_REPEATED:
            return b"%s%d" % (slot.name, index - number)
        if number == index:
            return bytes(slot.name)
    raise IndexError(index)
