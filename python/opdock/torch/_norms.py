"""Batch, group, instance and layer normalization. All but the last can take in an activation."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._activations import NONE, Activation
from ._norm_node import Norm, OpdockNorm
from ._taking import (
    LEAST_CHANNELS,
    Left,
    Run,
    need_floats,
    need_kernel,
    need_map,
    need_size,
    need_valid,
    takes,
)

LEAST_GROUP_PIXELS, LONGEST_ROW = 16, 1 << 14


def _normalize(
    norm: Norm,
    input: Tensor,
    weight: Any,
    bias: Any,
    activation: Activation = NONE,
    use_statistics: Callable[[Tensor, Tensor], None] = lambda *_: None,
) -> Any:
    shape = (input.shape[-1 if norm.is_by_rows else 1],)
    for term in weight, bias, *norm.fixed:
        need_valid(term is None or term.shape == shape)
    types = {term.dtype for term in (weight, bias, *norm.fixed) if term is not None}
    need_valid(types in ({input.dtype}, {torch.float32}, set()))
    need_valid(isinstance(norm.epsilon, float | int) and norm.epsilon > 0)
    need_kernel("group_norm")
    weight = torch.ones(shape, dtype=torch.float32, device="cpu") if weight is None else weight
    bias = torch.zeros(shape, dtype=torch.float32, device="cpu") if bias is None else bias
    if torch.is_grad_enabled():
        return OpdockNorm.apply(input, weight, bias, (norm, activation, use_statistics))
    output, mean, variance = norm.compute(input, weight, bias, activation)
    use_statistics(mean, variance)
    return output


@takes(functional, "batch_norm")
def batch_norm(
    run: Run,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    activation: Activation = NONE,
) -> Any:
    need_floats(input, running_mean, running_var, weight, bias)
    need_map(run, input)
    running = tuple(t for t in (running_mean, running_var) if t is not None)
    need_valid(len(running) == 2 or training and not running)
    need_valid(all(t.shape == input.shape[1:2] and not t.requires_grad for t in running))
    if not training:
        return _normalize(Norm(eps, fixed=running), input, weight, bias, activation)
    pixels = input.numel() // input.shape[1]
    need_valid(pixels > 1 and isinstance(momentum, float | int))

    def update(mean: Tensor, variance: Tensor) -> None:
        for average, new in zip(running, (mean, variance * (pixels / (pixels - 1))), strict=False):
            # As PyTorch's own update, this must not upset an earlier call that has saved the two.
            average.data.lerp_(new.to(average.dtype), momentum)

    return _normalize(Norm(eps), input, weight, bias, activation, update)


@takes(functional, "group_norm")
def group_norm(
    run: Run,
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    activation: Activation = NONE,
) -> Any:
    need_floats(input, weight, bias)
    need_map(run, input)
    need_valid(type(num_groups) is int and num_groups > 0 and input.shape[1] % num_groups == 0)
    if math.prod(input.shape[2:]) < LEAST_GROUP_PIXELS:
        raise Left("it has too few pixels")
    return _normalize(Norm(eps, num_groups), input, weight, bias, activation)


@takes(functional, "instance_norm")
def instance_norm(
    run: Run,
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    activation: Activation = NONE,
) -> Any:
    need_floats(input)
    if running_mean is not None or running_var is not None or not use_input_stats:
        raise Left("it has running averages")
    need_map(run, input)
    if not run.settings["channels_last"]:
        raise Left("PyTorch's result is contiguous")
    return group_norm(run, input, input.shape[1], weight, bias, eps, activation)


@takes(functional, "layer_norm")
def layer_norm(
    run: Run,
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    need_floats(input, weight, bias)
    need_size(input.numel())
    if not isinstance(normalized_shape, tuple | list) or input.shape[-1:] != (*normalized_shape,):
        raise Left("it is over more than the last axis")
    if not LEAST_CHANNELS <= input.shape[-1] <= LONGEST_ROW:
        raise Left("its rows are too short or too long")
    return _normalize(Norm(eps, 1, is_by_rows=True), input.contiguous(), weight, bias)
