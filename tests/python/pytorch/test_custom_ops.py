"""torch.ops.opdock, against PyTorch's own operators in f64."""

import random

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.nn import functional

import opdock.torch

ours = torch.ops.opdock
ACTIVATIONS = {"none": lambda x: x, "relu": functional.relu, "relu6": functional.relu6}
ACTIVATIONS |= {"swish": functional.silu, "hard_swish": functional.hardswish}


def leaves(dtype, *shapes):
    return [s and torch.randn(s, dtype=dtype, requires_grad=True) for s in shapes]


def draw_conv(seed, dtype, widest=2):
    """By turns dense, grouped and depthwise, plain and transposed, 2-D and 3-D."""
    draw, _ = random.Random(seed), torch.manual_seed(seed)
    groups, transposed, axes = 1 + seed % 3, bool(seed // 3 % 2), 2 + (seed // 6 % 3 == 2)
    ins, outs = 1 if groups == 3 else draw.randint(2, widest), draw.randint(1, widest)
    window, stride, dilation = ([draw.randint(1, n) for _ in range(axes)] for n in (3, 2, 2))
    padding = [draw.randint(0, k // 2) for k in window]
    extra = [draw.randrange(s) * transposed for s in stride]
    sides = [(k - 1) * d + draw.randint(2, widest) for k, d in zip(window, dilation, strict=True)]
    channels = (ins * groups, outs) if transposed else (outs * groups, ins)
    bias = (outs * groups,) if draw.random() < 0.7 else None
    tensors = leaves(dtype, (1 + seed % 2, ins * groups, *sides), (*channels, *window), bias)
    return tensors, (stride, padding, dilation, transposed, extra, groups)


def assert_same_with_gradients(function, reference, tensors):
    exact = [t if t is None else t.detach().double().requires_grad_() for t in tensors]
    actual, expected = function(*tensors), reference(*exact)
    dy = torch.randn(expected.shape)
    results = [
        [y, *torch.autograd.grad(y, [t for t in inputs if t is not None], dy.to(y.dtype))]
        for y, inputs in [(actual, tensors), (expected, exact)]
    ]
    for a, e in zip(*results, strict=True):
        assert a.shape == e.shape and (a - e).abs().max() <= 1e-4 * e.abs().max()


@pytest.mark.filterwarnings("ignore:.*will be slow")
@pytest.mark.parametrize("seed", range(54))
def test_conv_matches_pytorch(seed):
    tensors, geometry = draw_conv(seed, torch.float32, widest=18)
    assert_same_with_gradients(
        lambda *t: ours.conv(*t, *geometry), lambda *t: torch.convolution(*t, *geometry), tensors
    )


@pytest.mark.parametrize("seed", range(18))
def test_conv_passes_gradcheck_and_gradgradcheck(seed):
    tensors, geometry = draw_conv(seed, torch.float64)
    assert gradcheck(lambda *t: ours.conv(*t, *geometry), tensors)
    assert gradgradcheck(lambda *t: ours.conv(*t, *geometry), tensors)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 12])
def test_conv_passes_opcheck(seed):
    (x, w, bias), geometry = draw_conv(seed, torch.float32)
    torch.library.opcheck(ours.conv.default, (x, w, bias, *geometry))
    dy = torch.randn_like(ours.conv(x, w, bias, *geometry), requires_grad=True)
    wanted = [seed != 1, seed != 2, seed != 3]
    torch.library.opcheck(ours.conv_grad.default, (x, w, dy, *geometry, wanted))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_batch_norm(activation):
    def function(*tensors):
        return ours.batch_norm(*tensors, 1e-3, activation)[0]

    def reference(x, weight, bias):
        normal = functional.batch_norm(x, None, None, weight, bias, True, 0, 1e-3)
        return ACTIVATIONS[activation](normal)

    torch.manual_seed(0)
    tensors = leaves(torch.float32, (4, 20, 14, 14), (20,), (20,))
    assert_same_with_gradients(function, reference, tensors)
    small = leaves(torch.float64, (2, 3, 2, 3), (3,), (3,))
    assert gradcheck(function, small) and gradgradcheck(function, small)
    torch.library.opcheck(ours.batch_norm.default, (*tensors, 1e-3, activation))
    plain = [t.detach() for t in tensors]
    output, *statistics = ours.batch_norm(*plain, 1e-3, activation)
    arguments = (*plain, *statistics, output, 1e-3, activation)
    torch.library.opcheck(ours.batch_norm_grad.default, arguments)


def test_mistakes_are_named():
    x, w = torch.ones(1, 4, 5, 5), torch.ones(2, 4, 3, 3)
    geometry = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1)
    for tensors, message in [
        ((x, w[:, :3], None), "filter has 3 input channels"),
        ((x, w.double(), None), "f64"),
        ((x.int(), w.int(), None), "input must be floats"),
        ((x[0], w, None), "2 spatial axes"),
        ((x, w, torch.ones(3)), "bias"),
        ((x[..., :1], w, None), "conv2d: "),
    ]:
        with pytest.raises(opdock.InvalidArgument, match=message):
            ours.conv(*tensors, *geometry)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tangent_is_refused_and_not_dropped():
    x, w = torch.ones(1, 4, 5, 5), torch.ones(2, 4, 3, 3)
    with forward_ad.dual_level(), pytest.raises(opdock.Unsupported, match="forward-mode"):
        ours.conv(forward_ad.make_dual(x, x), w, None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)


def test_a_session_reads_tensors_in_place():
    from support import assert_close, small_network

    session = opdock.InferenceSession(small_network().SerializeToString())
    image = torch.randn(2, 9, 8, 3).permute(0, 3, 1, 2)
    expected = session.run(None, {"image": image.numpy().copy()})[0]
    assert_close(session.run(None, {"image": image})[0], expected)
    for unreadable in image.clone().requires_grad_(), image.bfloat16(), image.to("meta"):
        with pytest.raises(opdock.InvalidArgument, match="input 'image'"):
            session.run(None, {"image": unreadable})
    negated = torch.complex(image, -image).conj().imag
    assert negated.is_neg()
    assert_close(session.run(None, {"image": negated})[0], expected)
