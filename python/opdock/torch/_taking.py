"""What the takers share. A taker stands in for one of PyTorch's functions, and has its parameters
after a first of its own. It raises Left, before it has changed anything, for a call that is to
stay with PyTorch. That includes every wrong call, so that the error is PyTorch's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._layout import is_channels_last
from ._runtime import has_kernel

Taker = Callable[..., Any]
TAKERS: dict[Any, Taker] = {}
# The functions whose takers compute nothing of their own, and only hide our layouts. A turned map
# needs those even where the rest is left to PyTorch.
HIDERS: set[Any] = set()

FLOATS = torch.float32, torch.bfloat16

# Below this, the calls through Python cost more than an element-wise kernel saves.
LEAST_ELEMENTS = 1 << 16
LEAST_CHANNELS = 8  # Of a norm or a pool.


class Left(Exception):
    """Its one argument is the reason, for `explain`."""


@dataclass
class Run:
    """One call of a model or of a compiled graph."""

    # What `accelerate` has left on each module: `precision` and `channels_last`.
    settings: dict[str, Any]


def takes(owner: Any, *names: str, hides: bool = False) -> Callable[[Taker], Taker]:
    def register(taker: Taker) -> Taker:
        for name in names:
            function = getattr(owner, name)
            if getattr(function, "__name__", None) == name:  # Or a program has replaced it.
                TAKERS[function] = taker
                HIDERS.update([function] * hides)
        return taker

    return register


hides = partial(takes, hides=True)


def _keys_of_plain_tensors() -> Iterator[int]:
    for is_inference in False, True:
        with torch.inference_mode(is_inference):
            yield torch._C._dispatch_keys(torch.empty(0, device="cpu")).raw_repr()


_PLAIN_KEYS = {*_keys_of_plain_tensors()}
PLAIN_TYPES = Tensor, torch.nn.Parameter


def is_plain(tensor: object) -> bool:
    """On the CPU, strided, of no subclass, and with its true values in its memory."""
    return type(tensor) in PLAIN_TYPES and torch._C._dispatch_keys(tensor).raw_repr() in _PLAIN_KEYS


def need_floats(first: object, *others: object) -> None:
    """All but the first may be None."""
    tensor: Any
    for tensor in first, *[other for other in others if other is not None]:
        if not is_plain(tensor):
            raise Left("a tensor is of a subclass, or not a dense one on the CPU")
        if tensor.dtype not in FLOATS:
            raise Left(f"a tensor is {tensor.dtype}")


def need_size(size: int, least: int = LEAST_ELEMENTS) -> None:
    if size < least:
        raise Left("it is too small to repay the call")


def need_map(run: Run, input: Tensor) -> None:
    need_size(input.numel())
    if not is_channels_last(input) or input.dim() == 3 and not run.settings["channels_last"]:
        raise Left("its channels are not last")
    if input.shape[1] < LEAST_CHANNELS:
        raise Left("it has too few channels")


def need_kernel(name: str, backend: str = "tensor_simd") -> None:
    if not has_kernel(name, backend):
        raise Left(f"{backend} is not enabled")


def need_valid(is_valid: object) -> None:
    if not is_valid:
        raise Left("its arguments are unusual or wrong")


def ints(value: Any, count: int) -> tuple[int, ...]:
    """One for each axis, where one may stand for all."""
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    need_valid(len(values) in (1, count) and all(type(v) is int for v in values))
    return values * (count // len(values))


def product_type(run: Run, first: Tensor, *others: Tensor | None) -> tuple[torch.dtype, str | None]:
    """The result's type and the precision, for a function that autocast runs in its own type."""
    need_floats(first, *others)
    if torch.is_autocast_enabled("cpu"):
        if torch.get_autocast_dtype("cpu") != torch.bfloat16:
            raise Left("autocast's type is not bfloat16")
        return torch.bfloat16, "bf16"
    need_valid(all(other is None or other.dtype == first.dtype for other in others))
    return first.dtype, "bf16" if first.dtype == torch.bfloat16 else run.settings["precision"]


def in_forward_mode() -> bool:
    """Whether a tensor may have a tangent, which a kernel would drop."""
    return bool(torch.autograd.forward_ad._current_level >= 0)


def why_all_is_left(minds_dispatch_modes: bool = True) -> str | None:
    if minds_dispatch_modes and torch._C._len_torch_dispatch_stack() or torch._C._is_tracing():
        return "a tracer or a dispatch mode is watching"
    if torch._C._are_functorch_transforms_active() or in_forward_mode():
        return "torch.func or forward-mode AD is active"
    return None


# ---- Backward passes ----


def untraced(backward: Taker) -> Taker:
    """Dynamo would trace a backward pass that a compiled function starts, and fail in it."""
    disabled: Taker = torch.compiler.disable(backward)
    return disabled


def _will_run(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It says so of a leaf whose gradient autograd.grad is to return.
        return True


def wanted_grads(ctx: Any, *tensors: Tensor | bool | None) -> list[bool]:
    """For the first inputs of a Function, each None if it was that: whether this backward pass has
    a use for its gradient."""
    nodes = iter(ctx.next_functions)
    edges = [None if tensor is None else next(nodes)[0] for tensor in tensors]
    return [node is not None and _will_run(node) for node in edges]


def kernels_suit(output_grad: Tensor) -> bool:
    """Otherwise the gradients are to have gradients or tangents, or are a batch."""
    return not torch.is_grad_enabled() and not in_forward_mode() and is_plain(output_grad)


def pytorchs_grads(
    function: Callable[..., Tensor],
    inputs: Sequence[Tensor | None],
    output_grad: Tensor,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """Where the kernels do not suit: computes the function again in f32, and differentiates it."""
    if not any(wanted):
        return [None] * len(wanted)
    creates_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # One input may follow from another, or be given twice. Views keep their gradients apart.
        views = [None if tensor is None else tensor.view(tensor.shape) for tensor in inputs]
        output = function(*[None if view is None else view.float() for view in views])
        chosen = [view for view, is_wanted in zip(views, wanted, strict=True) if is_wanted]
        gradient = output_grad.float()
        grads = iter(torch.autograd.grad(output, chosen, gradient, create_graph=creates_graph))
    return [next(grads) if is_wanted else None for is_wanted in wanted]


def record(function: Any, *arguments: Any) -> Any:
    """Applies an autograd.Function, or with no gradients to record just its `compute`."""
    return (function.apply if torch.is_grad_enabled() else function.compute)(*arguments)
