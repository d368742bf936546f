"""Convolutions in 1 to 3 dimensions, plain and transposed."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import InvalidArgument
from . import _views
from ._layout import Ints, are_inner_channels, has_inner_channels, new_like, new_tensor
from ._plumbing import as_layer_operands, differentiable_weight, weight_to_save
from ._runtime import Attrs, Call, as_one_row
from ._taking import (
    Left,
    Run,
    in_forward_mode,
    ints,
    is_plain,
    need_size,
    need_valid,
    product_type,
    record,
    takes,
    untraced,
    wanted_grads,
)
from ._turned import note, pytorchs_strides

# Below this, the calls through Python cost more than the kernel saves. PyTorch is at its best on
# pointwise layers and its worst on depthwise ones, so the others' products count for more.
LEAST_PRODUCTS, WINDOW_WEIGHT, DEPTHWISE_WEIGHT = 1 << 21, 4, 16


class Geometry(NamedTuple):
    """The last arguments of torch.convolution."""

    stride: Ints
    padding: Ints
    dilation: Ints
    transposed: bool
    output_padding: Ints
    groups: int

    def output_shape(self, input: Ints, weight: Ints) -> list[int]:
        """The sizes may be symbolic. One that the window does not fit is 0."""
        shape = [input[0], weight[1] * self.groups if self.transposed else weight[0]]
        for a, size in enumerate(input[2:]):
            reach = self.dilation[a] * (weight[2 + a] - 1) + 1 - 2 * self.padding[a]
            if self.transposed:
                shape.append((size - 1) * self.stride[a] + reach + self.output_padding[a])
            else:
                shape.append((size - reach) // self.stride[a] + 1)
        return [torch.sym_max(size, 0) for size in shape]

    def call(self, precision: str | None) -> Call:
        name, row = "conv3d" if len(self.stride) == 3 else "conv2d", len(self.stride) == 1
        attrs: Attrs = (
            ("strides", (1,) * row + tuple(self.stride)),
            ("paddings", (0,) * row + tuple(self.padding)),
            ("dilations", (1,) * row + tuple(self.dilation)),
            ("groups", self.groups),
        )
        if self.transposed:
            name += "_transpose"
            attrs += (("output_padding", (0,) * row + tuple(self.output_padding)),)
        return Call(name, attrs, precision, as_one_row)


class Layer(NamedTuple):
    """All that a convolution needs but its tensors."""

    call: Call
    geometry: Geometry
    dtype: torch.dtype
    shape: tuple[int, ...]  # The output's.
    channels_last: bool
    is_turned: bool  # Its channels are last, and PyTorch's would not be.

    def new_output(self) -> Tensor:
        output = new_tensor(self.dtype, self.shape, self.channels_last)
        return note(output) if self.is_turned else output


def compute_grads(
    call: Call,
    input: Tensor,
    weight: Tensor,
    output_grad: Tensor,
    wanted: list[bool],
    dtype: torch.dtype | None = None,
) -> list[Tensor | None]:
    """Each lies as its tensor does, which spares PyTorch a copy, and lets code view it. `dtype` is
    for those of the weight and the bias."""
    is_turned = has_inner_channels(input) or input.shape[1] == 1
    grads = [
        new_tensor(input.dtype, input.shape, is_turned) if wanted[0] else None,
        new_like(weight, dtype) if wanted[1] else None,
        new_tensor(dtype or weight.dtype, output_grad.shape[1:2]) if wanted[2] else None,
    ]
    if any(wanted):
        call.gradient().run([input, weight, output_grad], grads)
    return grads


def differentiable_grads(
    input: Tensor, weight: Tensor, output_grad: Tensor, geometry: Geometry, wanted: list[bool]
) -> Any:
    """For a backward pass that is itself recorded, or that meets tangents or a batch."""
    if torch.compiler.is_compiling() or is_plain(output_grad) and not in_forward_mode():
        if input.dim() > 3 and input.dtype == weight.dtype == output_grad.dtype:
            grads = torch.ops.opdock.conv_grad(input, weight, output_grad, *geometry, wanted)
            return [g if is_wanted else None for g, is_wanted in zip(grads, wanted, strict=True)]
    operands = output_grad, input.to(output_grad.dtype), weight.to(output_grad.dtype)
    return torch.ops.aten.convolution_backward(*operands, [output_grad.shape[1]], *geometry, wanted)


class OpdockConvolution(torch.autograd.Function):
    @staticmethod
    def compute(input: Tensor, weight: Tensor, bias: Tensor | None, layer: Layer) -> Tensor:
        output = layer.new_output()
        layer.call.run([input, weight, bias], [output])
        return output

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None, layer: Layer) -> Any:
        ctx.save_for_backward(input, weight_to_save(ctx, weight, layer.dtype))
        ctx.layer, ctx.bias = layer, None if bias is None else True
        return OpdockConvolution.compute(input, weight, bias, layer)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        (input, weight), layer = ctx.saved_tensors, ctx.layer
        wanted = wanted_grads(ctx, input, weight, ctx.bias)
        if torch.is_grad_enabled() or in_forward_mode() or not is_plain(output_grad):
            weight = differentiable_weight(ctx, weight)
            return *differentiable_grads(input, weight, output_grad, layer.geometry, wanted), None
        dtype = None if ctx.uncast is None else ctx.uncast.dtype
        return *compute_grads(layer.call, input, weight, output_grad, wanted, dtype), None


@lru_cache(maxsize=1024)
def has_fast_kernels(weight: Ints, geometry: Geometry) -> bool:
    """Whether the enabled backends have them for all three passes, on a map of a usual size."""
    channels = weight[0] if geometry.transposed else weight[1] * geometry.groups
    sides = [16 + k * d + 2 * p for k, p, d in zip(weight[2:], *geometry[1:3], strict=True)]
    input = [2, channels, *sides]
    call, output = geometry.call(None), geometry.output_shape(input, weight)
    try:
        return not (
            call.is_slow([input, weight], [output])
            or call.gradient().is_slow([input, weight, output], [input, weight])
        )
    except InvalidArgument:
        return False


def count_products(input: Ints, weight: Ints, geometry: Geometry) -> int:
    """Weighted by how much of their time the kernels save."""
    pixels = input[0] * math.prod(input[2:])
    if not geometry.transposed:
        pixels //= math.prod(geometry.stride)
    gain = DEPTHWISE_WEIGHT if weight[1] == 1 < geometry.groups else WINDOW_WEIGHT
    return pixels * math.prod(weight) * (gain if math.prod(weight[2:]) > 1 else 1)


@lru_cache(maxsize=4096)
def _plan(input: Ints, weight: Ints, bias: Ints | None, g: Geometry, precision: str | None) -> Any:
    need_valid(len(input) == len(weight) == 2 + len(g.stride) and min(*input, *weight) > 0)
    need_valid(min(*g.stride, *g.dilation, g.groups) > 0 and weight[0] % g.groups == 0)
    shape = g.output_shape(input, weight)
    need_valid(input[1] == (weight[0] if g.transposed else weight[1] * g.groups))
    need_valid(min(shape) > 0 and bias in (None, (shape[1],)))
    need_size(count_products(input, weight, g), LEAST_PRODUCTS)
    if shape[1] < 2:
        raise Left("it has one output channel")
    if not has_fast_kernels(weight, g):
        raise Left("the enabled backends would be slow on it")
    return g.call(precision), tuple(shape)


def plan(run: Run, input: Tensor, weight: Tensor, bias: Tensor | None, g: Geometry) -> Layer:
    dtype, precision = product_type(run, input, weight, bias)
    call, shape = _plan(
        input.shape, weight.shape, bias if bias is None else bias.shape, g, precision
    )
    # PyTorch's own result has its channels last if either operand has, but never in 1-D.
    is_last = len(shape) > 3 and any(
        are_inner_channels(t.shape, pytorchs_strides(t) or t.stride()) for t in (input, weight)
    )
    is_turned = run.settings["channels_last"] and math.prod(shape[2:]) > 1 and not is_last
    if is_turned:
        _views.extend_view()
    return Layer(call, g, dtype, shape, is_turned or is_last, is_turned)


def _pad(input: Tensor, weight: Tensor, padding: Any, stride: Ints, dilation: Ints) -> Any:
    """Does the part of the padding that is uneven, and returns the rest."""
    if not isinstance(padding, str):
        return input, ints(padding, len(stride))
    need_valid(padding == "valid" or padding == "same" and max(stride) == 1)
    need_valid(weight.dim() == input.dim() == 2 + len(stride))
    sides = zip(dilation, weight.shape[2:], strict=True)
    totals = [d * (k - 1) * (padding == "same") for d, k in sides]
    odd = [side for total in reversed(totals) for side in (0, total % 2)]
    padded = torch.constant_pad_nd(input, odd) if any(odd) else input
    return padded, tuple(total // 2 for total in totals)


def read_plain(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> tuple[Tensor, Tensor, Tensor | None, Geometry]:
    stride, dilation = ints(stride, axes), ints(dilation, axes)
    input, padding = _pad(input, weight, padding, stride, dilation)
    return input, weight, bias, Geometry(stride, padding, dilation, False, (0,) * axes, groups)


def read_transposed(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> tuple[Tensor, Tensor, Tensor | None, Geometry]:
    stride, padding, dilation = ints(stride, axes), ints(padding, axes), ints(dilation, axes)
    geometry = Geometry(stride, padding, dilation, True, ints(output_padding, axes), groups)
    return input, weight, bias, geometry


# For each of PyTorch's functions, what turns its arguments into those of `plan`.
READERS: dict[Any, Any] = {}
for _axes in 1, 2, 3:
    READERS[getattr(torch._C._VariableFunctions, f"conv{_axes}d")] = partial(read_plain, _axes)
    _function = getattr(torch._C._VariableFunctions, f"conv_transpose{_axes}d")
    READERS[_function] = partial(read_transposed, _axes)


def _take(read: Any, run: Run, *arguments: Any, **keywords: Any) -> Any:
    input, weight, bias, geometry = read(*arguments, **keywords)
    layer = plan(run, input, weight, bias, geometry)
    return record(OpdockConvolution, *as_layer_operands(layer.dtype, input, weight), bias, layer)


for _function, _read in READERS.items():
    takes(torch._C._VariableFunctions, _function.__name__)(partial(_take, _read))
