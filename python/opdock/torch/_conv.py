"""The custom operators `opdock::conv` and `opdock::conv_grad`. Each is linear in each tensor, so
their gradients are these two again, to any order."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidArgument
from ._custom import CustomOp, in_forward_mode
from ._memory import Allocator, new_image, pooled_image
from ._runtime import Attrs, is_slow, run

Ints = Sequence[int]


def _describe(rank: int, geometry: Sequence[Any]) -> tuple[str, Attrs]:
    stride, padding, dilation, transposed, output_padding, groups = geometry
    name = "conv3d" if rank == 5 else "conv2d"
    attrs: Attrs = (
        ("strides", tuple(stride)),
        ("paddings", tuple(padding)),
        ("dilations", tuple(dilation)),
        ("groups", groups),
    )
    if transposed:
        return f"{name}_transpose", (*attrs, ("output_padding", tuple(output_padding)))
    return name, attrs


def _new_output(
    allocate: Allocator, input: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any
) -> Tensor:
    """Sizes may be symbolic, so the library cannot infer these. It checks them."""
    stride, padding, dilation, transposed, output_padding, groups = geometry
    (batch, _, *sizes), (rows, columns, *window) = input.shape, weight.shape
    lengths = {*map(len, (sizes, window, stride, padding, dilation, output_padding))}
    if lengths not in ({2}, {3}) or min(stride) < 1:
        raise InvalidArgument(
            f"conv: input {[*input.shape]}, weight {[*weight.shape]} and the lists in {geometry} "
            "must all have 2 spatial axes or all 3, and a stride must be above 0"
        )
    shape = [batch, columns * groups if transposed else rows]
    for a, size in enumerate(sizes):
        reach = dilation[a] * (window[a] - 1) + 1 - 2 * padding[a]
        if transposed:
            shape.append((size - 1) * stride[a] + reach + output_padding[a])
        else:
            shape.append(torch.sym_max((size - reach) // stride[a] + 1, 0))
    return allocate(input, shape)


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
    geometry = (stride, padding, dilation, transposed, output_padding, groups)
    output = _new_output(pooled_image, input, weight, bias, *geometry)
    run(*_describe(input.dim(), geometry), [input, weight, bias], [output])
    return output


def _new_grads(
    allocate: Allocator, input: Tensor, weight: Tensor, output_grad: Tensor, *rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    for_input, for_weight, for_bias = rest[-1]
    return (
        allocate(input, input.shape) if for_input else input.new_empty(0),
        torch.empty_like(weight) if for_weight else input.new_empty(0),
        input.new_empty(output_grad.shape[1] if for_bias else 0),
    )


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
    geometry = (stride, padding, dilation, transposed, output_padding, groups)
    grads = _new_grads(pooled_image, input, weight, output_grad, wanted)
    name, attrs = _describe(input.dim(), geometry)
    run(f"{name}_grad", attrs, [input, weight, output_grad], _only(grads, wanted))
    return grads


def has_fast_kernels(input_shape: Ints, weight_shape: Ints, *geometry: Any) -> bool:
    """Whether the enabled backends have them, for all three passes in f32."""
    weight = torch.empty(weight_shape, dtype=torch.float32, device="meta")
    input = new_image(weight, input_shape)
    output = _new_output(new_image, input, weight, None, *geometry)
    name, attrs = _describe(input.dim(), geometry)
    return not (
        is_slow(name, attrs, [input, weight], [output])
        or is_slow(f"{name}_grad", attrs, [input, weight, output], [input, weight])
    )


conv = CustomOp(_conv, partial(_new_output, new_image))
conv_grad = CustomOp(_conv_grad, partial(_new_grads, new_image))


def _only(grads: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
    return [grad if is_wanted else None for grad, is_wanted in zip(grads, wanted, strict=True)]


def _grads(
    input: Tensor, weight: Tensor, output_grad: Tensor, geometry: Any, wanted: list[bool]
) -> Any:
    """A backward pass may meet tangents, even if its forward pass had none."""
    if not in_forward_mode():
        return conv_grad(input, weight, output_grad, *geometry, wanted)
    bias_shape = [output_grad.shape[1]]
    return torch.ops.aten.convolution_backward(
        output_grad, input, weight, bias_shape, *geometry, wanted
    )


def _save_conv(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.geometry = inputs[3:]


def _conv_backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = [*ctx.needs_input_grad[:3]]
    input, weight = ctx.saved_tensors
    grads = _grads(input, weight, output_grad, ctx.geometry, wanted)
    return *_only(grads, wanted), *[None] * len(ctx.geometry)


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


conv.set_gradient(_save_conv, _conv_backward)
conv_grad.set_gradient(_save_conv_grad, _conv_grad_backward)
