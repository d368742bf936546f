"""The custom operators `opdock::batch_norm` and `opdock::batch_norm_grad`, with an activation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._errors import InvalidArgument
from ._custom import CustomOp, has_values, in_forward_mode
from ._memory import Allocator, new_image, pooled_image
from ._runtime import Attrs, run


def _swish_grad(output_grad: Tensor, input: Tensor) -> Tensor:
    """PyTorch's silu_backward has no gradient of its own."""
    share = input.sigmoid()
    return output_grad * share * (1 + input * (1 - share))


# Each one's gradient, from its output's gradient and its input.
_ACTIVATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "none": lambda output_grad, _: output_grad,
    "relu": partial(torch.ops.aten.threshold_backward, threshold=0),
    "relu6": partial(torch.ops.aten.hardtanh_backward, min_val=0, max_val=6),
    "swish": _swish_grad,
    "hard_swish": torch.ops.aten.hardswish_backward,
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
    """The activation's input is not kept, but computed again. A program may change the weight and
    bias before then, so that takes copies of them."""
    input, weight, ctx.bias, ctx.epsilon, ctx.activation = inputs
    ctx.mark_non_differentiable(*output[1:])
    copies = weight.detach().clone(), ctx.bias.detach().clone()
    ctx.save_for_backward(input, weight, *copies, *output[1:])


def _pytorchs_grads(ctx: Any, saved: Sequence[Tensor], output_grad: Tensor) -> Any:
    """On PyTorch's operators, whose results have gradients and tangents. As there, the activation's
    slope is that of the forward pass, and the batch norm's follows the present weight."""
    input, weight, old_weight, old_bias, mean, variance = saved
    if ctx.activation != "none":
        # The old values, whose gradients go to the parameters.
        scale = old_weight + (weight - weight.detach())
        shift = old_bias + (ctx.bias - ctx.bias.detach())
        normal = functional.batch_norm(input, None, None, scale, shift, True, 0, ctx.epsilon)
        output_grad = _ACTIVATIONS[ctx.activation](output_grad, normal)
    statistics = None, None, mean, (variance + ctx.epsilon).rsqrt()
    return torch.ops.aten.native_batch_norm_backward(
        output_grad, input, weight, *statistics, True, ctx.epsilon, [True] * 3
    )


def _backward(ctx: Any, output_grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    input, weight, old_weight, *rest = saved = ctx.saved_tensors
    has_new_weight = has_values(weight) and not torch.equal(weight, old_weight)
    if has_new_weight or torch.is_grad_enabled() or in_forward_mode():
        return *_pytorchs_grads(ctx, saved, output_grad), None, None
    grads = batch_norm_grad(input, weight, *rest, output_grad, ctx.epsilon, ctx.activation)
    return *grads, None, None


batch_norm.set_gradient(_save, _backward)
