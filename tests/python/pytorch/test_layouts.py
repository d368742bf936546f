"""A program cannot tell that its maps are channels-last: views, aliases and random numbers."""

import pickle
import random
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch_support import (
    Calls,
    after_conv,
    assert_near,
    assert_runs_alike,
    assert_trains_alike,
    conv,
    image,
    output_and_gradients,
    results_of,
)

from opdock.torch import accelerate

compiled = partial(torch.compile, backend="opdock")


def write_through_view(x):
    earlier = x[:, :3]
    x.view(4, -1)[:, :2000].mul_(3)
    return x + earlier.sum()


def write_through_a_slices_view(x):
    x[1].view(-1)[::3] = 0
    return x


def write_under_view(x):
    view = x.view(128, 1024)[5:]
    x.add_(1)
    return view * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.view(4, -1),
        lambda x: x.view_as(torch.empty(128, 1024)).t() * 2,
        lambda x: x.chunk(2, 1)[1].view(4, -1).sin(),
        lambda x: F.local_response_norm(x, 3),
        lambda x: x.as_strided((4, 1024), (32 * 1024, 1)),
        lambda x: x * x.is_contiguous(),
        write_through_view,
        write_through_a_slices_view,
        write_under_view,
    ],
)
def test_a_map_can_be_viewed(function):
    model = after_conv(function)
    assert_trains_alike(model, image(), "Convolution")
    with torch.inference_mode():
        assert_runs_alike(lambda model: model(image()), model)
    assert type(accelerate(model)(image())) is torch.Tensor


class Masks(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.view(4, -1).sin().view(x.shape)

    @staticmethod
    def backward(ctx, grad):
        grad = grad.clone()
        grad.view(4, -1)[:, ::2] = 0
        return (grad.view(4, -1) * ctx.saved_tensors[0].view(4, -1)).view(grad.shape)


@pytest.mark.parametrize("channels_last", [True, False])
def test_maps_and_gradients_can_be_viewed_outside_the_call(channels_last):
    def program(model):
        if "_opdock" in vars(model):
            accelerate(model, channels_last)
        seen, x = [], image().requires_grad_()
        model[0].register_forward_hook(lambda _, __, output: seen.append(output))
        model[2].register_full_backward_hook(lambda _, grads, __: seen.append(grads[0].view(-1)))
        output = model(x)
        seen[0].register_hook(lambda grad: seen.append(grad.view(4, -1).sum(1)))
        gram = seen[0].view(128, -1) @ seen[0].view(128, -1).t()
        (slope,) = torch.autograd.grad(output.square().sum() + gram.sum(), x)
        assert output.is_contiguous() and slope.is_contiguous()
        assert seen[0].is_contiguous() or channels_last
        return [*seen, slope, pickle.loads(pickle.dumps(seen[0].detach().view(-1)))]

    assert_runs_alike(program, nn.Sequential(conv(), Calls(Masks.apply), conv(32, 32)))


def test_other_views_still_fail():
    accelerate(conv())(image())
    for tensor, shape in (torch.ones(3, 4).t(), (-1,)), (image().transpose(1, 3), (7, -1)):
        with pytest.raises(RuntimeError, match="view size|is invalid"):
            tensor.view(shape)


@pytest.mark.parametrize(
    "function",
    [
        F.dropout,
        partial(F.dropout, p=0.2, inplace=True),
        F.dropout2d,
        lambda x: torch.dropout(x, 0.3, True),
        partial(F.alpha_dropout, training=True),
        lambda x: x + torch.randn_like(x),
        lambda x: x * torch.empty_like(x).bernoulli_(0.3),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_seed_draws_the_same_numbers(function, layout):
    model = after_conv(function).to(memory_format=layout)
    assert_runs_alike(output_and_gradients, model)
    for expected, actual in results_of(lambda model: model(image()), model):
        assert actual.stride() == expected.stride()


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_draw_before_the_first_convolution_is_repeated_by_a_checkpoint(use_reentrant):
    layers = nn.Sequential(nn.Dropout(), nn.Conv1d(16, 32, 5, bias=False))
    model = Calls(partial(checkpoint, use_reentrant=use_reentrant), layers)
    output = accelerate(model)(torch.randn(4, 1024, 16, requires_grad=True).mT)
    output.backward(dy := torch.randn(output.shape))
    assert_near((layers[1].weight * layers[1].weight.grad).sum(), (output * dy).sum(), 1e-3)


def test_a_checkpointed_function_that_views_a_map_draws_the_same_again():
    def part(layer, x):
        y = layer(x)
        y.view(4, -1)
        return F.dropout(y)

    layer = nn.Conv2d(16, 32, 3, bias=False)
    model = accelerate(Calls(partial(checkpoint, part, use_reentrant=True), layer))
    output = model(image().requires_grad_())
    output.backward(dy := torch.randn(output.shape))
    assert_near((layer.weight * layer.weight.grad).sum(), (output * dy).sum(), 1e-3)


def add_to_tokens(norm, last, x):
    y = norm(x)
    tokens = y.flatten(2).mT.contiguous()
    tokens += 1
    return (last(y) + tokens.mT.view(y.shape)).relu().flatten(1)


@pytest.mark.parametrize("prepare", [accelerate, compiled])
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_can_be_given_a_map_and_can_end_in_a_view(use_reentrant, prepare):
    part = Calls(add_to_tokens, nn.GroupNorm(4, 32), conv(32))
    model = after_conv(lambda part, x: checkpoint(part, x, use_reentrant=use_reentrant).sin(), part)
    torch.compiler.reset()
    assert_trains_alike(model, image(), None, prepare)


def test_parts_may_be_called_apart():
    model = after_conv(add_to_tokens, nn.GroupNorm(4, 32), conv(32))
    assert_runs_alike(lambda model: model[1](model[0](image())), model)


class Reverses(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.view(4, -1))
    backward = staticmethod(lambda _, grad: -grad.view(4, 32, 32, 32))


def test_a_function_can_return_a_view_of_a_map():
    assert_trains_alike(after_conv(lambda x: Reverses.apply(x).sin()), image())


# ---- Which tensors a write reaches ----

RESULTS = [
    lambda x: x.contiguous(),
    lambda x: x.contiguous(memory_format=torch.channels_last),
    lambda x: x.to(memory_format=torch.channels_last),
    lambda x: x.flatten(1),
    lambda x: torch.reshape(x[1], (-1,)),
    lambda x: x.permute(0, 2, 3, 1).contiguous(),
    lambda x: x.permute(0, 2, 3, 1).reshape(-1, 32),
    lambda x: x.flatten(2).mT.flatten(),
    lambda x: x[:, 2:].as_strided((4, 100), (32 * 1024, 3)),
]


@pytest.mark.parametrize("prepare", [accelerate, compiled])
@pytest.mark.parametrize("function", RESULTS)
def test_a_write_reaches_the_tensors_that_it_would(function, prepare):
    def write(x):
        x = x + 1
        result = function(x)
        result.mul_(3)
        x.add_(1)
        return torch.cat([x.flatten(), result.flatten()])

    torch.compiler.reset()
    assert_trains_alike(after_conv(write), image(), None, prepare)


def read_without_gradients(x, view):
    x.mul_(3)
    with torch.no_grad():
        view.sum()


@pytest.mark.parametrize("function", [lambda x: x.view(4, -1), *RESULTS])
@pytest.mark.parametrize(
    "write",
    [
        lambda x, view: view.mul_(3),
        lambda x, view: view.data[1:].add_(1),
        lambda x, view: x.data.add_(1),
        lambda x, view: view.detach().add_(1),
        read_without_gradients,
    ],
)
def test_a_write_passes_where_the_map_cannot_move(function, write):
    def run(x):
        checkpoint(torch.sum, x, use_reentrant=False)  # It must find the map as it was.
        write(x, view := function(x))
        return torch.cat([x.flatten(), view.flatten()])

    assert_trains_alike(after_conv(run), image(), "Convolution")


@pytest.mark.parametrize("export", [torch.Tensor.numpy, np.asarray, np.from_dlpack])
def test_a_write_through_numpy_reaches_the_map_and_its_views(export):
    def run(x):
        array, view = export(x.detach()), x.view(4, -1)
        array.reshape(-1)[::3] = 0
        return view + x.flatten(1)

    assert_runs_alike(lambda model: model(image()), after_conv(run))


def random_steps(seed, count, x):
    """Views, results and writes, each of an earlier one. Returns them all."""
    draw, tensors = random.Random(seed), [x]
    for _ in range(count):
        x = draw.choice(tensors)
        other = draw.choice([tensor for tensor in tensors if tensor.shape == x.shape])
        a, b = sorted(draw.randrange(x.dim()) for _ in range(2))
        steps = [
            partial(x.transpose, a, b),
            partial(x.movedim, a, b),
            partial(x.flatten, a, b),
            partial(x.narrow, a, x.shape[a] // 2, (x.shape[a] + 1) // 2),
            partial(x.mul_, 1.5),
            x.contiguous,
            x.clone,
            partial(x.add, other),
            partial(torch.add, torch.ones(x.shape[a:]), x),
            partial(torch.stack if x.dim() < 4 else torch.cat, [x, other], a),
            partial(x.sum, a, keepdim=True),
            partial(x.flip, a),
            partial(F.dropout, x, 0.2),
        ]
        tensors.append(draw.choice(steps)())
        if draw.random() < 0.1:
            x.stride()
    return tensors


def written_and_joined(tensors):
    return torch.cat([tensor.add_(1).flatten() for tensor in tensors])


@pytest.mark.parametrize("seed", [*range(20), 264])
@pytest.mark.parametrize("place", ["within", "outside", "checkpoint", "reentrant"])
def test_random_views_and_writes(seed, place):
    def run(x):
        return written_and_joined(random_steps(seed, 10, x))

    def in_a_checkpoint(x):
        return checkpoint(lambda x: run(x + 1).square(), x, use_reentrant=place == "reentrant")

    if place == "outside":
        model = after_conv(partial(random_steps, -seed, 3))
        assert_runs_alike(lambda model: run(model(image())[-1]), model)
        return
    model = after_conv(run if place == "within" else in_a_checkpoint)
    assert_runs_alike(output_and_gradients, model)
    with torch.inference_mode():
        assert_runs_alike(lambda model: model(image()), model)


def test_what_a_program_keeps_has_pytorchs_strides_though_a_backward_pass_holds_it():
    def program(model):
        kept = []
        model[0].register_forward_hook(lambda _, __, output: kept.append(output))
        first = model[1](model[0](x := image().requires_grad_()))
        output = model[2](first)
        assert all(
            map.is_contiguous() and map.contiguous() is map for map in [*kept, first, output]
        )
        return torch.autograd.grad(output.square().sum(), [x, first, *kept])

    assert_runs_alike(program, nn.Sequential(conv(), nn.BatchNorm2d(32), conv(32)))


@pytest.mark.parametrize("layer", [nn.LayerNorm(32), nn.Linear(32, 64)])
def test_rows_that_a_layer_has_saved_may_move(layer):
    def run(layer, x):
        return torch.cat([layer(x.permute(0, 2, 3, 1)).flatten(), x.view(-1)])

    assert_trains_alike(after_conv(run, layer), image())


def draw_in_a_selective_checkpoint(x):
    contexts = partial(create_selective_checkpoint_contexts, [torch.ops.aten.add.Tensor])
    return checkpoint(
        lambda x: F.dropout(x.mT + 1) + 2, x, use_reentrant=False, context_fn=contexts
    )


def draw_after_a_checkpoint_has_failed(x):
    with pytest.raises(ZeroDivisionError):
        checkpoint(lambda _: 1 / 0, x, use_reentrant=False)
    return F.dropout(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: nn.Dropout()(x),
        lambda x: (nn.Flatten()(x).mul_(2), x)[1],
        lambda x: x * torch.empty_like(x).random_(3),
        draw_in_a_selective_checkpoint,
        draw_after_a_checkpoint_has_failed,
    ],
)
def test_layouts_stay_hidden_where_the_layers_are_left_to_pytorch(function):
    assert_runs_alike(output_and_gradients, after_conv(function))


def test_a_checkpoint_that_ends_in_a_batch_norm_updates_it_as_pytorchs_does():
    layers = nn.Sequential(conv(), nn.BatchNorm2d(32))
    assert_trains_alike(Calls(partial(checkpoint, use_reentrant=False), layers), image())


def test_a_look_at_the_strides_cuts_no_alias():
    def run(layer, x):
        y = layer(x)
        alias = y.detach()
        y.stride(), x.stride()
        alias.add_(1), x.add_(1)
        return y

    def program(model):
        x = image().contiguous(memory_format=torch.channels_last)
        with torch.no_grad():
            model(image())
            return model(x.detach()), x, model(image())

    assert_runs_alike(program, Calls(run, conv()))


def test_a_map_can_be_viewed_as_other_types():
    def run(x):
        pairs = torch.view_as_complex(x.view(4, 32, 32, 16, 2))
        return pairs.abs() + x.detach().view(torch.int16)[..., 1::4].sign()

    assert_runs_alike(output_and_gradients, after_conv(run))


# ---- What a model returns ----


def two_maps(first, second, x):
    x = first(x)
    torch._dynamo.graph_break()
    return x, second(x).relu()


@pytest.mark.parametrize("prepare", [accelerate, compiled])
def test_a_returned_map_is_the_one_that_later_layers_read(prepare):
    def gradients(model):
        inner, output = model(x)
        inner.retain_grad()
        (slope,) = torch.autograd.grad(output.square().sum(), inner, retain_graph=True)
        (output.sum() + inner.sum()).backward()
        assert output.is_contiguous()
        return slope, inner.grad

    torch.compiler.reset()
    model, x = Calls(two_maps, conv(), conv(32)), image()
    for expected, actual in zip(gradients(model), gradients(prepare(model)), strict=True):
        assert_near(actual, expected, 1e-3)


@dataclass
class Maps:
    whole: torch.Tensor
    part: torch.Tensor
    tokens: torch.Tensor


@pytest.mark.parametrize("prepare", [accelerate, compiled])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_returned_views_have_pytorchs_strides_and_share_their_map(mode, prepare):
    def results(model):
        with mode():
            maps = model(x)
            maps.part.mul_(2)
        return maps.whole, maps.part, maps.tokens

    torch.compiler.reset()
    model, x = after_conv(lambda x: Maps(x, x[1:, 3:5], x.flatten(2).mT)), image()
    for expected, actual in zip(results(model), results(prepare(model)), strict=True):
        assert_near(actual, expected)
        assert actual.stride() == expected.stride()
