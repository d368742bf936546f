"""Scaled dot-product attention."""

import math
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._layout import new_like
from ._linear import LEAST_SIDE, OpdockMatmul
from ._plumbing import as_operands
from ._runtime import Call
from ._taking import (
    Left,
    Run,
    is_plain,
    kernels_suit,
    need_floats,
    need_kernel,
    need_size,
    need_valid,
    product_type,
    pytorchs_grads,
    record,
    takes,
    untraced,
    wanted_grads,
)

LEAST_PRODUCTS = 1 << 20
MOST_KEYS, MOST_HEAD_ELEMENTS, DEEPEST = 1 << 14, 1 << 20, 4096  # The gradient's kernel's limits.


def _spelled_out(call: Call, mask: Tensor | None, *inputs: Tensor) -> Any:
    """PyTorch's plain form, which has gradients of any order."""
    attrs = dict(call.attrs)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -math.inf)
    return torch.ops.aten._scaled_dot_product_attention_math(
        *inputs, mask, is_causal=attrs["causal"], scale=attrs["scale"], enable_gqa=True
    )[0]


class OpdockAttention(torch.autograd.Function):
    @staticmethod
    def compute(query: Tensor, key: Tensor, value: Tensor, mask: Any, plan: Any) -> Tensor:
        call, dtype = plan
        output = new_like(query, dtype)
        call.run([query, key, value, mask], [output])
        return output

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, plan: Any) -> Any:
        ctx.save_for_backward(query, key, value, mask)
        ctx.call = plan[0]
        return OpdockAttention.compute(query, key, value, mask, plan)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        *inputs, mask = ctx.saved_tensors
        if not kernels_suit(output_grad):
            function, wanted = partial(_spelled_out, ctx.call, mask), wanted_grads(ctx, *inputs)
            return *pytorchs_grads(function, inputs, output_grad, wanted), None, None
        grads = [new_like(tensor) for tensor in inputs]
        ctx.call.gradient().run([*inputs, mask, output_grad], grads)
        return *grads, None, None


def _check_mask(mask: Tensor, query: Tensor, keys: int) -> None:
    need_valid(is_plain(mask) and 2 <= mask.dim() <= 4)
    need_valid(mask.dtype in (torch.bool, torch.float32, query.dtype))
    scores = (*query.shape[:3], keys)[-mask.dim() :]
    need_valid(all(size in (1, whole) for size, whole in zip(mask.shape, scores, strict=True)))


def _in_steps(
    call: Call, mask: Tensor | None, dropout: float, query: Tensor, key: Tensor, value: Tensor
) -> Tensor:
    """With all the scores in memory, in f32, as PyTorch has them for dropout and for a mask's
    gradient. So the same numbers are drawn, and only the products are ours."""
    attrs, product = dict(call.attrs), Call("matmul", (), call.precision)
    scale = query.shape[-1] ** -0.5 if attrs["scale"] is None else attrs["scale"]
    if (repeats := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(repeats, 1), value.repeat_interleave(repeats, 1)
    scores = record(OpdockMatmul, query.float() * scale, key.float().mT, product, torch.float32)
    if attrs["causal"]:
        mask = scores.new_ones(scores.shape[2:], dtype=torch.bool).tril()
    if mask is not None:
        scores += torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask
    softmax = torch.softmax if mask is None else torch._safe_softmax  # It allows blind rows.
    weights = torch.dropout(softmax(scores, -1), dropout, True)
    output: Tensor = record(OpdockMatmul, weights, value.float(), product, torch.float32)
    return output


@takes(torch._C._nn, "scaled_dot_product_attention")
def attention(
    run: Run,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    dtype, precision = product_type(run, query, key, value)
    need_valid(0 <= dropout_p <= 1 and query.dim() == key.dim() == 4 and key.shape == value.shape)
    (batch, heads, _, depth), (_, key_heads, keys, _) = query.shape, key.shape
    need_size(query.numel() * keys, LEAST_PRODUCTS)
    need_valid(key.shape[::3] == (batch, depth) and (scale is None or math.isfinite(scale)))
    need_valid(key_heads == heads or enable_gqa and key_heads and heads % key_heads == 0)
    if attn_mask is not None:
        need_valid(not is_causal)
        _check_mask(attn_mask, query, keys)
    call = Call("attention", (("scale", scale), ("causal", bool(is_causal))), precision)
    if dropout_p or attn_mask is not None and attn_mask.requires_grad and torch.is_grad_enabled():
        need_kernel("matmul", "dense_simd")
        if min(query.shape[2], keys, depth) < LEAST_SIDE:
            raise Left("it has too few rows or columns")
        with torch.autocast("cpu", enabled=False):
            return _in_steps(call, attn_mask, dropout_p, query, key, value).to(dtype)
    if keys > MOST_KEYS or keys * depth > MOST_HEAD_ELEMENTS or depth > DEEPEST:
        raise Left("a head's keys are too many")
    if torch.is_grad_enabled() and 2 * batch * key_heads < torch.get_num_threads():
        raise Left("its heads are too few for the threads")
    need_kernel("attention_grad", "dense_simd")
    return record(OpdockAttention, *as_operands(dtype, query, key, value), attn_mask, (call, dtype))


@takes(functional, "multi_head_attention_forward")
def multi_head_attention(run: Any, *arguments: Any, **keywords: Any) -> Any:
    """PyTorch hands this function to a mode whole, and hides the products within it. So a copy
    that does not look for a mode runs under ours."""
    need_floats(*arguments[:3])
    own = functional.multi_head_attention_forward
    tensors = [a for a in (*arguments, *keywords.values()) if isinstance(a, Tensor)]
    need_valid(all(map(is_plain, tensors)) and own.__globals__ is vars(functional))
    names = {**own.__globals__, "has_torch_function": lambda _: False}
    with run:
        return FunctionType(own.__code__, names, argdefs=own.__defaults__)(*arguments, **keywords)
