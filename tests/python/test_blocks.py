"""Weights with a scale for each block, and quantization in 16 bits."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from support import Weights, as_written, assert_close, assert_like_onnxruntime, one_node

import opdock


def packed(integers, bits):
    """Along the last axis, with the first in a byte's lowest bits."""
    each = 8 // bits
    padding = [(0, 0)] * (integers.ndim - 1) + [(0, -integers.shape[-1] % each)]
    groups = np.pad(integers, padding).reshape(*integers.shape[:-1], -1, each)
    return (groups << np.arange(each) * bits).sum(-1).astype("u1")


def n_bits(rng, depth, columns, bits=4, block=32, zeros=None, **attributes):
    """The node's inputs after the first, its attributes, and the real weights."""
    count = -(-depth // block)
    integers = rng.integers(0, 2**bits, (columns, count, block))
    scales = rng.uniform(-1, 1, (columns, count)).astype("f4") / 2**bits
    points = (
        rng.integers(0, 2**bits, scales.shape) if zeros else np.full(scales.shape, 2 ** (bits - 1))
    )
    points = points + rng.random(scales.shape, "f4") if zeros == "real" else points
    stored = {
        None: None,
        "whole": Weights(packed(points.astype(int), bits)),
        "real": Weights(points.astype("f4")),
    }
    reals = ((integers - points[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth].T
    attributes |= {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return [Weights(packed(integers, bits)), Weights(scales), stored[zeros]], attributes, reals


def open_session(model, options=None):
    return opdock.InferenceSession(model.SerializeToString(), options)


def rounded(x, block):
    """To 8 bits, with a scale for each block of the last axis."""
    parts = np.split(x, range(block, x.shape[-1], block), -1)
    largest = [np.abs(part).max(-1, keepdims=True) for part in parts]
    return np.concatenate(
        [np.rint(p * (127 / m)) * (m / 127) for p, m in zip(parts, largest, strict=True)], -1
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "whole", "real"])
@pytest.mark.parametrize("depth, columns, block", [(576, 192, 32), (100, 37, 16), (700, 70, 512)])
@pytest.mark.parametrize("level", [0, 1, 4])
def test_matmul_n_bits_rounds_only_at_level_four(rng, bits, zeros, depth, columns, block, level):
    weights, attributes, reals = n_bits(
        rng, depth, columns, bits, block, zeros, accuracy_level=level
    )
    bias, x = rng.standard_normal(columns, "f4"), np.zeros((1, 1, depth), "f4")
    model, _ = one_node(
        "com.microsoft.MatMulNBits", [x, *weights, None, Weights(bias)], **attributes
    )
    session = open_session(model)
    for rows in (1, 3, 40):
        x = rng.standard_normal((2, rows, depth), "f4")
        (actual,) = session.run(None, {"x0": x})
        x = rounded(x, min(block, 256)) if level == 4 else x
        assert_close(actual, (x @ reals + bias).astype("f4"), 1e-5)


@pytest.mark.parametrize(
    "bits, zeros", [(4, None), (4, "whole"), (4, "real"), (8, "whole"), (2, "whole")]
)
def test_matmul_n_bits_is_laid_out_as_in_onnxruntime(rng, bits, zeros):
    weights, attributes, _ = n_bits(rng, 80, 9, bits, 16, zeros)
    x = rng.standard_normal((5, 80), "f4")
    assert_like_onnxruntime(*one_node("com.microsoft.MatMulNBits", [x, *weights], **attributes))


@pytest.mark.parametrize(
    "damage, message",
    [
        ({"block_size": 0}, "block_size is 0"),
        ({"block_size": 24}, "power of two"),
        ({"block_size": 64}, "input 'x2'"),
        ({"K": 65}, "input 'x3'"),
        ({"K": 60}, "64|60"),
        ({"N": 2**40}, "N is"),
        ({1: lambda b: b[:, :, :-1]}, "input 'x1'"),
        ({2: lambda scales: scales[:-1]}, "input 'x2'"),
        ({3: lambda zeros: np.tile(zeros, 2)}, "input 'x3'"),
    ],
)
def test_damaged_blocks_name_the_node(rng, damage, message):
    weights, attributes, _ = n_bits(rng, 64, 8, zeros="whole")
    inputs = [np.ones((1, 64), "f4"), *weights]
    ((where, what),) = damage.items()
    if callable(what):
        inputs[where] = Weights(what(inputs[where].array))
    model, feed = one_node(
        "com.microsoft.MatMulNBits", inputs, **attributes | ({} if callable(what) else damage)
    )
    with pytest.raises(opdock.Error, match=f"'it'.*({message})"):
        open_session(model).run(None, feed)


RANGES = {
    TensorProto.INT4: (-8, 8),
    TensorProto.UINT4: (0, 16),
    TensorProto.INT8: (-128, 128),
    TensorProto.UINT8: (0, 256),
}


def dequantized_product(rng, element_type, has_zeros, scales, **attributes):
    inputs = [Weights(rng.integers(*RANGES[element_type], (75, 41)), element_type)]
    inputs += [Weights(rng.uniform(0.01, 0.1, scales).astype("f4"))]
    inputs += [Weights(rng.integers(*RANGES[element_type], scales), element_type)] * has_zeros
    model, _ = one_node("DequantizeLinear", inputs, ["w"], **attributes)
    model.graph.node.append(onnx.helper.make_node("MatMul", ["a", "w"], ["y"]))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("a", TensorProto.FLOAT, ["rows", 75])
    )
    model.graph.output[0].name = "y"
    return model


@pytest.mark.parametrize("element_type", RANGES)
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    "scales, attributes",
    [
        ((3, 41), {"axis": 0, "block_size": 32}),
        ((8, 41), {"axis": 0, "block_size": 10}),
        ((75, 3), {"axis": 1, "block_size": 16}),
        ((41,), {"axis": 1}),
        ((75,), {"axis": 0}),
        ((), {}),
    ],
)
def test_dequantized_weights_before_a_product(rng, element_type, has_zeros, scales, attributes):
    model = dequantized_product(rng, element_type, has_zeros, scales, **attributes)
    assert_like_onnxruntime(
        model, *({"a": rng.standard_normal((rows, 75), "f4")} for rows in (1, 30))
    )


def test_the_user_may_allow_rounding(rng):
    model = dequantized_product(rng, TensorProto.INT4, False, (3, 41), axis=0, block_size=32)
    options, a = opdock.SessionOptions(), rng.standard_normal((4, 75), "f4")
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "4")
    (expected,) = as_written(model).run(None, {"a": rounded(a, 32)})
    assert_close(open_session(model, options).run(None, {"a": a})[0], expected)


@pytest.mark.parametrize("element_type", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    "axis, along, width", [(0, 1, 48), (0, 1, 35), (1, 0, 48), (0, 0, 48), (1, 1, 48)]
)
def test_gather_in_four_bits(rng, element_type, has_zeros, axis, along, width):
    shape = [40, width]
    scales = [-(-size // 16) if i == along else size for i, size in enumerate(shape)]
    inputs = [
        Weights(rng.integers(*RANGES[element_type], shape), element_type),
        rng.integers(-30, 30, (2, 5)),
    ]
    inputs += [Weights(rng.random(scales, "f4"))]
    inputs += [Weights(rng.integers(*RANGES[element_type], scales), element_type)] * has_zeros
    attributes = {"gather_axis": axis, "quantize_axis": along, "block_size": 16}
    assert_like_onnxruntime(*one_node("com.microsoft.GatherBlockQuantized", inputs, **attributes))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_in_bytes(rng, bits, has_zeros):
    inputs = [
        Weights(packed(rng.integers(0, 2**bits, (40, 48)), bits)),
        rng.integers(0, 40, (2, 5)),
    ]
    inputs += [Weights(rng.random((40, 3), "f4"))]
    inputs += [Weights(packed(rng.integers(0, 2**bits, (40, 3)), bits))] * has_zeros
    assert_like_onnxruntime(
        *one_node("com.microsoft.GatherBlockQuantized", inputs, bits=bits, block_size=16)
    )


@pytest.mark.parametrize("dtype, zero", [("i2", -100), ("u2", 30000)])
@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_sixteen_bits(rng, dtype, zero, domain):
    x = 2 * rng.standard_normal((2, 3, 100), "f4")
    for shape in [(), (3,)]:
        parameters = [Weights(np.full(shape, 2**-13, "f4")), Weights(np.full(shape, zero, dtype))]
        model, feed = one_node(f"{domain}QuantizeLinear", [x, *parameters])
        (integers,) = open_session(model).run(None, feed)
        np.testing.assert_array_equal(integers, as_written(model).run(None, feed)[0], strict=True)
        assert_like_onnxruntime(
            *one_node(f"{domain}DequantizeLinear", [integers, *parameters]), tolerance=0
        )
