"""Pooling in 1-D and 2-D, and averages over a whole map."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ._layout import Ints, new_tensor
from ._runtime import Call, as_one_row
from ._taking import (
    Left,
    Run,
    ints,
    kernels_suit,
    need_floats,
    need_kernel,
    need_map,
    need_valid,
    pytorchs_grads,
    record,
    takes,
    untraced,
)

LARGEST_MAXIMUM = 8192


class Pool(NamedTuple):
    """A signal has the window of an image of height 1."""

    is_max: bool
    kernel: Ints
    stride: Ints
    padding: Ints = (0, 0)
    ceil_mode: bool = False
    counts_padding: bool = False

    def call(self) -> Call:
        names = "kernel", "strides", "paddings", "ceil_mode", "count_include_pad"
        attrs = ("mode", "max" if self.is_max else "avg"), *zip(names, self[1:], strict=True)
        return Call("pool2d", attrs, None, as_one_row)

    def size_after(self, axis: int, size: int) -> int:
        kernel, stride, padding = self.kernel[axis], self.stride[axis], self.padding[axis]
        steps = (size + 2 * padding - kernel + (stride - 1) * self.ceil_mode) // stride
        return steps + (steps * stride < size + padding)

    def in_pytorch(self, input: Tensor) -> Any:
        if input.dim() == 3:
            return self.in_pytorch(input.unsqueeze(2)).squeeze(2)
        if self.is_max:
            return torch.max_pool2d(input, *self[1:4], 1, self.ceil_mode)
        return torch._C._nn.avg_pool2d(input, *self[1:])


class OpdockPool(torch.autograd.Function):
    @staticmethod
    def compute(input: Tensor, pool: Pool) -> Tensor:
        sides = [pool.size_after(axis, input.shape[axis]) for axis in range(2 - input.dim(), 0)]
        output = new_tensor(input.dtype, (*input.shape[:2], *sides), channels_last=True)
        pool.call().run([input], [output])
        return output

    @staticmethod
    def forward(ctx: Any, input: Tensor, pool: Pool) -> Tensor:
        if pool.is_max:
            ctx.save_for_backward(input)
        ctx.pool, ctx.shape = pool, input.shape
        return OpdockPool.compute(input, pool)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        if not kernels_suit(output_grad):
            # An average's gradient does not depend on its input.
            inputs = ctx.saved_tensors or [torch.zeros(ctx.shape, device="cpu", requires_grad=True)]
            return *pytorchs_grads(ctx.pool.in_pytorch, inputs, output_grad, [True]), None
        input_grad = new_tensor(output_grad.dtype, ctx.shape, channels_last=True)
        (input,) = ctx.saved_tensors or [input_grad]
        ctx.pool.call().gradient().run([input, output_grad], [input_grad])
        return input_grad, None


def _pool(run: Run, input: Tensor, pool: Pool) -> Any:
    need_map(run, input)
    for axis in range(2 - input.dim(), 0):
        need_valid(pool.stride[axis] > 0 <= 2 * pool.padding[axis] <= pool.kernel[axis])
        need_valid(0 < pool.kernel[axis] <= input.shape[axis] + 2 * pool.padding[axis])
    if pool.is_max and pool.kernel[0] * pool.kernel[1] > LARGEST_MAXIMUM:
        raise Left("its window is too large")
    need_kernel("pool2d_grad")
    return record(OpdockPool, input, pool)


def _window(axes: int, input: Tensor, kernel: Any, stride: Any, padding: Any) -> tuple[Ints, ...]:
    need_floats(input)
    need_valid(input.dim() == 2 + axes)
    has_stride = stride is not None and (not isinstance(stride, tuple | list) or len(stride))
    values = kernel, stride if has_stride else kernel, padding
    return tuple(
        (one,) * (2 - axes) + ints(v, axes) for v, one in zip(values, (1, 1, 0), strict=True)
    )


def _maximum(
    axes: int,
    run: Run,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    if return_indices or {*ints(dilation, axes)} != {1}:
        raise Left("it has indices or dilation")
    kernel, stride, padding = _window(axes, input, kernel_size, stride, padding)
    return _pool(run, input, Pool(True, kernel, stride, padding, bool(ceil_mode)))


def _average(
    axes: int,
    run: Run,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    **others: Any,
) -> Any:
    need_valid(divisor_override is None and not others)
    kernel, stride, padding = _window(axes, input, kernel_size, stride, padding)
    return _pool(run, input, Pool(False, kernel, stride, padding, ceil_mode, count_include_pad))


def _adaptive_average(axes: int, run: Run, input: Tensor, output_size: Any) -> Any:
    need_floats(input)
    sizes = ints(output_size, axes)
    need_valid(input.dim() == 2 + axes and min(sizes) > 0)
    sides = [*zip(input.shape[2:], sizes, strict=True)]
    if any(side % size for side, size in sides):
        raise Left("its windows differ in size")
    return _average(axes, run, input, [side // size for side, size in sides])


@takes(torch._C._VariableFunctions, "mean")
@takes(torch._C.TensorBase, "mean")
def mean(run: Run, input: Tensor, dim: Any = None, keepdim: bool = False, **others: Any) -> Any:
    need_floats(input)
    axes = (dim,) if type(dim) is int else dim
    is_listed = not others and isinstance(axes, tuple | list) and all(type(a) is int for a in axes)
    rank = input.dim()
    if (
        not is_listed
        or rank not in (3, 4)
        or sorted(a + rank * (a < 0) for a in axes) != [*range(2, rank)]
    ):
        raise Left("it is not over a map's pixels")
    output = _adaptive_average(rank - 2, run, input, 1)
    return output if keepdim else output.flatten(1)


for _axes, _owner in (1, torch._C._VariableFunctions), (2, torch._C._nn):
    takes(functional, f"max_pool{_axes}d")(partial(_maximum, _axes))
    takes(_owner, f"avg_pool{_axes}d")(partial(_average, _axes))
    takes(functional, f"adaptive_avg_pool{_axes}d")(partial(_adaptive_average, _axes))
