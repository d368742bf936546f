"""opdock.ops, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support import ROOT, assert_close, build_plugin, run_command, run_python

import opdock
from opdock import ops


def convolve(x, w, padding=0):
    padded = np.pad(x.astype("f8"), [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2])
    windows = sliding_window_view(padded, w.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w.astype("f8"), optimize=True)


@pytest.mark.parametrize(("channels", "side"), [(3, 5), (64, 56)])
def test_conv2d(rng, channels, side):
    x = rng.standard_normal((2, channels, side, side), "f4")
    w, bias = rng.standard_normal((24, channels, 3, 3), "f4"), rng.standard_normal(24, "f4")
    expected = np.maximum(convolve(x, w, 1) + bias[:, None, None], 0).astype("f4")
    attrs = {"paddings": (1, 1), "activation": "relu", "strides": None}
    assert_close(ops.conv2d(x, w, bias, **attrs), expected)
    assert_close(
        ops.conv2d(x, bias=bias, filter=ops.constant(w[::-1].copy()[::-1]), **attrs), expected
    )
    nhwc = ops.conv2d(x.transpose(0, 2, 3, 1), w, bias, data_format="NHWC", **attrs)
    assert_close(nhwc, expected.transpose(0, 2, 3, 1))


def test_gradients_are_the_adjoints_and_can_accumulate(rng):
    x, w, dy = (rng.standard_normal(s) for s in [(2, 3, 6, 7), (4, 3, 3, 3), (2, 4, 4, 5)])
    dx, dw = ops.conv2d_grad(x, w, dy, filter_grad=True, input_grad=True)
    assert (dx * x).sum() == pytest.approx((convolve(x, w) * dy).sum()) == (dw * w).sum()
    total = dw.copy()
    assert np.shares_memory(ops.conv2d_grad(x, w, dy, filter_grad=total, accumulate=True), total)
    assert_close(total, 2 * dw)
    assert_close(ops.conv2d_grad(x, w, dy, filter_grad=True, accumulate=True), dw)
    with pytest.raises(TypeError, match="at least one of input_grad=True, filter_grad=True"):
        ops.conv2d_grad(x, w, dy)


def test_other_shapes_of_call(rng):
    a, b = rng.standard_normal((2, 4, 5), "f4")
    assert_close(ops.sum(a, b, a, scales=[1, 2, 0.1]), 1.1 * a + 2 * b)
    assert_close(ops.binary(a, 2, function="mul"), 2 * a)
    values, indices = ops.top_k(a, k=2, smallest=True)
    np.testing.assert_equal((values, indices), (np.sort(a)[:, :2], np.argsort(a)[:, :2]))
    assert_close(ops.reorder(a, output=np.float16), a.astype("f2"), 0)
    ops.activation(a, activation="clip", alpha=-np.inf, beta=0.5, output=b[::-1])
    assert_close(b[::-1], np.minimum(a, 0.5), 0)


def test_quantized_tensors(rng):
    x, w = rng.integers(0, 256, (1, 5, 4, 4), "u1"), rng.integers(-128, 128, (3, 5, 2, 2), "i1")
    scales = np.array([0.01, 0.02, 0.04])
    inputs = ops.Quantized(x, 0.5, 100), ops.constant(ops.Quantized(w, scales))
    real = convolve(0.5 * (x - 100.0), w * scales[:, None, None, None])
    assert_close(ops.conv2d(*inputs, output=np.float32), real.astype("f4"))
    stored = ops.conv2d(*inputs, output=ops.Quantized(np.uint8, 8, 128))
    assert stored.dtype == "u1" and abs(stored - np.clip(real / 8 + 128, 0, 255)).max() < 0.51


X, W = np.ones((1, 4, 5, 5), "f4"), np.ones((2, 4, 3, 3), "f4")


@pytest.mark.parametrize(
    ("inputs", "keywords", "message"),
    [
        ((X,), {}, "conv2d: the slot 'filter' is required"),
        ((X, W[:, :3]), {}, "conv2d: filter has 3 input channels"),
        ((X, W.astype("f8")), {}, "conv2d: .*filter.* f64"),
        ((X[0], W), {}, "conv2d: input has shape 4x5x5"),
        ((X, "w"), {}, "conv2d: filter must be an array"),
        ((X, W), {"stride": 2}, "unknown attribute 'stride'.*strides"),
        ((X, W), {"strides": 1.5}, "conv2d: strides"),
        ((X, W), {"strides": 2**32 + 1}, "conv2d: strides"),
        ((X, W), {"out": X}, "conv2d: out is no slot"),
        ((X, W), {"output": X}, "output has shape 1x4x5x5, but the result has 1x2x3x3"),
        ((X, W), {"output": np.broadcast_to(X, X.shape)}, "output must be writeable"),
        ((X, W), {"output": [0]}, "output must be True, a type or a NumPy array"),
        ((X, W), {"filter": W}, "got filter twice"),
        ((X,) * 9, {}, "takes 6 inputs, but got 9"),
        ((ops.Quantized(X, [1, 2], [0, 0, 0]), W), {}, "input has 2 scales and 3 zero points"),
        ((ops.Quantized(X.astype("u1"), [1, 2], axis=1), W), {}, "conv2d: input: .*2"),
    ],
)
def test_names_a_mistake(inputs, keywords, message):
    with pytest.raises((opdock.InvalidArgument, TypeError), match=message):
        ops.conv2d(*inputs, **keywords)


def test_a_constant_stays_with_its_configuration():
    with pytest.raises(ValueError, match="another context"):
        ops.Operators(threads=1).conv2d(X, ops.constant(W))


def test_lists_the_registry():
    names = {line.split()[0] for line in run_command("ops").splitlines()}
    assert len(names) > 40 and names <= set(dir(ops))
    assert "input, filter, [bias], [residual]" in ops.conv2d.__doc__
    assert "groups" in ops.conv2d.__doc__ and "relu6" in ops.conv2d.__doc__
    with pytest.raises(AttributeError, match="no enabled backend has an operator 'conv9d'"):
        _ = ops.conv9d


def test_a_plugins_operator_appears(tmp_path):
    build_plugin(ROOT / "examples/operator/snake.c", tmp_path)
    ini = tmp_path / "opdock.ini"
    ini.write_text("[plugins]\npath = .\nenable = snake, reference\n")
    code = """
import os, numpy as np
os.environ["OPDOCK_CONFIG"] = sys.argv[1]
from opdock.ops import snake
print(snake(np.float32([[[1.0]]]), alpha=2).item())
"""
    assert float(run_python(code, ini)) == pytest.approx(1 + np.sin(2) ** 2 / 2)


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    """Operators on the rarer parts of the schema API. Its `softmax` reports its attributes."""
    plugin = build_plugin(ROOT / "tests/fixtures/author.c", tmp_path_factory.mktemp("author"))
    return ops.Operators(load=str(plugin))


def test_an_operator_whose_name_is_taken_stays_within_reach(author):
    x = np.zeros(5, "f4")
    assert_close(getattr(author, "opdock:softmax")(x), x + np.float32(0.2))
    for softmax in author.softmax, getattr(author, "author:softmax"):
        assert softmax(x).tolist() == [-1, -1, 2, 3, -1]


def test_attributes_may_be_long_or_empty_lists_strings_and_arrays(author):
    x, table = np.zeros(5, "f4"), np.arange(12, dtype="f4").reshape(3, 4)[:, 1::-1]
    reported = author.softmax(x, list=range(5000), words=["a", "b", "c,d,e"], table=table)
    assert reported.tolist() == [5000, 4999, 3, 5, 8]
    assert author.softmax(x, list=[], table=[[1, 2], [3, 4]]).tolist() == [0, -1, 2, 3, 4]
    with pytest.raises(TypeError, match="softmax: words must be a str, not int"):
        author.softmax(x, words=["a", 1])


def test_a_shape_may_follow_from_a_constant_or_from_the_data(author):
    assert author.sevens(np.float32([3, 0, 9])[::2]).tolist() == [7, 7, 7]
    x, room = np.float32([1, -2, 3, -4]), np.zeros(4, "f4")
    kept = author.positives(x)
    assert kept.tolist() == [1, 3] and kept.base is None and author.positives(-abs(x)).shape == (0,)
    view, shape = author.positives(x, output=room, shape=True)
    assert view.tolist() == [1, 3] and view.base is room and shape.tolist() == [2]


def test_no_call_crashes_the_interpreter():
    code = """
import numpy as np, opdock, random, re, warnings
warnings.simplefilter("ignore")
random.seed(1)
def array():
    shape = random.choices([0, 1, 1, 2, 3, 3, 3], k=random.choice([0, 1, 2, 3, 4, 4, 4, 5]))
    dtype = random.choice(["f4"] * 6 + ["f8", "f2", "i8", "i4", "u1", "i1", "?"])
    return np.full(shape, random.choice([1, 2, -7, np.nan, 1e30])).astype(dtype).T
junk = [0, 1, 2, -1, 2**31, 2**63, 2**70, 0.5, np.nan, True, None, "", "max", [], [1, 2], [9] * 99]
ran = 0
for name in dir(opdock.ops.Operators()):
    function = getattr(opdock.ops, name)
    words = re.findall(r"(?m)^(\\w+)[=:]|\\[(\\w+)\\]", function.__doc__)
    for _ in range(100):
        inputs = random.choices([array(), array()], k=random.randint(0, 4))
        some = random.sample(words, min(len(words), random.randint(0, 2)))
        try:
            function(*inputs, **{"".join(word): random.choice(junk) for word in some})
            ran += 1
        except (opdock.Error, TypeError, MemoryError):
            pass
print(ran)
"""
    assert int(run_python(code)) > 100


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_floats_in_16_bits(rng, name):
    dtype = np.float16 if name == "float16" else pytest.importorskip("ml_dtypes").bfloat16
    x = rng.standard_normal((1, 16, 20, 20), "f4").astype(dtype)
    w = rng.standard_normal((24, 16, 3, 3), "f4")
    expected = convolve(x, w)
    rounded, wide = ops.conv2d(x, w), ops.conv2d(x, w, output=np.float32)
    assert (rounded.dtype, wide.dtype) == (dtype, np.float32)
    assert_close(wide, expected.astype("f4"))
    np.testing.assert_allclose(rounded.astype("f8"), expected, rtol=2**-8, atol=1e-3)
