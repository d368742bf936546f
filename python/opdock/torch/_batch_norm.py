"""The custom operators `opdock::batch_norm` and `opdock::batch_norm_grad`, with an activation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._errors import InvalidArgument
from ._custom import CustomOp
from ._memory import Allocator, new_image, pooled_image
from ._runtime import Attrs, run

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": functional.relu,
    "relu6": functional.relu6,
    "swish": functional.silu,
    "hard_swish": functional.hardswish,
}


def _attrs(epsilon: float, activation: str) -> Attrs:
    if activation not in _ACTIVATIONS:
        raise InvalidArgument(f"activation is {activation!r}, and must be in {[*_ACTIVATIONS]}")
    return ("epsilon", epsilon), ("activation", activation)


def _new_outputs(
    allocate: Allocator, input: Tensor, weight: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    return (
        allocate(input, input.shape),
        weight.new_empty(weight.shape),
        weight.new_empty(weight.shape),
    )


def _batch_norm(
    input: Tensor, weight: Tensor, bias: Tensor, epsilon: float, activation: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, and the batch's mean and biased variance, which carry no gradient."""
    outputs = _new_outputs(pooled_image, input, weight)
    run("batch_norm", _attrs(epsilon, activation), [input, weight, bias], outputs)
    return outputs


def _batch_norm_grad(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    output_grad: Tensor,
    epsilon: float,
    activation: str,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the input, weight and bias. It has no gradient of its own."""
    grads = _new_outputs(pooled_image, input, weight)
    inputs = [input, weight, bias, mean, variance, output_grad]
    run("batch_norm_grad", _attrs(epsilon, activation), inputs, grads)
    return grads


batch_norm = CustomOp(_batch_norm, partial(_new_outputs, new_image))
batch_norm_grad = CustomOp(_batch_norm_grad, partial(_new_outputs, new_image))


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*inputs[:3], *output[1:])
    ctx.epsilon, ctx.activation = inputs[3:]


def _differentiable_grads(ctx: Any, output_grad: Tensor) -> list[Tensor | None]:
    """For create_graph=True, on PyTorch's operators, whose gradients have gradients."""
    input, weight, bias = tensors = [t.view_as(t) for t in ctx.saved_tensors[:3]]
    normal = functional.batch_norm(input, None, None, weight, bias, True, 0, ctx.epsilon)
    needed = [tensor for tensor in tensors if tensor.requires_grad]
    output = _ACTIVATIONS[ctx.activation](normal)
    grads = iter(torch.autograd.grad(output, needed, output_grad, create_graph=True))
    return [next(grads) if tensor.requires_grad else None for tensor in tensors]


def _backward(ctx: Any, output_grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():
        return *_differentiable_grads(ctx, output_grad), None, None
    grads = batch_norm_grad(*ctx.saved_tensors, output_grad, ctx.epsilon, ctx.activation)
    return *grads, None, None


batch_norm.set_gradient(_save, _backward)
