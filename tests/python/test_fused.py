"""The operators of com.microsoft that ONNX Runtime's optimizers leave, beside ONNX Runtime."""

import numpy as np
import pytest
from support import Weights, as_written, assert_close, assert_like_onnxruntime, one_node

import opdock


def check(op, inputs, outputs=1, tolerance=1e-4, **attributes):
    model, feed = one_node(f"com.microsoft.{op}", inputs, outputs, **attributes)
    assert_like_onnxruntime(model, feed, tolerance=tolerance)


@pytest.fixture
def real(rng):
    return lambda *shape: rng.standard_normal(shape, "f4")


@pytest.mark.parametrize(
    "op, has_bias, attributes",
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 1.0}),
    ],
)
def test_gelus(real, op, has_bias, attributes):
    check(op, [3 * real(2, 5, 40)] + [Weights(real(40))] * has_bias, **attributes)


ACTIVATIONS = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.3], "HardSigmoid": [0.1, 0.4]}


@pytest.mark.parametrize("name, parameters", [*ACTIVATIONS.items(), ("Clip", [-0.5, 1.5])])
@pytest.mark.parametrize("has_addend", [False, True])
def test_fused_conv(real, name, parameters, has_addend):
    inputs = [real(2, 6, 9, 8), Weights(real(10, 3, 3, 3) / 4), Weights(real(10))]
    given = {"activation_params": parameters} if parameters else {}
    inputs += [real(2, 10, 5, 4)] * has_addend
    check("FusedConv", inputs, activation=name, group=2, pads=[1] * 4, strides=[2, 2], **given)


@pytest.mark.parametrize("name, parameters", ACTIVATIONS.items())
def test_fused_gemm(real, name, parameters):
    given = dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))
    inputs = [real(7, 20), Weights(real(9, 20)), Weights(real(9))]
    check("FusedGemm", inputs, activation=name, alpha=0.3, beta=2.0, transB=1, **given)


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul(real, flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    attributes = {name: flags >> i & 1 for i, name in enumerate(names)}

    def stored(x, letter):
        x = x.swapaxes(-1, -2) if attributes[f"trans{letter}"] else x
        return (np.moveaxis(x, -2, 0) if attributes[f"transBatch{letter}"] else x).copy()

    operands = [stored(real(2, 3, 4, 5), "A"), stored(real(2, 3, 5, 6), "B")]
    check("FusedMatMul", operands, alpha=0.25, **attributes)


def quantized_weights(rng, dtype, shape, scales):
    limits = np.iinfo(dtype)
    return [
        Weights(rng.integers(limits.min, limits.max + 1, shape).astype(dtype)),
        Weights(rng.uniform(1e-3, 3e-3, scales).astype("f4")),
        Weights((rng.integers(-3, 4, scales) + (limits.min + 128)).astype(dtype)),
    ]


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("scales", [(), (24,)])
def test_products_in_int8(rng, real, dtype, scales):
    b, scale, zero = quantized_weights(rng, dtype, (40, 24), scales)
    check("DynamicQuantizeMatMul", [real(2, 5, 40), b, scale, zero, Weights(real(24))])
    a = rng.integers(0, 256, (2, 5, 40)).astype("u1")
    a_scale, a_zero = np.array(0.02, "f4"), np.array(100, "u1")
    check("MatMulIntegerToFloat", [a, b, a_scale, scale, a_zero, zero, Weights(real(24))])
    check("MatMulIntegerToFloat", [a, b, a_scale, scale])


@pytest.mark.parametrize("direction, count", [("forward", 1), ("bidirectional", 2)])
@pytest.mark.parametrize("per_gate", [False, True])
def test_dynamic_lstm_is_the_float_one_on_its_weights(rng, real, direction, count, per_gate):
    """ONNX Runtime also rounds the input and the state, so it is only near."""
    scales = (count, 64) if per_gate else (count,)
    w, r = (quantized_weights(rng, "i1", (count, size, 64), scales) for size in (12, 16))
    for _, _, zero in (w, r):
        zero.array[...] = 0
    x, bias, attributes = (
        real(7, 2, 12),
        Weights(real(count, 128)),
        {"hidden_size": 16, "direction": direction},
    )
    inputs = [x, w[0], r[0], bias, None, None, None, None, *w[1:], *r[1:]]
    model, feed = one_node("com.microsoft.DynamicQuantizeLSTM", inputs, 3, **attributes)
    assert_like_onnxruntime(model, feed, tolerance=2e-2)
    reals = [Weights(q.array.swapaxes(1, 2) * s.array.reshape(count, -1, 1)) for q, s, _ in (w, r)]
    plain, _ = one_node("LSTM", [x, *reals, bias], 3, **attributes)
    ours = opdock.InferenceSession(model.SerializeToString()).run(None, feed)
    for actual, expected in zip(ours, as_written(plain).run(None, feed), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("skip", [(2, 5, 48), (1, 5, 48), (5, 48)])
def test_skip_norms(real, skip):
    x, outputs = [real(2, 5, 48), real(*skip)], ["y", "", "", "sum"]
    gamma, beta, bias = (Weights(real(48)) for _ in range(3))
    check("SkipLayerNormalization", [*x, gamma, beta, bias], outputs, epsilon=0.1)
    check("SkipLayerNormalization", [*x, gamma])
    check("SkipSimplifiedLayerNormalization", [*x, gamma, bias], outputs, epsilon=0.1)
    assert_like_onnxruntime(*one_node("SimplifiedLayerNormalization", [x[0], gamma], epsilon=0.1))


def test_embedding_norms(rng, real):
    ids, segments, places = (rng.integers(0, n, (2, 6)).astype("i4") for n in (30, 2, 10))
    mask = (np.arange(6) < [[6], [4]]).astype("i4")
    shapes = [(30, 32), (10, 32), (2, 32), (32,), (32,)]
    words, positions, kinds, *norm = tables = [Weights(real(*shape)) for shape in shapes]
    check("EmbedLayerNormalization", [ids, segments, *tables, mask], 3)
    check("EmbedLayerNormalization", [ids, None, words, positions, None, *norm, None, places], 2)
    parts = zip(*(quantized_weights(rng, "u1", shape, ()) for shape in shapes), strict=True)
    check(
        "QEmbedLayerNormalization",
        [ids, segments, *next(parts), mask, *next(parts), *next(parts)],
        2,
    )


def masks(queries, keys):
    open_keys = (np.arange(keys) < [[keys], [keys - 2]]).astype("i4")
    return {
        "none": None,
        "ends": np.int32([keys, keys - 2]),
        "ends and starts": np.int32([keys, keys - 2, 0, 1]),
        "by key": open_keys,
        "by query": np.tril(np.ones((2, queries, keys), "i4"), keys - queries) * open_keys[:, None],
    }


@pytest.mark.parametrize("mask", masks(1, 3))
@pytest.mark.parametrize("is_causal, past", [(0, 0), (0, 3), (1, 0), (1, 3)])
def test_attention(rng, real, mask, is_causal, past):
    mask, cache = masks(5, 5 + past)[mask], real(2, 2, 4, past, 8) if past else None
    x, bias, attributes = (
        real(2, 5, 24),
        Weights(real(96)),
        {"num_heads": 4, "unidirectional": is_causal},
    )
    check("Attention", [x, Weights(real(24, 96) / 5), bias, mask, cache], 2, **attributes)
    w, scale, zero = quantized_weights(rng, "i1", (24, 96), (96,))
    x, x_scale, x_zero = (
        rng.integers(0, 256, x.shape).astype("u1"),
        np.array(0.02, "f4"),
        np.array(120, "u1"),
    )
    check("QAttention", [x, w, bias, x_scale, scale, mask, x_zero, zero, cache], 2, **attributes)


def test_attention_with_other_sizes_a_bias_and_a_scale(real):
    inputs = [
        real(2, 5, 24),
        Weights(real(24, 80) / 5),
        Weights(real(80)),
        None,
        None,
        real(1, 4, 5, 5),
    ]
    check("Attention", inputs, num_heads=4, qkv_hidden_sizes=[32, 32, 16], scale=0.2)


@pytest.mark.parametrize("mask", ["none", "ends", "by key", "by query"])
@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("queries, past", [(5, 0), (5, 3), (1, 4)])
def test_multi_head_attention(real, mask, is_causal, queries, past):
    keys = queries + past
    inputs = [real(2, queries, 32) for _ in "qkv"] + [Weights(real(96)), masks(queries, keys)[mask]]
    inputs += [real(2, 1, queries, keys)] + [real(2, 4, past, 8) for _ in "kv" if past]
    check("MultiHeadAttention", inputs, 3, num_heads=4, unidirectional=is_causal)


def test_multi_head_attention_across(real):
    with pytest.raises(opdock.Unsupported, match="differ in length"):
        check(
            "MultiHeadAttention", [real(2, n, 32) for n in (3, 7, 7)], num_heads=4, unidirectional=1
        )
    attributes = {"num_heads": 4}

    check(
        "MultiHeadAttention",
        [real(2, 3, 32), real(2, 7, 32), real(2, 7, 16), Weights(real(80))],
        **attributes,
    )
    check(
        "MultiHeadAttention",
        [real(2, 3, 32), real(2, 4, 7, 8), real(2, 4, 7, 8), Weights(real(96))],
        **attributes,
    )


def angles(rng, pairs):
    turns = rng.uniform(0, 7, (40, pairs)).astype("f4")
    return [Weights(np.cos(turns)), Weights(np.sin(turns))]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 5, 64), (2, 4, 5, 16)])
def test_rotary_embedding(rng, real, interleaved, shape):
    for positions in (np.int64([3]), rng.integers(0, 40, (2, 5))):
        inputs = [real(*shape), positions]
        check("RotaryEmbedding", inputs + angles(rng, 8), interleaved=interleaved)
        some = {"num_heads": 4, "rotary_embedding_dim": 8}
        check("RotaryEmbedding", inputs + angles(rng, 4), interleaved=interleaved, **some)


def grouped(rng, real, pasts, length, room, is_packed=False, **attributes):
    batch = len(pasts)
    qkv = (
        [real(batch, length, 128), None, None]
        if is_packed
        else [real(batch, length, n) for n in (64, 32, 32)]
    )
    inputs = qkv + [real(batch, 2, room, 16) for _ in "kv"]
    inputs += [np.int32(pasts) + (length - 1), np.array(max(pasts) + length, "i4")]
    inputs += angles(rng, 8) if attributes.get("do_rotary") else []
    return one_node(
        "com.microsoft.GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2, **attributes
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"is_packed": True, "do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 3},
        {"softcap": 2.0, "scale": 0.5},
    ],
)
def test_group_query_attention(rng, real, attributes):
    steps = [([0, 0], 6, 0), ([6, 6], 1, 6), ([7, 7], 1, 7), ([8], 3, 8), ([9, 4], 1, 9)]
    models, feeds = zip(*(grouped(rng, real, *step, **attributes) for step in steps), strict=True)
    assert_like_onnxruntime(models[0], *feeds)


def test_group_query_attention_in_a_cache_with_room(rng, real):
    model, feed = grouped(rng, real, [5, 3], 1, 12, do_rotary=1)
    ours = opdock.InferenceSession(model.SerializeToString()).run(None, feed)
    for actual, expected in zip(ours, as_written(model).run(None, feed), strict=True):
        assert_close(actual, expected)


def test_group_query_attention_on_a_padded_prompt(rng, real):
    model, feed = grouped(rng, real, [0, 0], 6, 0, do_rotary=1)
    feed["x5"] = np.int32([5, 3])
    assert_like_onnxruntime(model, feed)


@pytest.mark.parametrize("last", [-3, 7, 2**31 - 1])
def test_a_length_outside_the_cache_names_the_node(rng, real, last):
    model, feed = grouped(rng, real, [6], 1, 6)
    with pytest.raises(opdock.Error, match="'it'.*seqlens_k"):
        opdock.InferenceSession(model.SerializeToString()).run(
            None, feed | {"x5": np.int32([last])}
        )


def test_caches_of_different_lengths_name_the_node(rng, real):
    model, feed = grouped(rng, real, [6], 1, 6)
    with pytest.raises(opdock.Error, match="'it'.*differ in shape"):
        opdock.InferenceSession(model.SerializeToString()).run(
            None, feed | {"x4": real(1, 2, 5, 16)}
        )
