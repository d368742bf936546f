"""The `forward` of each kind of accelerated module. Each can decline a call, which then goes to
the module's own."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._errors import InvalidArgument
from ._batch_norm import batch_norm
from ._conv import conv, has_fast_kernels
from ._custom import in_forward_mode
from ._patches import is_unpatched

ACTIVATIONS = {nn.ReLU: "relu", nn.ReLU6: "relu6", nn.SiLU: "swish", nn.Hardswish: "hard_swish"}

# Below these, the call through Python costs more than the kernel saves. PyTorch is at its best on
# pointwise layers and its worst on depthwise ones, so the others' products count for more.
LEAST_PRODUCTS, WINDOW_WEIGHT, DEPTHWISE_WEIGHT = 1 << 23, 4, 16
LEAST_ELEMENTS, LEAST_FUSED_ELEMENTS, LEAST_CHANNELS = 1 << 19, 1 << 17, 8


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _is_exporting() -> bool:
    """Called outside the trace: within it, PyTorch 2.10 says so under torch.compile too."""
    return bool(torch.compiler.is_exporting())


def _suits(input: object, weight: Tensor | None, rank: int) -> bool:
    """Whether both are plain f32 tensors on the CPU, in a call that is really to be run."""
    if not isinstance(input, Tensor) or weight is None or input.is_nested or input.dim() != rank:
        return False
    for tensor in input, weight:
        if not tensor.is_cpu or tensor.dtype != torch.float32 or tensor.layout != torch.strided:
            return False
    if torch.is_autocast_enabled("cpu") or _is_exporting():
        return False
    if torch._C._are_functorch_transforms_active() or in_forward_mode():
        return False
    return torch.compiler.is_compiling() or not (
        torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch.overrides.has_torch_function_variadic(input, weight)
    )


def dispatch(function: Any, module: Any, known: type, *arguments: Any, **keywords: Any) -> Any:
    """Runs `function`, unless the module has been patched, or given another class than `known`."""
    if type(module) is known and is_unpatched(module):
        return function(module, *arguments, **keywords)
    return type(module).forward(module, *arguments, **keywords)


def __getattr__(name: str) -> Any:
    """A pickle from opdock 0.1 asks for `enter` here, before any of its modules that have one gets
    its state."""
    if name != "enter":
        raise AttributeError(name)
    from ._binding import expect_old_pickles

    return expect_old_pickles()


def function_of(module: nn.Module) -> Any:
    """The function in this file that is the module's `forward`, or None."""
    forward: Any = module.forward
    if getattr(forward, "func", None) is not dispatch:
        return None
    function, owner, known = forward.args
    return function if owner is module and known is type(module) else None


def _per_axis(value: Any, axes: int) -> list[int]:
    """One value may stand for all."""
    values = [*value] if isinstance(value, (tuple, list)) else [value]
    return values * axes if len(values) == 1 else values


def conv_can_pay(module: Any) -> bool:
    """Whether it is of a kind that we speed up, on inputs that are large enough."""
    ins, outs, groups = module.in_channels, module.out_channels, module.groups
    if not ins or outs < 2:  # A lazy module has no input channels yet.
        return False
    window, none = module.kernel_size, [0] * len(module.kernel_size)
    stride, dilation = (_per_axis(v, len(window)) for v in (module.stride, module.dilation))
    channels = (ins, outs // groups) if module.transposed else (outs, ins // groups)
    sides = [16 + max(window) * max(dilation)] * len(window)
    geometry = (stride, none, dilation, module.transposed, none, groups)
    try:
        return has_fast_kernels([2, ins, *sides], [*channels, *window], *geometry)
    except InvalidArgument:  # PyTorch has its own words for that, if the module is ever called.
        return False


def _conv_pays(module: Any, input: Tensor, weight: Tensor) -> bool:
    if not _suits(input, weight, 2 + len(module.kernel_size)):
        return False
    products = input.numel() // module.in_channels * weight.numel()
    if weight.shape[-1] * weight.shape[-2] > 1:
        products *= DEPTHWISE_WEIGHT if weight.shape[1] == 1 else WINDOW_WEIGHT
    return bool(input.shape[1] == module.in_channels and products >= LEAST_PRODUCTS)


def _pad(module: Any, input: Tensor, weight: Tensor, dilation: list[int]) -> tuple[Tensor, Any]:
    """Does the padding that `conv` cannot, and returns the rest."""
    if module.padding_mode != "zeros":
        return functional.pad(
            input, module._reversed_padding_repeated_twice, module.padding_mode
        ), 0
    if module.padding != "same":
        return input, 0 if module.padding == "valid" else module.padding
    totals = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)]
    odd = [side for total in reversed(totals) for side in (0, total % 2)]
    return functional.pad(input, odd) if any(odd) else input, [total // 2 for total in totals]


def _convolve(module: Any, input: Tensor, weight: Tensor, padding: Any, extra: Any) -> Tensor:
    axes = input.dim() - 2
    window = [_per_axis(value, axes) for value in (module.stride, padding, module.dilation)]
    rest = (module.transposed, _per_axis(extra, axes), module.groups)
    output: Tensor = conv(input, weight, module.bias, *window, *rest)
    return output


def _in_layout(output: Tensor, input: Tensor, keeps_layout: bool) -> Tensor:
    is_channels_last = input.stride(1) == 1 and not input.is_contiguous()
    return output.contiguous() if keeps_layout and not is_channels_last else output


def convolve(keeps_layout: bool, module: Any, input: Tensor) -> Any:
    weight = module.weight  # A parametrization computes it at each use, and may keep state.
    if not _conv_pays(module, input, weight):
        return module._conv_forward(input, weight, module.bias)
    padded, padding = _pad(module, input, weight, _per_axis(module.dilation, input.dim() - 2))
    return _in_layout(_convolve(module, padded, weight, padding, 0), input, keeps_layout)


def convolve_transposed(
    keeps_layout: bool, module: Any, input: Tensor, output_size: list[int] | None = None
) -> Any:
    if module.padding_mode != "zeros":
        return type(module).forward(module, input, output_size)
    weight, axes = module.weight, len(module.kernel_size)
    window = (module.stride, module.padding, module.kernel_size, axes, module.dilation)
    extra = module._output_padding(input, output_size, *window)
    if not _conv_pays(module, input, weight):
        own = functional.conv_transpose2d if axes == 2 else functional.conv_transpose3d
        return own(input, weight, module.bias, *window[:2], extra, module.groups, module.dilation)
    return _in_layout(_convolve(module, input, weight, module.padding, extra), input, keeps_layout)


def _norm_pays(module: Any, input: Tensor, least_elements: int) -> bool:
    rank = 5 if isinstance(module, nn.BatchNorm3d) else 4
    return (
        module.training
        and module.bias is not None
        and (module.running_mean is None) == (module.num_batches_tracked is None)
        and _suits(input, module.weight, rank)
        and input.shape[1] == module.num_features >= LEAST_CHANNELS
        and input.numel() >= max(least_elements, 2 * input.shape[1])
        and input.movedim(1, -1).is_contiguous()  # Channels-last, even with symbolic sizes.
    )


def _normalize(module: Any, input: Tensor, activation: str) -> Tensor:
    output, mean, variance = batch_norm(input, module.weight, module.bias, module.eps, activation)
    if module.track_running_stats and module.running_mean is not None:
        pixels = input.numel() // input.shape[1]
        module.num_batches_tracked.add_(1)
        share = 1 / module.num_batches_tracked if module.momentum is None else module.momentum
        # As PyTorch's own update, this must not upset an earlier call that has saved the two.
        module.running_mean.data.lerp_(mean, share)
        module.running_var.data.lerp_(variance * (pixels / (pixels - 1)), share)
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
        and (getattr(activation, "min_val", 0), getattr(activation, "max_val", 6)) == (0, 6)
        and function_of(norm) is normalize
        and "forward" not in activation.__dict__
        and is_unpatched(norm)
        and is_unpatched(activation)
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
