"""Each kind of layer that opdock takes, against PyTorch in f64."""

import copy
import random
from functools import partial

import pytest
import torch
import torchvision
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch_support import (
    Calls,
    after_conv,
    assert_near,
    assert_runs_alike,
    assert_same_gradients,
    assert_trains_alike,
    block,
    conv,
    image,
    ours_in,
)

from opdock.torch import accelerate


def large(function, *parts):
    """`function` gets a map of 4 x 64 x 32 x 32."""
    return nn.Sequential(conv(16, 64), Calls(function, *parts))


def signal(*layers):
    return nn.Sequential(nn.Flatten(2), nn.Conv1d(16, 32, 5, padding=2), *layers)


def tokens(*layers):
    return nn.Sequential(nn.Flatten(1), nn.Unflatten(1, (128, 128)), *layers)


def heads(function, *parts):
    """`function` gets three views of 4 heads, 128 tokens and 32 channels."""

    def attend(*arguments):
        *parts, x = arguments
        return function(*parts, *x.unflatten(2, (3, 4, 32)).permute(2, 0, 3, 1, 4))

    return tokens(nn.Linear(128, 384), Calls(attend, *parts))


def trained(norm):
    for tensor in (*norm.parameters(), *norm.buffers()):
        if tensor.is_floating_point():
            tensor.data.uniform_(0.5, 2)
    return norm


def residual(first, norm, x):
    y = norm(first(x))
    y += x
    return y.relu_()


sdpa = F.scaled_dot_product_attention
PADDING = (torch.arange(128) < torch.tensor([128, 100, 7, 0])[:, None])[:, None, None]
weight_norm = nn.utils.parametrizations.weight_norm

TAKEN = [
    (lambda: nn.Conv2d(16, 32, (3, 5), (2, 1), (0, 2), (1, 2)), "Convolution"),
    (lambda: nn.Conv2d(16, 64, 3, groups=2), "Convolution"),
    (lambda: nn.Conv2d(16, 32, 5, groups=16), "Convolution"),
    (lambda: nn.Conv2d(16, 16, 3, 2, 1, groups=16), "Convolution"),
    (lambda: nn.Conv2d(16, 16, (3, 5), padding="same"), "Convolution"),
    (lambda: nn.Conv2d(16, 16, (2, 3), padding="same"), "Convolution"),
    (lambda: nn.Conv2d(16, 16, 3, padding="valid"), "Convolution"),
    (lambda: nn.Conv2d(16, 16, 3, padding=(1, 2), padding_mode="reflect"), "Convolution"),
    (lambda: nn.Conv2d(16, 32, 3, stride=(2,)), "Convolution"),
    (lambda: nn.ConvTranspose2d(16, 24, 3, 2, 1, output_padding=(1, 0)), "Convolution"),
    (lambda: nn.Sequential(nn.Unflatten(2, (4, 8)), nn.Conv3d(16, 16, 3)), "Convolution"),
    (lambda: weight_norm(nn.Conv2d(16, 16, 3)), "Convolution"),
    (lambda: Calls(lambda w, x: F.conv2d(input=x, weight=w), conv().weight), "Convolution"),
    (lambda: signal(nn.Conv1d(32, 32, 3, dilation=4, groups=32)), "Convolution Convolution"),
    (lambda: signal(nn.ConvTranspose1d(32, 8, 8, 4, 2)), "Convolution Convolution"),
    (lambda: signal(trained(nn.BatchNorm1d(32)), nn.MaxPool1d(4)), "Convolution Norm Pool"),
    (lambda: signal(nn.GroupNorm(1, 32), nn.AvgPool1d(5, 2, 2)), "Convolution Norm Pool"),
    (lambda: signal(nn.AdaptiveAvgPool1d(1)), "Convolution Pool"),
    (lambda: block(), "Convolution Norm NormEnding"),
    (lambda: block(partial(nn.SiLU, True)), "Convolution Norm"),
    (lambda: block(nn.Tanh, momentum=None), "Convolution Norm"),
    (lambda: block(partial(nn.Hardswish, True), track_running_stats=False), "Convolution Norm"),
    (lambda: block(nn.GELU, affine=False), "Convolution Norm NormEnding"),
    (lambda: block(partial(nn.ReLU6, True)).eval(), "Convolution Norm"),
    (lambda: nn.Sequential(conv(), trained(nn.BatchNorm2d(32)).eval()), "Convolution Norm"),
    (
        lambda: nn.Sequential(conv(), trained(nn.GroupNorm(4, 32)), nn.SiLU(True)),
        "Convolution Norm",
    ),
    (lambda: nn.Sequential(conv(), nn.InstanceNorm2d(32)), "Convolution Norm"),
    (lambda: Calls(residual, conv(16, 16), nn.BatchNorm2d(16)), "Convolution Norm Activation"),
    (lambda: after_conv(lambda n, x: F.silu(y := n(x)) * y, nn.BatchNorm2d(32)), None),
    (lambda: after_conv(lambda n, x: (y := n(x)) * 2 + y.relu_(), nn.BatchNorm2d(32)), None),
    (lambda: after_conv(lambda x: F.leaky_relu(x, 0.2)), "Convolution Activation"),
    (lambda: after_conv(lambda x: F.gelu(x, approximate="tanh")), "Convolution Activation"),
    (lambda: after_conv(nn.MaxPool2d(3, 2, 1, ceil_mode=True)), "Convolution Pool"),
    (lambda: after_conv(nn.AvgPool2d(3, 2, 1, True, False)), "Convolution Pool"),
    (lambda: after_conv(nn.AdaptiveAvgPool2d((2, 4))), "Convolution Pool"),
    (lambda: after_conv(lambda x: x.mean((-1, 2))), "Convolution Pool"),
    (lambda: large(lambda x: x + x.sin()), "Convolution Arithmetic"),
    (lambda: large(lambda x: x.mean((2, 3), True) * x), "Convolution Pool Arithmetic"),
    (lambda: large(torch.mul, torch.randn(64, 1, 1)), "Convolution Arithmetic"),
    (lambda: large(lambda x: torch.cat([x, x[:, 5:].cos()], -3)), "Convolution Join"),
    (lambda: large(lambda x: x.chunk(3, 1)[1].sin()), "Convolution Split"),
    (lambda: large(lambda x: torch.mul(*x.split(16, dim=2))), "Convolution Split"),
    (lambda: large(lambda x: torch.sub(*x.permute(2, 0, 1, 3).unbind()[:2])), "Convolution Split"),
    (lambda: tokens(trained(nn.LayerNorm(128)), nn.Linear(128, 96)), "Norm Linear"),
    (lambda: tokens(nn.LayerNorm(128, bias=False), nn.GELU()), "Norm Activation"),
    (lambda: tokens(nn.Linear(128, 96, False).requires_grad_(False)), "Linear"),
    (lambda: tokens(Calls(lambda w, x: x.mT @ w, torch.randn(128, 80))), "Linear"),
    (
        lambda: tokens(
            Calls(lambda w, x: torch.addmm(w[0], x.flatten(0, 1), w), torch.randn(128, 80))
        ),
        "Linear",
    ),
    (lambda: heads(lambda q, k, v: (q @ k.mT).softmax(-1) @ v), "Linear Matmul Matmul"),
    (lambda: heads(sdpa), "Linear Attention"),
    (
        lambda: heads(lambda bias, *qkv: sdpa(*qkv, bias), torch.randn(128, 128)),
        "Linear Matmul Matmul",
    ),
    (lambda: heads(partial(sdpa, is_causal=True, scale=0.3)), "Linear Attention"),
    (lambda: heads(partial(sdpa, attn_mask=PADDING)), "Linear Attention"),
    (
        lambda: heads(lambda q, k, v: sdpa(q, k[:, :2], v[:, :2], enable_gqa=True)),
        "Linear Attention",
    ),
    (
        lambda: tokens(nn.TransformerEncoderLayer(128, 4, 256, 0, "gelu", batch_first=True)),
        "Linear Attention Linear Norm Linear Activation Linear Norm",
    ),
]
LEFT = [
    (lambda: nn.Conv2d(16, 1, 3), ""),
    (lambda: nn.Conv2d(16, 4, 1), ""),
    (lambda: nn.ConvTranspose2d(16, 16, 4, 2, groups=16), ""),
    (lambda: nn.Sequential(nn.BatchNorm2d(16), nn.MaxPool2d(2)), ""),
    (lambda: after_conv(nn.MaxPool2d(2, dilation=2)), "Convolution"),
    (lambda: after_conv(nn.LayerNorm((32, 32))), "Convolution"),
]
each_taken = pytest.mark.parametrize("make", [make for make, _ in TAKEN])
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.mark.parametrize(("make", "nodes"), TAKEN + LEFT)
def test_layers(make, nodes):
    assert_trains_alike(make(), image(), nodes)


@each_taken
def test_layers_whose_saved_maps_move_to_pytorchs_layout(make):
    model, kept = nn.Sequential(conv(16, 16), make()), []
    for module in model.modules():
        module.register_forward_hook(lambda *call: kept.append(call))
    assert_trains_alike(model, image())


def step(model, x, dy, **autocast):
    x = x.clone().requires_grad_()
    with torch.autocast("cpu", **autocast):
        y = model(x)
    y.backward(dy.to(y.dtype))
    return y, x.grad, *[p.grad for p in model.parameters() if p.requires_grad]


def error_of(results, exact):
    return max((a - e).norm() / max(e.norm(), 1) for a, e in zip(results, exact, strict=True))


@each_taken
def test_bf16_has_pytorchs_types_and_no_more_than_twice_its_error(make):
    model, x = make(), image()
    dy = torch.randn(model(x).shape)
    exact = step(copy.deepcopy(model).double(), x.double(), dy, enabled=False)
    theirs = step(copy.deepcopy(model), x, dy)
    ours = step(accelerate(copy.deepcopy(model)), x, dy)
    permitted = step(accelerate(model, precision="bf16"), x, dy, enabled=False)
    assert [t.dtype for t in ours] == [t.dtype for t in theirs] and ours_in(ours[0])
    assert {t.dtype for t in permitted} == {torch.float32}
    assert max(error_of(ours, exact), error_of(permitted, exact)) <= max(
        2 * error_of(theirs, exact), 1e-4
    )


def test_short_products_stay_with_pytorch_where_it_has_bf16_instructions(monkeypatch):
    monkeypatch.undo()
    with torch.autocast("cpu"):  # Whichever way this processor decides, the result is right.
        assert_runs_alike(lambda model: model(torch.randn(512, 128)), nn.Linear(128, 128), 2e-2)
    monkeypatch.setattr("opdock.torch._linear._has_native_bf16", lambda: True)
    layer = accelerate(nn.Linear(128, 128))
    with torch.autocast("cpu"):
        assert [ours_in(layer(torch.ones(rows, 128))) for rows in (512, 1500)] == [[], ["Linear"]]


def test_a_model_in_bf16_stays_so():
    model, x = block(), image()
    dy = torch.randn(model(x).shape)
    exact = step(copy.deepcopy(model).double(), x.double(), dy, enabled=False)
    ours = step(accelerate(model.bfloat16()), x.bfloat16(), dy, enabled=False)
    assert {t.dtype for t in ours} == {torch.bfloat16} and len(ours_in(ours[0])) == 3
    assert error_of(ours, exact) < 2e-2


@each_taken
def test_second_derivatives(make):
    model, x = make(), image()
    exact = copy.deepcopy(model).double()
    for network, input in (accelerate(model), x), (exact, x.double()):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            loss = network(input.requires_grad_()).sin().sum()
        (slope,) = torch.autograd.grad(loss, input, create_graph=True)
        slope.square().sum().backward()
    assert_same_gradients(model, exact, 1e-3)


def test_second_derivatives_under_autocast_reach_the_parameters():
    def penalty_gradients(model):
        with torch.autocast("cpu"):
            output = model(x := image().requires_grad_())
        (slope,) = torch.autograd.grad(output, x, torch.randn_like(output), create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [model[0].weight, model[1].weight])

    assert_runs_alike(penalty_gradients, nn.Sequential(conv(), nn.Linear(32, 64)), 2e-2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("order", [1, 2])
def test_a_dual_gradient_keeps_its_tangent(order):
    def tangents(model):
        x = image().requires_grad_()
        output, inputs = model(x), [x, model[0].weight, model[1].weight]
        if order == 2:
            (output,) = torch.autograd.grad(output.square().sum(), x, create_graph=True)
        with forward_ad.dual_level():
            dy = forward_ad.make_dual(torch.randn(output.shape), torch.randn(output.shape))
            grads = torch.autograd.grad(output, inputs, dy, create_graph=True)
            return [forward_ad.unpack_dual(grad).tangent for grad in grads]

    assert_runs_alike(tangents, block())


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: y[0, :, :1, :1] * x,
        lambda x, y: x.bfloat16() * y,
        lambda x, y: x.bfloat16() * y[0, 0, 0, 0],
        lambda x, y: x[:1].expand(4, -1, -1, -1) + y[..., :1],
        lambda x, y: torch.cat([x, y], 1),
        lambda x, y: torch.cat((x, x[:, :1], x[:, :0]), dim=1),
    ],
)
@pytest.mark.parametrize("seed", range(6))
def test_sums_products_and_joins_have_pytorchs_bits_and_strides(function, seed):
    def results(model):
        draw = random.Random(seed)
        x, y = (torch.randn(4, 64, 32, 32) for _ in range(2))
        orders = draw.sample([(0, 1, 2, 3), (0, 2, 3, 1), (0, 2, 3, 1), (3, 1, 0, 2)], 2)
        x, y = (
            torch.empty_permuted(t.shape, order).copy_(t).requires_grad_()
            for t, order in zip((x, y), orders, strict=True)
        )
        output = model(x, y)
        dy = torch.randn(output.shape).to(output.dtype)
        yield from (output, torch.tensor(output.stride()))
        yield from torch.autograd.grad(output, [x, y], dy, materialize_grads=True)

    assert_runs_alike(results, Calls(function), 0)


def test_a_batch_of_gradients():
    def slopes(model):
        output = model(x := image().requires_grad_())
        return torch.autograd.grad(output, x, torch.randn(3, *output.shape), is_grads_batched=True)

    assert_runs_alike(slopes, nn.Sequential(block(), nn.MaxPool2d(2), nn.Linear(16, 256)))
    assert_runs_alike(slopes, large(lambda x: torch.cat((x * x).chunk(2, 1))))


@pytest.mark.parametrize("seed", range(40))
def test_random_pools_have_pytorchs_shapes_and_values(seed):
    draw = random.Random(seed)
    kernel, stride = ([draw.randint(1, 5) for _ in range(2)] for _ in range(2))
    window = kernel, draw.choice([kernel, stride]), [draw.randint(0, k // 2) for k in kernel]
    pool = nn.MaxPool2d if seed % 2 else partial(nn.AvgPool2d, count_include_pad=seed % 4 == 0)
    x = torch.randn(2, 72, draw.randint(20, 40), draw.randint(30, 80)).round()  # Many ties.
    x = x.contiguous(memory_format=torch.channels_last)
    assert_trains_alike(pool(*window, ceil_mode=draw.random() < 0.5), x, "Pool")


@pytest.mark.parametrize("name", ["resnet18", "efficientnet_b0", "shufflenet_v2_x0_5", "vit_b_32"])
def test_real_networks_have_the_same_losses(name):
    def losses(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(torch.randn(4, 3, 224, 224)), torch.randint(1000, (4,)))
            counts.append(len(ours_in(loss)))
            loss.backward()
            optimizer.step()
            yield loss

    counts = []
    assert_runs_alike(losses, torchvision.models.get_model(name), 1e-3)
    assert counts[0] == 0 and counts[-1] > 20


def test_a_zero_background_opens_no_relu():
    """A new VGG's biases are 0, so the background stays exactly 0 and must give no gradient."""
    plain = torchvision.models.vgg11(num_classes=2).features[:11]
    fast, x = accelerate(copy.deepcopy(plain)), torch.zeros(4, 3, 128, 128)
    x[..., 45:70, 51:80] = torch.rand(4, 3, 25, 29)
    for model in plain, fast:
        model(x).sum().backward()
    assert ours_in(fast(x))
    for actual, expected in zip(fast.parameters(), plain.parameters(), strict=True):
        assert_near(actual.grad, expected.grad, 1e-3)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("kind", ["plain", "causal", "grouped", "blind row", "learned"])
def test_attention_with_dropout_or_a_learned_mask_draws_pytorchs_numbers(kind, autocast):
    def attend(query, pairs, bias):
        key, value = pairs[:, :, :2] if kind == "grouped" else pairs
        mask = {"blind row": (bias > 0) & (torch.arange(64) > 0)[:, None], "learned": bias}.get(
            kind
        )
        options = {"is_causal": kind == "causal", "enable_gqa": kind == "grouped"}
        dropout = 0 if kind == "learned" else 0.3
        with torch.autocast("cpu", enabled=autocast):
            return F.scaled_dot_product_attention(query, key, value, mask, dropout, **options)

    def program(model):
        output = model()
        assert ours_in(output).count("Matmul") == 2 * ("_opdock" in vars(model))
        output.backward(torch.randn(output.shape).to(output.dtype))
        return [output, *[p.grad for p in model.parameters() if p.grad is not None]]

    shapes = (2, 4, 64, 32), (2, 2, 4, 80, 32), (4, 64, 80)
    model = Calls(attend, *map(torch.randn, shapes))
    assert_runs_alike(program, model, 2e-2 if autocast else 1e-4)
