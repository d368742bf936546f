"""Activations, alone or as the end of a norm."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ._layout import is_dense, new_like
from ._runtime import Attrs, Call
from ._taking import (
    TAKERS,
    Left,
    Run,
    kernels_suit,
    need_floats,
    need_kernel,
    need_size,
    need_valid,
    takes,
    untraced,
)

_aten = torch.ops.aten


class Activation(NamedTuple):
    attrs: Attrs
    # From its output's gradient and its input, on PyTorch's operators.
    gradient: Callable[[Tensor, Tensor], Any]
    # Its output has the slope that its input has, so that is what a node keeps, as in PyTorch.
    keeps_output: bool = False

    def compute(self, input: Tensor, output: Tensor) -> Tensor:
        Call("activation", self.attrs).run([input], [output])
        return output

    def compute_grad(self, input: Tensor, output_grad: Tensor) -> Tensor:
        input_grad = new_like(input)
        Call("activation_grad", self.attrs).run([input, output_grad], [input_grad])
        return input_grad


def _swish_grad(output_grad: Tensor, input: Tensor) -> Tensor:
    """PyTorch's silu_backward has no gradient of its own."""
    share = input.sigmoid()
    return output_grad * share * (1 + input * (1 - share))


BY_NAME = {
    name: Activation((("activation", name),), gradient, name == "relu")
    for name, gradient in {
        "none": lambda output_grad, _: output_grad,
        "relu": partial(_aten.threshold_backward, threshold=0),
        "relu6": partial(_aten.hardtanh_backward, min_val=0, max_val=6),
        "swish": _swish_grad,
        "hard_swish": _aten.hardswish_backward,
        "gelu": _aten.gelu_backward,
        "gelu_tanh": partial(_aten.gelu_backward, approximate="tanh"),
    }.items()
}
NONE = BY_NAME["none"]


class OpdockActivation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, activation: Activation, inplace: bool) -> Tensor:
        output = activation.compute(input, input if inplace else new_like(input))
        if inplace:
            ctx.mark_dirty(input)
        ctx.save_for_backward(output if activation.keeps_output else input)
        ctx.activation, ctx.saves_output = activation, activation.keeps_output
        return output

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        (saved,) = ctx.saved_tensors
        if kernels_suit(output_grad):
            return ctx.activation.compute_grad(saved, output_grad), None, None
        return ctx.activation.gradient(output_grad, saved), None, None


def activate(input: Tensor, activation: Activation, inplace: bool) -> Any:
    need_floats(input)
    need_size(input.numel())
    if not is_dense(input) or input.dim() > 8:
        raise Left("its input has gaps")
    need_kernel("activation_grad")
    if not (torch.is_grad_enabled() and input.requires_grad):
        if inplace:
            need_valid(torch.is_inference_mode_enabled() or not input.is_inference())
            torch.autograd.graph.increment_version(input)
        return activation.compute(input, input if inplace else new_like(input))
    node = input.grad_fn
    if hasattr(node, "take_in"):  # It is a norm's.
        if (output := node.take_in(node, input, activation, inplace)) is not None:
            return output
    if inplace and (node is None or input._base is not None or not activation.keeps_output):
        raise Left("it is in place, and follows no norm")
    return OpdockActivation.apply(input, activation, inplace)


# ---- Each of these turns a function's arguments into those of `activate`. ----

Reading = tuple[Tensor, Activation, bool]


def _named(name: str, always_in_place: bool, input: Tensor, inplace: bool = False) -> Reading:
    return input, BY_NAME[name], inplace or always_in_place


def _hardtanh(
    input: Tensor, min_val: float = -1, max_val: float = 1, inplace: bool = False
) -> Reading:
    if (min_val, max_val) != (0, 6):
        raise Left("it is not ReLU6")
    return input, BY_NAME["relu6"], inplace


def _gelu(input: Tensor, *, approximate: str = "none", **others: Any) -> Reading:
    need_valid(approximate in ("none", "tanh") and not others)
    return input, BY_NAME["gelu" if approximate == "none" else "gelu_tanh"], False


def _leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Reading:
    need_valid(isinstance(negative_slope, float | int) and math.isfinite(negative_slope))
    gradient = partial(
        _aten.leaky_relu_backward, negative_slope=negative_slope, self_is_result=False
    )
    attrs = ("activation", "leaky_relu"), ("alpha", negative_slope)
    return input, Activation(attrs, gradient), inplace


def _take(read: Callable[..., Reading], _: Run, *arguments: Any, **keywords: Any) -> Any:
    return activate(*read(*arguments, **keywords))


def _register(read: Callable[..., Reading], owner: Any, name: str) -> None:
    taker = takes(owner, name)(partial(_take, read))
    if TAKERS.get(getattr(owner, name)) is taker:
        READERS[getattr(owner, name)] = read


READERS: dict[Any, Callable[..., Reading]] = {}

for _owner in torch._C._VariableFunctions, torch._C.TensorBase:
    _register(partial(_named, "relu", False), _owner, "relu")
    _register(partial(_named, "relu", True), _owner, "relu_")
_register(partial(_named, "relu", False), functional, "relu")
_register(partial(_named, "relu6", False), functional, "relu6")
_register(partial(_named, "swish", False), functional, "silu")
_register(partial(_named, "hard_swish", False), functional, "hardswish")
_register(_hardtanh, functional, "hardtanh")
_register(_leaky_relu, functional, "leaky_relu")
_register(_gelu, torch._C._nn, "gelu")
