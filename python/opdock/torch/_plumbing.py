"""Casts, sums, products, joins and splits of large tensors: PyTorch's kernels, in our memory.

From malloc, their results and temporaries would fault in fresh pages at every step, and leave holes
in its heap that our tensors cannot fill.
"""

import operator
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ._layout import new_like, strides_like
from ._memory import allocate
from ._taking import (
    FLOATS,
    PLAIN_TYPES,
    TAKERS,
    Run,
    is_plain,
    kernels_suit,
    record,
    takes,
    untraced,
    wanted_grads,
)

LEAST_ELEMENTS = 1 << 18

_FUNCTIONS = torch._C._VariableFunctions


def _suit(*tensors: Any) -> bool:
    is_large = any(type(t) in PLAIN_TYPES and t.numel() >= LEAST_ELEMENTS for t in tensors)
    return is_large and all(is_plain(t) and t.dtype in FLOATS for t in tensors)


@lru_cache(maxsize=4096)
def _result_of(function: Any, *operands: Any) -> Any:
    """The type, the shape and the strides that PyTorch would give it. None if that would raise."""
    dummies = [torch.empty_strided(*key[1:], dtype=key[0], device="meta") for key in operands]
    try:
        result = function(*dummies)
    except (RuntimeError, IndexError, ValueError):
        return None
    return result.dtype, result.shape, result.stride()


def _form_of(function: Any, *tensors: Tensor) -> Any:
    return _result_of(function, *[(t.dtype, t.shape, t.stride()) for t in tensors])


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else new_like(tensor, dtype).copy_(tensor)


class OpdockCast(torch.autograd.Function):
    """`Tensor.to`, in our memory."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.dtype = tensor.dtype
        return _cast(tensor, dtype)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        if kernels_suit(output_grad):
            return _cast(output_grad, ctx.dtype), None
        return output_grad.to(ctx.dtype), None


def _operand(tensor: Tensor, dtype: torch.dtype) -> Any:
    if tensor.dtype == dtype or not torch.is_grad_enabled():
        return tensor
    return OpdockCast.apply(tensor, dtype) if _suit(tensor) else tensor.to(dtype)


def as_operands(dtype: torch.dtype, *tensors: Tensor) -> list[Tensor]:
    """The kernels round operands as they read them. But a backward pass must keep a copy, as under
    PyTorch's autocast, where a program may overwrite the f32 tensor in the meantime."""
    return [_operand(tensor, dtype) for tensor in tensors]


def as_layer_operands(dtype: torch.dtype, input: Tensor, weight: Tensor) -> list[Tensor]:
    """A parameter goes in as it is, so that its gradient needs no cast. See `weight_to_save`."""
    return [_operand(input, dtype), weight if weight.is_leaf else _operand(weight, dtype)]


def weight_to_save(ctx: Any, weight: Tensor, dtype: torch.dtype) -> Tensor:
    ctx.uncast = None if weight.dtype == dtype else weight
    return _cast(weight, dtype)


def differentiable_weight(ctx: Any, saved: Tensor) -> Tensor:
    """The saved values, whose gradient goes to the parameter."""
    if ctx.uncast is None:
        return saved
    return saved + (ctx.uncast - ctx.uncast.detach()).to(saved.dtype)


def _combine(function: Any, a: Tensor, b: Tensor) -> Any:
    output = allocate(*_form_of(function, a, b))
    return function(_cast(a, output.dtype), _cast(b, output.dtype), out=output)


class OpdockArithmetic(torch.autograd.Function):
    """torch.add or torch.mul. Autograd itself totals the gradient of what is broadcast."""

    @staticmethod
    def compute(a: Tensor, b: Tensor, function: Any) -> Any:
        return _combine(function, a, b)

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, function: Any) -> Any:
        if function is _FUNCTIONS.mul:
            for_a, for_b = ctx.needs_input_grad[:2]
            ctx.save_for_backward(b if for_a else None, a if for_b else None)
        ctx.operands = (a.dtype, a.shape), (b.dtype, b.shape)
        return _combine(function, a, b)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        def gradient(factor: Tensor | None, dtype: torch.dtype, shape: Any) -> Tensor:
            if not kernels_suit(output_grad):
                return output_grad if factor is None else output_grad * factor
            grad = output_grad if factor is None else _combine(_FUNCTIONS.mul, output_grad, factor)
            return _cast(grad, dtype) if grad.shape == shape else grad

        factors, wanted = ctx.saved_tensors or (None, None), wanted_grads(ctx, True, True)
        grads = [gradient(factors[i], *ctx.operands[i]) if wanted[i] else None for i in (0, 1)]
        return *grads, None


def _arithmetic(function: Any, run: Run, *operands: Any, **keywords: Any) -> Any:
    if keywords or len(operands) != 2 or not _suit(*operands) or not _form_of(function, *operands):
        return NotImplemented
    if not all(operand.dim() for operand in operands):  # PyTorch does not round such a factor.
        return NotImplemented
    return record(OpdockArithmetic, *operands, function)


@lru_cache
def _cat_along(dim: int) -> Any:
    return lambda *parts: _FUNCTIONS.cat(parts, dim)


class OpdockJoin(torch.autograd.Function):
    @staticmethod
    def compute(dim: int, *parts: Tensor) -> Any:
        return _FUNCTIONS.cat(parts, dim, out=allocate(*_form_of(_cat_along(dim), *parts)))

    @staticmethod
    def forward(ctx: Any, dim: int, *parts: Tensor) -> Any:
        ctx.dim, ctx.sizes = dim, [part.shape[dim] for part in parts]
        return OpdockJoin.compute(dim, *parts)

    @staticmethod
    @untraced
    def backward(ctx: Any, output_grad: Tensor) -> Any:
        starts = accumulate(ctx.sizes, initial=0)
        return None, *map(partial(output_grad.narrow, ctx.dim), starts, ctx.sizes)


def _cat(run: Run, tensors: Any, dim: Any = 0, **others: Any) -> Any:
    if others or type(dim) is not int or type(tensors) not in (tuple, list) or not _suit(*tensors):
        return NotImplemented
    if len({(t.dtype, t.dim()) for t in tensors}) > 1 or not _form_of(_cat_along(dim), *tensors):
        return NotImplemented
    return record(OpdockJoin, dim, *tensors)


class OpdockSplit(torch.autograd.Function):
    """Its gradient lies as its input does, so the views before it need no copy on the way back."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, split: Any) -> Any:
        ctx.form = input.dtype, input.shape, strides_like(input.shape, input.stride())
        ctx.split = split
        return split(input)

    @staticmethod
    @untraced
    def backward(ctx: Any, *output_grads: Tensor) -> Any:
        if not all(map(kernels_suit, output_grads)):
            dummy = torch.zeros(ctx.form[1], dtype=ctx.form[0], device="cpu", requires_grad=True)
            with torch.enable_grad():
                parts = ctx.split(dummy)
            is_recorded = torch.is_grad_enabled()
            return *torch.autograd.grad(parts, dummy, output_grads, create_graph=is_recorded), None
        input_grad = allocate(*ctx.form)
        for part, output_grad in zip(ctx.split(input_grad), output_grads, strict=True):
            part.copy_(output_grad)
        return input_grad, None


def _split(function: Any, run: Run, input: Any = None, *arguments: Any, **keywords: Any) -> Any:
    if not (_suit(input) and input.requires_grad and torch.is_grad_enabled()):
        return NotImplemented
    if not all(type(value) is int for value in (*arguments, *keywords.values())):
        return NotImplemented
    return OpdockSplit.apply(input, lambda whole: function(whole, *arguments, **keywords))


for _owner in _FUNCTIONS, torch._C.TensorBase:
    for _name in "add", "mul":
        takes(_owner, _name)(partial(_arithmetic, getattr(_FUNCTIONS, _name)))
        TAKERS[getattr(operator, _name)] = TAKERS[getattr(_FUNCTIONS, _name)]
    for _name in "chunk", "unbind":
        takes(_owner, _name)(partial(_split, getattr(_owner, _name)))
takes(Tensor, "split")(partial(_split, Tensor.split))
takes(_FUNCTIONS, "cat")(_cat)
