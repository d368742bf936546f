"""What hard data costs the kernels that guard their sums, on one thread.

A cell is a kernel's time over that of `direct` on the same data. The other backends have no plain
kernel, so theirs is over their own time on normal data. It needs the Python package, from a
build that has gemm_cpu: PYTHONPATH=build/python/site.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from opdock import _op, ops

RANDOM = np.random.default_rng(0)


class Layer(NamedTuple):
    kernel: str
    inputs: int
    outputs: int
    side: int
    taps: int = 3
    stride: int = 1
    batch: int = 1
    mode: str = "constant weights"  # Or "changing weights", or "filter gradient".


LAYERS = [
    Layer("winograd_6x6", 64, 64, 56),
    Layer("winograd_6x6", 64, 64, 56, mode="changing weights"),
    Layer("winograd_4x4", 256, 256, 14),
    Layer("winograd_4x4", 256, 256, 14, batch=8, mode="changing weights"),
    Layer("winograd_2x2", 512, 512, 7),
    Layer("winograd_5x5", 32, 64, 56, taps=7),
    Layer("polyphase_5x5", 3, 64, 224, taps=7, stride=2),
    Layer("polyphase_5x5", 16, 32, 160, stride=2),
    Layer("polyphase_5x5", 64, 128, 56, stride=2),
    Layer("paired", 256, 64, 56, taps=1),
    Layer("paired", 512, 1024, 14, taps=1),
    Layer("paired", 512, 1024, 14, taps=1, batch=8, mode="changing weights"),
    Layer("winograd_4x4", 64, 64, 28, batch=8, mode="filter gradient"),
    Layer("depthwise_simd", 144, 144, 14, batch=4, mode="filter gradient"),
    Layer("gemm_cpu", 64, 64, 28),
    Layer("gemm_cpu", 64, 64, 28, mode="filter gradient"),
]


def some(shape: tuple[int, ...], share: float) -> Any:
    return RANDOM.random(shape) < share


def some_pixels(x: Any, share: float) -> Any:
    return some((*x.shape[:3], 1), share)


def masked(x: Any) -> Any:
    """Half of the 5x5 squares are 0."""
    squares = some_pixels(x, 0.5).repeat(5, 1).repeat(5, 2)
    return x * squares[:, : x.shape[1], : x.shape[2]]


def infinite_in_each_row(w: Any) -> Any:
    rows = w.reshape(len(w), -1).copy()
    rows[np.arange(len(rows)), RANDOM.integers(rows.shape[1], size=len(rows))] = np.inf
    return rows.reshape(w.shape)


# From a normal input and normal weights, which for a filter gradient are output_grad.
DATA: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "Normal": lambda x, w: (x, w),
    "Masked": lambda x, w: (masked(x), w),
    "Sparse": lambda x, w: (x * some(x.shape, 0.01), w),
    "One-hot": lambda x, w: (x == x.max(3, keepdims=True), w),
    "Wide range": lambda x, w: (x * 10 ** RANDOM.uniform(-4, 4, (*x.shape[:3], 1)), w),
    "Some NaN": lambda x, w: (np.where(some_pixels(x, 0.01), np.nan, x), w),
    "All NaN": lambda x, w: (x * np.nan, w * np.nan),
    "Some infinite": lambda x, w: (np.where(some_pixels(x, 0.01), np.inf, x), w),
    "Pruned weights": lambda x, w: (x, w * some(w.shape, 0.1)),
    "Infinite weights": lambda x, w: (x, infinite_in_each_row(w)),
}


def aligned(values: Any) -> Any:
    """In f32, and starting on a cache line as a network's tensors do."""
    room = np.empty(values.size + 16, np.float32)
    array = room[-room.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    array[...] = values
    return array


def runner(layer: Layer, kernel: str, data: str) -> Callable[[], object]:
    """`kernel` is one of dense_simd's, or another backend."""
    choice = (
        kernel if kernel in ("depthwise_simd", "gemm_cpu") else f"dense_simd:{kernel}".rstrip(":")
    )
    op = "depthwise_conv2d" if kernel == "depthwise_simd" else "conv2d"
    text = f"[runtime]\nfallback = false\n[priority]\n{op} = {choice}\n{op}_grad = {choice}"
    own = ops.Operators(threads=1, config_text=text, load=choice.split(":")[0])
    groups, padding = layer.inputs if kernel == "depthwise_simd" else 1, (layer.taps - 1) // 2
    attrs = {"strides": layer.stride, "paddings": padding, "groups": groups, "data_format": "NHWC"}
    side = (layer.side + 2 * padding - layer.taps) // layer.stride + 1
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
    x, w, y = (
        aligned(RANDOM.standard_normal(shape, np.float32))
        for shape in [
            (layer.batch, layer.side, layer.side, layer.inputs),
            (layer.outputs, layer.inputs // groups, layer.taps, layer.taps),
            (layer.batch, side, side, layer.outputs),
        ]
    )
    if layer.mode == "filter gradient":
        x, y = map(aligned, DATA[data](x, y))
        result = aligned(w)
        return lambda: own.conv2d_grad(x, w, y, filter_grad=result, **attrs)
    x, w = map(aligned, DATA[data](x, w))
    weights = own.constant(w) if layer.mode == "constant weights" else w
    return lambda: own.conv2d(x, weights, output=y, **attrs)


def ratio(layer: Layer, data: str, rounds: int) -> float:
    """The median of the rounds. Python's part of a call is left out of the time."""
    is_dense = layer.kernel not in ("depthwise_simd", "gemm_cpu")
    plain = runner(layer, "direct", data) if is_dense else runner(layer, layer.kernel, "Normal")
    times: list[float] = []
    run = _op.Op.run

    def timed(*arguments: Any) -> None:
        run(*arguments)
        start = time.thread_time()
        run(*arguments)
        times.append(time.thread_time() - start)

    with mock.patch.object(_op.Op, "run", timed):
        for call in [runner(layer, layer.kernel, data), plain] * rounds:
            call()
    return float(np.median(np.divide(times[::2], times[1::2])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    print(f"| Kernel | Layer | {' | '.join(DATA)} |\n|{'---|' * (2 + len(DATA))}")
    for layer in LAYERS:
        name = f"{layer.taps}x{layer.taps}{f'/{layer.stride}' * (layer.stride > 1)}, "
        name += f"{layer.inputs} to {layer.outputs}, {layer.batch}x{layer.side}x{layer.side}"
        name += f", {layer.mode}" * (layer.mode != "constant weights")
        cells = " | ".join(f"{ratio(layer, data, rounds):.2f}" for data in DATA)
        print(f"| `{layer.kernel}` | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
