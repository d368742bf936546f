"""Notes what a function has made of turned tensors: views of them, or results that lie in another
order than they would in PyTorch."""

import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ._layout import Ints, has_inner_channels, is_channels_last, is_dense, lies_as
from ._taking import is_plain
from ._turned import Turn, may_be_in_a_checkpoint, note, pytorchs_strides, turn_of


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else (value,)


@lru_cache(maxsize=4096)
def _is_in_order(shape: Ints, strides: Ints) -> bool:
    """As a contiguous tensor is, and any slice or broadcast of one."""
    steps = [stride for size, stride in zip(shape, strides, strict=True) if size > 1 and stride]
    return steps == sorted(steps, reverse=True)


@dataclass(frozen=True)
class _Outline:
    """A tensor as PyTorch would have it."""

    shape: Ints
    strides: Ints
    dtype: torch.dtype

    def on_meta(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="meta")


def _outlined(value: Any) -> Any:
    if isinstance(value, Tensor):
        return _Outline(value.shape, pytorchs_strides(value) or value.stride(), value.dtype)
    if type(value) in (tuple, list):
        return type(value)(map(_outlined, value))
    is_device = isinstance(value, torch.device) or isinstance(value, str) and value == "cpu"
    return "meta" if is_device else value


@dataclass(frozen=True)
class _Call:
    function: Any
    text: str  # It stands for the rest, whose lists and slices have no hash.
    given: Any = field(compare=False)


@lru_cache(maxsize=4096)
def _strides_of_results(call: _Call) -> list[Ints | None]:
    # It is asked only once, so no dispatch mode may count it. The real call has given any warnings.
    with torch._C._DisableTorchDispatch(), warnings.catch_warnings(action="ignore"):
        arguments, keywords = tree_map_only(_Outline, _Outline.on_meta, call.given)
        try:
            results = _listed(call.function(*arguments, **keywords))
        except Exception:  # Its result's shape depends on the data, and its order on no strides.
            return []
    return [r.stride() if isinstance(r, Tensor) and is_dense(r) else None for r in results]


def _ask_pytorch(function: Any, arguments: Any, keywords: dict[str, Any]) -> list[Ints | None]:
    """Calls the function on tensors that have PyTorch's strides and no data."""
    home = getattr(function, "__module__", None) or "torch"
    if home.partition(".")[0] not in ("torch", "_operator"):
        return []  # A stranger's may do more than compute.
    given = _outlined(tuple(arguments)), {k: _outlined(v) for k, v in keywords.items()}
    return _strides_of_results(_Call(function, repr(given), given))


def _is_new(tensor: Any, inputs: list[Tensor]) -> bool:
    if not is_plain(tensor) or tensor.dim() < 2 or tensor._base is not None:
        return False
    is_whole = tensor.untyped_storage().nbytes() == tensor.nbytes > 0
    return is_whole and not any(torch._C._is_alias_of(tensor, input) for input in inputs)


def _note_results(function: Any, results: Any, arguments: Any, keywords: Any, inputs: Any) -> None:
    is_usual = "memory_format" not in keywords and all(
        _is_in_order(t.shape, pytorchs_strides(t) or t.stride()) for t in inputs
    )
    for i, tensor in enumerate(results):
        if turn_of(tensor) or not _is_new(tensor, inputs):
            continue
        if is_usual and tensor.is_contiguous():
            continue
        if is_usual and has_inner_channels(tensor) and is_channels_last(tensor):
            note(tensor)
            continue
        answers = _ask_pytorch(function, arguments, keywords)
        strides = answers[i] if len(answers) == len(results) else None
        if strides and is_dense(tensor) and not lies_as(tensor.shape, tensor.stride(), strides):
            note(tensor, strides)


def see(tensors: Sequence[Any], seen: set[Turn]) -> None:
    """Notes the views of turned tensors among them, and adds their turns to `seen`."""
    for tensor in tensors:
        if turn := turn_of(tensor):
            seen.add(turn)
            others = [ref for ref in turn.tensors if (t := ref()) is not None and t is not tensor]
            turn.tensors = [*others, weakref.ref(tensor)]


def follow(
    function: Any, result: Any, arguments: Any, keywords: Any, seen: set[Turn], notes: bool = True
) -> None:
    """Without `notes` it notes only views."""
    results = _listed(result)
    if not Turn.has_been_any or not (results and isinstance(results[0], Tensor)):
        return
    given = (*arguments, *keywords.values()) if keywords else arguments
    inputs = [t for argument in given for t in _listed(argument) if isinstance(t, Tensor)]
    if turns := [turn for t in inputs if (turn := turn_of(t))]:
        if may_be_in_a_checkpoint():
            for turn in turns:
                turn.is_pinned |= turn is not turn_of(results[0])  # A view reads nothing.
        if notes and all(map(is_plain, inputs)):
            _note_results(function, results, arguments, keywords, inputs)
    see(results, seen)
