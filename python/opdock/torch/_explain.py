"""`explain`: what a call of a model leaves to PyTorch, and why."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .._calls import printable
from ._runtime import witness
from ._scope import MARK, Scope, new_settings
from ._taking import HIDERS, LEAST_ELEMENTS, TAKERS, Left, is_plain


@dataclass(frozen=True)
class Row:
    module: str
    function: str
    input: str
    taken: bool
    remark: str  # The kernel, or why the call stays with PyTorch.


class Table(list[Row]):
    """A row for each call, in order."""

    def __repr__(self) -> str:
        cells = [("module", "function", "input", "runs on")] + [
            (r.module, r.function, r.input, r.remark if r.taken else f"PyTorch: {r.remark}")
            for r in self
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        taken = sum(row.taken for row in self)
        return "\n".join([*lines, f"opdock takes {taken} of these {len(self)} calls."])


def _is_work(first: Any, result: Any, version: int | None) -> bool:
    """Whether a large tensor was written, and not just viewed."""
    if not (is_plain(first) and is_plain(result)) or result.numel() < LEAST_ELEMENTS:
        return False
    return not torch._C._is_alias_of(first, result) or _version_of(first) != version


def _version_of(tensor: Any) -> int | None:
    return tensor._version if is_plain(tensor) and not tensor.is_inference() else None


class _Recorder(Scope):
    def __init__(self, model: nn.Module) -> None:
        is_marked = any(MARK in vars(module) for module in model.modules())
        self.assumed = None if is_marked else new_settings()
        super().__init__(new_settings())
        self.names = {id(m): printable(name.encode()) for name, m in model.named_modules()}
        self.table, self.module = Table(), ""

    def settings_of(self, module: nn.Module) -> Any:
        return self.assumed or super().settings_of(module)

    def call_module(self, module: nn.Module, call: Callable[[], Any]) -> Any:
        outer, self.module = self.module, self.names.get(id(module), self.module)
        try:
            return super().call_module(module, call)
        finally:
            self.module = outer

    def _note(self, function: Any, first: Any, taken: bool, remark: str) -> None:
        shape = "x".join(map(str, first.shape)) if isinstance(first, Tensor) else ""
        shape += " bf16" * (getattr(first, "dtype", None) == torch.bfloat16)
        name = getattr(function, "__name__", str(function))
        self.table.append(Row(self.module, name, shape, taken, remark))

    def call(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        first = next(iter((*arguments, *keywords.values())), None)
        first = first[0] if isinstance(first, list | tuple) and first else first
        version, reason, result = _version_of(first), None, NotImplemented
        if taker := TAKERS.get(function):
            ops: list[Any] = []
            token = witness.set(ops)
            try:
                result = self.offer(taker, arguments, keywords, function in HIDERS)
            except Left as left:
                reason = str(left)
            finally:
                witness.reset(token)
            if ops:
                self._note(function, first, True, ops[0].kernel())
                return result
        if result is NotImplemented:
            result = function(*arguments, **keywords)
        if reason or _is_work(first, result, version):
            self._note(function, first, False, reason or "opdock has no kernel for it")
        return result


def explain(model: nn.Module, /, *inputs: Any, **keywords: Any) -> Table:
    """Calls the model once, and lists its layers and its other large steps.

    A model that is not accelerated is shown as it would be. Its buffers and the random numbers are
    put back afterwards.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"explain takes a torch.nn.Module, not a {type(model).__name__}")
    buffers = [(b, b.clone()) for b in model.buffers() if not nn.parameter.is_lazy(b)]
    recorder = _Recorder(model)
    try:
        with torch.random.fork_rng(devices=[]), recorder:
            model(*inputs, **keywords)
    finally:
        for buffer, values in buffers:
            buffer.data.copy_(values)
    return recorder.table
