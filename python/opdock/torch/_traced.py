"""An accelerated convolution under torch.compile, where it becomes torch.ops.opdock.conv."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from . import _conv
from ._operators import conv
from ._taking import Left, in_forward_mode

FUNCTIONS = {function.__name__: function for function in _conv.READERS}


def _suits(input: Tensor, weight: Tensor, bias: Tensor | None, geometry: _conv.Geometry) -> bool:
    tensors = [input, weight] if bias is None else [input, weight, bias]
    if torch.is_autocast_enabled("cpu") or in_forward_mode():
        return False
    if torch._C._are_functorch_transforms_active():
        return False
    if not all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors):
        return False
    shape = tuple(map(int, weight.shape))
    channels = shape[0] if geometry.transposed else shape[1] * geometry.groups
    return (
        input.dim() == weight.dim() > 3
        and bool(input.shape[1] == channels)
        and bool(_conv.count_products(input.shape, shape, geometry) >= _conv.LEAST_PRODUCTS)
        and geometry.output_shape(input.shape, shape)[1] > 1
        and _conv.has_fast_kernels(shape, geometry)
    )


@torch.compiler.allow_in_graph  # type: ignore[misc]
def convolve(name: str, *arguments: Any, **keywords: Any) -> Any:
    """Dynamo leaves it whole. The result lies as PyTorch's would, by a copy that Inductor drops."""
    function = FUNCTIONS[name]
    try:
        input, weight, bias, geometry = _conv.READERS[function](*arguments, **keywords)
    except Left:
        return function(*arguments, **keywords)
    if not _suits(input, weight, bias, geometry):
        return function(*arguments, **keywords)
    layout = torch.channels_last if input.dim() == 4 else torch.channels_last_3d
    output = conv(input.contiguous(memory_format=layout), weight, bias, *geometry)
    stays = any(torch._prims_common.suggest_memory_format(t) == layout for t in (input, weight))
    return output if stays else output.contiguous()


class _Convolutions(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for name, function in FUNCTIONS.items():
            if func is function:
                return convolve(name, *args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _is_exporting() -> bool:
    """Called outside the trace: within it, PyTorch 2.10 says so under torch.compile too."""
    return bool(torch.compiler.is_exporting())


def call_traced(call: Any, module: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    if _is_exporting():
        return call(module, *arguments, **keywords)
    with _Convolutions():
        return call(module, *arguments, **keywords)
