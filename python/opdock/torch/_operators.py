"""The custom operators torch.ops.opdock.*. A convolution and its gradient are linear in each
tensor, so their gradients are those two again, to any order."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidArgument, Unsupported
from ._activations import BY_NAME, Activation
from ._conv import Geometry, differentiable_grads
from ._layout import new_like, new_tensor
from ._norm_node import Norm
from ._taking import in_forward_mode

Ints = Sequence[int]


def _define(compute: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = f"opdock::{compute.__name__.lstrip('_')}"

    @wraps(compute)
    def checked(*arguments: object) -> Any:
        if in_forward_mode():
            raise Unsupported(f"{name} has no rule for forward-mode AD")
        return compute(*arguments)

    op = torch.library.custom_op(name, checked, mutates_args=(), device_types="cpu")
    op.register_fake(fake)
    return op


def _fake_map(like: Tensor, shape: Ints) -> Tensor:
    return like.new_empty(shape).movedim(1, -1).contiguous().movedim(-1, 1)


def _new_map(like: Tensor, shape: Ints) -> Tensor:
    return new_tensor(like.dtype, shape, channels_last=len(shape) > 1)


# ---- conv and conv_grad ----


def _output_shape(input: Tensor, weight: Tensor, geometry: Geometry) -> Ints:
    """The library checks the rest."""
    lists = input.shape[2:], weight.shape[2:], *geometry[:3], geometry.output_padding
    if {*map(len, lists)} not in ({2}, {3}) or min(geometry.stride) < 1:
        raise InvalidArgument(
            f"conv: input {[*input.shape]}, weight {[*weight.shape]} and the lists in "
            f"{(*geometry,)} must all have 2 spatial axes or all 3, and a stride must be above 0"
        )
    return geometry.output_shape(input.shape, weight.shape)


def _conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Tensor:
    """As torch.convolution, in 2-D or 3-D. The result is channels-last."""
    geometry = Geometry(stride, padding, dilation, transposed, output_padding, groups)
    output = _new_map(input, _output_shape(input, weight, geometry))
    geometry.call(None).run([input, weight, bias], [output])
    return output


def _fake_conv(input: Tensor, weight: Tensor, _: Tensor | None, *geometry: Any) -> Tensor:
    return _fake_map(input, _output_shape(input, weight, Geometry(*geometry)))


def _conv_grad(
    input: Tensor,
    weight: Tensor,
    output_grad: Tensor,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the input, weight and bias. One that is not wanted is empty."""
    geometry = Geometry(stride, padding, dilation, transposed, output_padding, groups)
    grads = (
        _new_map(input, input.shape) if wanted[0] else input.new_empty(0),
        new_like(weight) if wanted[1] else input.new_empty(0),
        input.new_empty(output_grad.shape[1] if wanted[2] else 0),
    )
    geometry.call(None).gradient().run([input, weight, output_grad], _only(grads, wanted))
    return grads


def _fake_conv_grad(input: Tensor, weight: Tensor, output_grad: Tensor, *rest: Any) -> Any:
    wanted = rest[-1]
    return (
        _fake_map(input, input.shape) if wanted[0] else input.new_empty(0),
        torch.empty_like(weight) if wanted[1] else input.new_empty(0),
        input.new_empty(output_grad.shape[1] if wanted[2] else 0),
    )


def _only(grads: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
    return [grad if is_wanted else None for grad, is_wanted in zip(grads, wanted, strict=True)]


def _grads(input: Tensor, weight: Tensor, dy: Tensor, geometry: Any, wanted: list[bool]) -> Any:
    """A backward pass may meet tangents, even if its forward pass had none."""
    if in_forward_mode():
        return differentiable_grads(input, weight, dy, geometry, wanted)
    return _only(conv_grad(input, weight, dy, *geometry, wanted), wanted)


def _save_conv(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.geometry = inputs[3:]


def _conv_backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
    input, weight = ctx.saved_tensors
    grads = _grads(input, weight, output_grad, ctx.geometry, [*ctx.needs_input_grad[:3]])
    return *grads, *[None] * len(ctx.geometry)


def _save_conv_grad(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.geometry, ctx.wanted = inputs[3:-1], inputs[-1]


def _conv_grad_backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
    x, w, dy = ctx.saved_tensors
    ddx, ddw, ddb = _only(grads, ctx.wanted)
    dx = dw = ddy = None
    if ddw is not None and ctx.needs_input_grad[0]:
        dx = _grads(x, ddw, dy, ctx.geometry, [True, False, False])[0]
    if ddx is not None and ctx.needs_input_grad[1]:
        dw = _grads(ddx, w, dy, ctx.geometry, [False, True, False])[1]
    if ctx.needs_input_grad[2]:
        pairs = [(a, b) for a, b in [(ddx, w), (x, ddw)] if a is not None and b is not None]
        convolve = torch.convolution if in_forward_mode() else conv
        terms = [convolve(a, b, None, *ctx.geometry) for a, b in pairs]
        if ddb is not None:
            terms.append(ddb.reshape(-1, *[1] * (dy.dim() - 2)).expand_as(dy))
        ddy = sum(terms[1:], terms[0])
    return dx, dw, ddy, *[None] * (len(ctx.geometry) + 1)


conv = _define(_conv, _fake_conv)
conv_grad = _define(_conv_grad, _fake_conv_grad)
conv.register_autograd(_conv_backward, setup_context=_save_conv)
conv_grad.register_autograd(_conv_grad_backward, setup_context=_save_conv_grad)

# ---- batch_norm and batch_norm_grad ----


def _activation(name: str) -> Activation:
    if name not in BY_NAME:
        raise InvalidArgument(f"activation is {name!r}, and must be in {[*BY_NAME]}")
    return BY_NAME[name]


def _new_results(input: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    vectors = weight.new_empty(weight.shape), weight.new_empty(weight.shape)
    return _new_map(input, input.shape), *vectors


def _batch_norm(
    input: Tensor, weight: Tensor, bias: Tensor, epsilon: float, activation: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, and the batch's mean and biased variance, which carry no gradient."""
    outputs = _new_results(input, weight)
    Norm(epsilon).call(_activation(activation)).run([input, weight, bias], outputs)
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
    grads, call = _new_results(input, weight), Norm(epsilon).call(_activation(activation))
    call.gradient().run([input, weight, bias, mean, variance, output_grad], grads)
    return grads


def _fake_norm(input: Tensor, weight: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    vectors = weight.new_empty(weight.shape), weight.new_empty(weight.shape)
    return _fake_map(input, input.shape), *vectors


def _save_norm(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*inputs[:3], *output[1:])
    ctx.epsilon, ctx.activation = inputs[3:]


def _norm_backward(ctx: Any, output_grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    input, weight, bias, mean, variance = saved = ctx.saved_tensors
    if not torch.is_grad_enabled() and not in_forward_mode():
        return *batch_norm_grad(*saved, output_grad, ctx.epsilon, ctx.activation), None, None
    normal = Norm(ctx.epsilon).in_pytorch(input, weight, bias)
    output_grad = BY_NAME[ctx.activation].gradient(output_grad, normal)
    statistics = None, None, mean, (variance + ctx.epsilon).rsqrt()
    grads = torch.ops.aten.native_batch_norm_backward(
        output_grad, input, weight, *statistics, True, ctx.epsilon, [True] * 3
    )
    return *grads, None, None


batch_norm = _define(_batch_norm, _fake_norm)
batch_norm_grad = _define(_batch_norm_grad, _fake_norm)
batch_norm.register_autograd(_norm_backward, setup_context=_save_norm)
