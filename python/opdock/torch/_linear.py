"""Matrix products. A Linear layer is a pointwise convolution of one row of pixels."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ._layout import Ints, new_tensor
from ._plumbing import as_layer_operands, as_operands, differentiable_weight, weight_to_save
from ._runtime import Call, need_contiguous
from ._taking import (
    Left,
    Run,
    kernels_suit,
    need_floats,
    need_kernel,
    need_size,
    need_valid,
    product_type,
    record,
    takes,
    untraced,
    wanted_grads,
)

# The weights are packed at each call, which takes this many rows to repay.
LEAST_PRODUCTS, LEAST_ROWS, LEAST_SIDE = 1 << 22, 32, 16
# PyTorch's products on tensors in bf16 are near the processor's limit, and it packs for less.
LEAST_ROWS_IN_BF16 = 1200


@cache
def _has_native_bf16() -> bool:
    has_onednn = torch.backends.mkldnn.is_available()
    is_allowed = has_onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return bool(is_allowed and torch.cpu._is_avx512_bf16_supported())


def _need_a_lead(dtype: torch.dtype, rows_to_a_weight: int) -> None:
    if dtype == torch.bfloat16 and rows_to_a_weight < LEAST_ROWS_IN_BF16 and _has_native_bf16():
        raise Left("in bf16, PyTorch is as fast on so few rows")


def _as_pixels(slot: str, shape: Ints, strides: Ints) -> tuple[Ints, Ints]:
    if slot.startswith("bias"):
        return shape, strides
    if slot.startswith("filter"):
        return (*shape, 1, 1), (*strides, 1, 1)
    need_contiguous(slot, shape, strides)
    rows, channels = math.prod(shape[:-1]), shape[-1]
    return (1, channels, 1, rows), (rows * channels, 1, rows * channels, channels)


class OpdockLinear(torch.autograd.Function):
    """The input is contiguous, but may have been turned back by the time of the backward pass."""

    @staticmethod
    def compute(input: Tensor, weight: Tensor, bias: Tensor | None, plan: Any) -> Tensor:
        call, dtype = plan
        output = new_tensor(dtype, (*input.shape[:-1], len(weight)))
        call.run([input, weight, bias], [output])
        return output

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None, plan: Any) -> Tensor:
        # As in PyTorch, each is kept only for the other's gradient.
        for_input, for_weight = ctx.needs_input_grad[:2]
        saved_weight = weight_to_save(ctx, weight, plan[1]) if for_input else None
        ctx.save_for_backward(input if for_weight else None, saved_weight)
        ctx.call, ctx.bias = plan[0], None if bias is None else bias.dtype
        ctx.input = input.dtype, input.shape
        ctx.weight = weight.dtype, weight.shape, weight.stride(0) < weight.stride(1)
        return OpdockLinear.compute(input, weight, bias, plan)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        input, weight = ctx.saved_tensors
        wanted = wanted_grads(ctx, True, True, ctx.bias)
        if not kernels_suit(output_grad):
            weight = weight if weight is None else differentiable_weight(ctx, weight)
            return *_differentiable_grads(input, weight, output_grad, wanted), None
        dtype, shape, is_transposed = ctx.weight
        grads = [
            new_tensor(*ctx.input) if wanted[0] else None,
            new_tensor(dtype, shape, channels_last=False) if wanted[1] else None,
            new_tensor(ctx.bias, shape[:1]) if wanted[2] else None,
        ]
        if is_transposed and grads[1] is not None:
            grads[1].as_strided_(shape, (1, shape[0]))
        if any(wanted):
            # The library reads neither where it is not kept, but needs its shape.
            input = _unread(*ctx.input) if input is None else input.contiguous()
            weight = _unread(dtype, shape) if weight is None else weight
            ctx.call.gradient().run([input, weight, output_grad.contiguous()], grads)
        return *grads, None


def _unread(dtype: torch.dtype, shape: Ints) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


def _differentiable_grads(input: Any, weight: Any, output_grad: Tensor, wanted: list[bool]) -> Any:
    rows, dtype = output_grad.reshape(-1, output_grad.shape[-1]), output_grad.dtype
    return (
        output_grad @ weight.to(dtype) if wanted[0] else None,
        rows.t() @ input.reshape(-1, input.shape[-1]).to(dtype) if wanted[1] else None,
        rows.sum(0) if wanted[2] else None,
    )


def plan(run: Run, input: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Call, torch.dtype]:
    dtype, precision = product_type(run, input, weight, bias)
    need_valid(weight.dim() == 2 <= input.dim() and input.shape[-1] == weight.shape[1] > 0)
    need_valid(bias is None or bias.shape == weight.shape[:1])
    need_size(input.numel() * len(weight), LEAST_PRODUCTS)
    if input.numel() < LEAST_ROWS * weight.shape[1] or min(weight.shape) < LEAST_SIDE:
        raise Left("it has too few rows or columns")
    _need_a_lead(dtype, input.numel() // weight.shape[1])
    need_kernel("conv2d_grad", "dense_simd")
    return Call("conv2d", (), precision, _as_pixels), dtype


@takes(torch._C._nn, "linear")
def linear(run: Run, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    its_plan = plan(run, input, weight, bias)
    input, weight = as_layer_operands(its_plan[1], input, weight)
    return record(OpdockLinear, input.contiguous(), weight, bias, its_plan)


@takes(torch._C._VariableFunctions, "addmm")
def addmm(run: Run, input: Tensor, mat1: Tensor, mat2: Tensor, **others: Any) -> Any:
    need_floats(input, mat1, mat2)
    need_valid(not others and mat1.dim() == mat2.dim() == 2)
    return linear(run, mat1, mat2.t(), input)


class OpdockMatmul(torch.autograd.Function):
    """Of two batches of matrices, with no broadcasting."""

    @staticmethod
    def compute(a: Tensor, b: Tensor, call: Call, dtype: torch.dtype) -> Tensor:
        output = new_tensor(dtype, (*a.shape[:-1], b.shape[-1]))
        call.run([a, b], [output])
        return output

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, call: Call, dtype: torch.dtype) -> Tensor:
        for_a, for_b = ctx.needs_input_grad[:2]
        ctx.save_for_backward(a if for_b else None, b if for_a else None)
        ctx.call = call
        return OpdockMatmul.compute(a, b, call, dtype)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        def multiply(left: Tensor, right: Tensor) -> Tensor:
            if kernels_suit(output_grad):
                return OpdockMatmul.compute(left, right, ctx.call, output_grad.dtype)
            return left @ right

        (a, b), (for_a, for_b) = ctx.saved_tensors, wanted_grads(ctx, True, True)
        a_grad = multiply(output_grad, b.mT) if for_a else None
        return a_grad, multiply(a.mT, output_grad) if for_b else None, None, None


@takes(torch._C._VariableFunctions, "matmul")
@takes(torch._C.TensorBase, "matmul", "__matmul__")
def matmul(run: Run, input: Tensor, other: Tensor, **others: Any) -> Any:
    dtype, precision = product_type(run, input, other)
    need_valid(not others and input.dim() >= 2 <= other.dim())
    if other.dim() == 2:
        return linear(run, input, other.t())
    if input.shape[:-2] != other.shape[:-2] or input.dim() > 6:
        raise Left("it broadcasts")
    need_valid(input.shape[-1] == other.shape[-2])
    need_size(input.numel() * other.shape[-1], LEAST_PRODUCTS)
    if input.shape[-2] < LEAST_ROWS or min(other.shape[-2:]) < LEAST_SIDE:
        raise Left("it has too few rows or columns")
    _need_a_lead(dtype, input.shape[-2])
    need_kernel("matmul", "dense_simd")
    return record(
        OpdockMatmul, *as_operands(dtype, input, other), Call("matmul", (), precision), dtype
    )


@takes(torch._C._VariableFunctions, "bmm")
@takes(torch._C.TensorBase, "bmm")
def bmm(run: Run, input: Tensor, mat2: Tensor, *more: Any, **others: Any) -> Any:
    need_floats(input, mat2)
    need_valid(not more and input.dim() == mat2.dim() == 3)
    return matmul(run, input, mat2, **others)
