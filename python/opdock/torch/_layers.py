"""The `forward` of each kind of accelerated module. Each can decline a call, which then goes to
the module's own."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._batch_norm import batch_norm
from ._conv import conv, has_fast_kernels
from ._memory import channels_last

ACTIVATIONS = {nn.ReLU: "relu", nn.ReLU6: "relu6", nn.SiLU: "swish", nn.Hardswish: "hard_swish"}

# Below these, the call through Python costs more than the kernel saves. PyTorch is at its best on
# pointwise layers and its worst on depthwise ones, so the others' products count for more.
LEAST_PRODUCTS, WINDOW_WEIGHT, DEPTHWISE_WEIGHT = 1 << 23, 4, 16
LEAST_ELEMENTS, LEAST_FUSED_ELEMENTS, LEAST_CHANNELS = 1 << 19, 1 << 17, 8


def _suits(input: object, weight: Tensor | None, rank: int) -> bool:
    """Whether both are plain f32 tensors on the CPU, in a call that is really to be run."""
    if not isinstance(input, Tensor) or weight is None or input.is_nested or input.dim() != rank:
        return False
    for tensor in input, weight:
        if not tensor.is_cpu or tensor.dtype != torch.float32 or tensor.layout != torch.strided:
            return False
    if torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting():
        return False
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return False
    return torch.compiler.is_compiling() or not (
        torch.jit.is_tracing() or torch.overrides.has_torch_function_variadic(input, weight)
    )


def conv_can_pay(module: Any) -> bool:
    """Whether it is of a kind that we speed up, on inputs that are large enough."""
    ins, outs, groups = module.in_channels, module.out_channels, module.groups
    if not ins or outs < 2:  # A lazy module has no input channels yet.
        return False
    channels = (ins, outs // groups) if module.transposed else (outs, ins // groups)
    sides = [16 + k * d for k, d in zip(module.kernel_size, module.dilation, strict=True)]
    none = [0] * len(sides)
    geometry = (module.stride, none, module.dilation, module.transposed, none, groups)
    return has_fast_kernels([2, ins, *sides], [*channels, *module.kernel_size], *geometry)


def _conv_pays(module: Any, input: Tensor, weight: Tensor) -> bool:
    if not _suits(input, weight, 2 + len(module.kernel_size)):
        return False
    products = input.numel() // module.in_channels * weight.numel()
    if weight.shape[-1] * weight.shape[-2] > 1:
        products *= DEPTHWISE_WEIGHT if weight.shape[1] == 1 else WINDOW_WEIGHT
    return bool(input.shape[1] == module.in_channels and products >= LEAST_PRODUCTS)


def _in_layout(output: Tensor, input: Tensor, keeps_layout: bool) -> Tensor:
    return output.contiguous() if keeps_layout and input.is_contiguous() else output


def convolve(module: Any, keeps_layout: bool, input: Tensor) -> Any:
    weight = module.weight  # A parametrization computes it at each use.
    if not _conv_pays(module, input, weight):
        return module._conv_forward(input, weight, module.bias)
    padded, sides = input, module._reversed_padding_repeated_twice
    padding = sides[-2::-2]
    if module.padding_mode != "zeros" or sides[::2] != sides[1::2]:
        mode = "constant" if module.padding_mode == "zeros" else module.padding_mode
        padded, padding = functional.pad(input, sides, mode), [0] * len(padding)
    elif not isinstance(module.padding, str):
        padding = module.padding
    geometry = (module.stride, padding, module.dilation, False, [0] * len(padding), module.groups)
    return _in_layout(conv(padded, weight, module.bias, *geometry), input, keeps_layout)


def convolve_transposed(
    module: Any, keeps_layout: bool, input: Tensor, output_size: list[int] | None = None
) -> Any:
    weight = module.weight
    if module.padding_mode != "zeros" or not _conv_pays(module, input, weight):
        return type(module).forward(module, input, output_size)
    window = (module.stride, module.padding, module.kernel_size, input.dim() - 2, module.dilation)
    extra = module._output_padding(input, output_size, *window)
    geometry = (module.stride, module.padding, module.dilation, True, extra, module.groups)
    return _in_layout(conv(input, weight, module.bias, *geometry), input, keeps_layout)


def _norm_pays(module: Any, input: Tensor, least_elements: int) -> bool:
    rank = 5 if isinstance(module, nn.BatchNorm3d) else 4
    return (
        module.training
        and module.bias is not None
        and _suits(input, module.weight, rank)
        and input.shape[1] == module.num_features >= LEAST_CHANNELS
        and input.numel() >= max(least_elements, 2 * input.shape[1])
        and input.is_contiguous(memory_format=channels_last(rank))
    )


def _normalize(module: Any, input: Tensor, activation: str) -> Tensor:
    output, mean, variance = batch_norm(input, module.weight, module.bias, module.eps, activation)
    if module.track_running_stats and module.running_mean is not None:
        pixels = input.numel() // input.shape[1]
        module.num_batches_tracked.add_(1)
        share = 1 / module.num_batches_tracked if module.momentum is None else module.momentum
        module.running_mean.lerp_(mean, share)
        module.running_var.lerp_(variance * (pixels / (pixels - 1)), share)
    return output


def normalize(module: Any, input: Tensor) -> Any:
    if _norm_pays(module, input, LEAST_ELEMENTS):
        return _normalize(module, input, "none")
    return type(module).forward(module, input)


def _is_watched(module: Any) -> bool:
    everywhere = nn.modules.module
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
        or everywhere._global_backward_hooks
        or everywhere._global_backward_pre_hooks
    )


def can_fuse(norm: nn.Module, activation: nn.Module) -> bool:
    """Neither module would be called, so neither may have a hook, or a forward of the user's."""
    return (
        type(activation) in ACTIVATIONS
        and getattr(norm.forward, "func", None) is normalize
        and "forward" not in activation.__dict__
        and not _is_watched(norm)
        and not _is_watched(activation)
    )


def run_sequence(module: nn.Sequential, input: Any) -> Any:
    layers, at = list(module), 0
    while at < len(layers):
        pair = layers[at : at + 2]
        if len(pair) == 2 and can_fuse(*pair) and _norm_pays(pair[0], input, LEAST_FUSED_ELEMENTS):
            input = _normalize(pair[0], input, ACTIVATIONS[type(pair[1])])
            at += 2
        else:
            input = pair[0](input)
            at += 1
    return input
