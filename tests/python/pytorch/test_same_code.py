"""Programs that work without `accelerate` give the same results with it."""

import copy
import gc
import io
from contextlib import contextmanager
from functools import partial

import numpy
import pytest
import torch
from torch import nn
from torch.jit._script import script  # The public names are gone from later versions.
from torch.jit._trace import trace
from torch.nn import functional as F
from torch.nn.utils._per_sample_grad import call_for_per_sample_grads
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
from torch.utils.flop_counter import FlopCounterMode
from torch_support import (
    Calls,
    after_conv,
    assert_near,
    assert_runs_alike,
    assert_trains_alike,
    block,
    conv,
    image,
    ours_in,
    output_and_gradients,
)

from opdock.torch import _runtime, accelerate

# ---- PyTorch's other tools ----


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_scripts_traces_and_exports_have_nothing_of_ours():
    plain, x = block().eval(), image()
    model, expected = accelerate(copy.deepcopy(plain)), plain(x)
    graphs = [torch.export.export(model, (x,), strict=s).module() for s in (False, True)]
    graphs += [script(model), trace(model, x), torch.fx.symbolic_trace(model)]
    for graph in graphs:
        assert_near(graph(x), expected)
        assert "opdock" not in str(getattr(graph, "inlined_graph", graph.graph))
    assert ours_in(model(x))


class Flattens(nn.Module):
    def forward(self, x):
        return x.view(4, -1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_part_can_view_its_input():
    model = nn.Sequential(conv(), script(Flattens()))
    assert_trains_alike(model, image(), "Convolution")


def test_an_error_in_a_checkpoint_ends_its_contexts_as_it_would():
    def fail(_):
        raise KeyError("in the function")

    def what_ends_the_context(prepare):
        endings = []

        @contextmanager
        def context():
            try:
                yield
            except BaseException as error:
                endings.append(type(error))
                raise

        def call(x):
            return checkpoint(fail, x, use_reentrant=False, context_fn=lambda: (context(), None))

        with pytest.raises(KeyError):
            prepare(after_conv(call))(image())
        gc.collect()
        return endings

    assert what_ends_the_context(accelerate) == what_ends_the_context(lambda model: model) != []


def test_a_whole_model_loads_under_safe_globals():
    model, file, x = accelerate(block()), io.BytesIO(), image()
    expected = model(x)
    torch.save(model, file), file.seek(0)
    with torch.serialization.safe_globals([type(module) for module in model.modules()]):
        actual = torch.load(file)(x)
    assert torch.equal(actual, expected) and ours_in(actual)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_transforms_and_modes_see_pytorchs_calls():
    class Doubles(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return (
                func(*args, **kwargs or {}) * 2 if func is F.conv2d else func(*args, **kwargs or {})
            )

    def program(model):
        x = image()
        with FlopCounterMode(display=False) as counter:
            model(x)
        with Doubles():
            yield model(x)
        yield torch.tensor(counter.get_total_flops())
        yield torch.func.jvp(model, (x,), (x,))[1]
        yield torch.func.vmap(model)(x[:, None])
        call_for_per_sample_grads(model[0], batch_size=4)(x).sum().backward()
        yield model[0].weight.grad_sample

    assert_runs_alike(program, block().eval())


def test_a_default_device_changes_nothing():
    model, x = accelerate(block()), image()
    expected = torch.autograd.grad(model(x).square().sum(), model[0].weight)[0]
    for device in "cpu", "meta":
        torch.set_default_device(device)
        try:
            output = checkpoint(model, x, use_reentrant=False)
            assert ours_in(output)
            output.square().sum().backward()
        finally:
            torch.set_default_device(None)
        assert_near(model[0].weight.grad, expected), model.zero_grad()


def mixed_calls(first, norm, weight, x):
    return F.dropout(F.conv2d(F.dropout(norm(first(x)).relu_()), weight))


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda parts, x, **k: checkpoint(parts[0], x, **k),
        lambda parts, x, **k: checkpoint_sequential(parts[0], 2, x, **k),
        lambda parts, x, **k: checkpoint(partial(mixed_calls, *parts[0][:2], parts[1]), x, **k),
    ],
)
def test_checkpointing_computes_the_same_again(call, use_reentrant):
    """By linearity in the input of the last layer, whatever masks were drawn."""
    layers = nn.Sequential(*block(partial(nn.ReLU, True)), nn.Dropout(), *block()[1:], conv(32, 8))
    model = Calls(
        lambda *p: call(p[:-1], p[-1], use_reentrant=use_reentrant), layers, conv(32).weight
    )
    output = accelerate(model)(image().requires_grad_())
    dy = torch.randn(output.shape)
    output.backward(dy)
    last = [model.part1] if model.part1.grad is not None else layers[-1].parameters()
    assert_near(sum((p * p.grad).sum() for p in last), (output * dy).sum(), 1e-3)
    assert layers[0].weight.grad.abs().sum() > 0


def test_an_encoders_padding_stays_zero_in_inference():
    def program(model):
        with torch.no_grad():
            padding = torch.arange(64) >= torch.tensor([64, 30, 5, 50])[:, None]
            return model(torch.randn(4, 64, 128), src_key_padding_mask=padding)

    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
    with pytest.warns(UserWarning, match="nested tensors"):
        assert_runs_alike(program, nn.TransformerEncoder(layer, 2).eval())


# ---- Gradients, hooks and changes ----


def test_only_the_wanted_gradients_are_computed(monkeypatch):
    def run(call, inputs, outputs):
        if call.name == "conv2d_grad":
            computed.append([output is not None for output in outputs])
        own(call, inputs, outputs)

    own, computed = _runtime.Call.run, []
    monkeypatch.setattr(_runtime.Call, "run", run)
    model, x = accelerate(nn.Sequential(conv(), nn.Linear(32, 64))), image().requires_grad_()
    torch.autograd.grad(model(x).sum(), x)
    assert computed == [[True, False, False]] * 2
    computed.clear()
    model(x).sum().backward(inputs=[model[0].bias])
    assert computed == [[True, False, False], [False, False, True]]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("when", ["before", "after", "old hooks"])
def test_the_map_between_a_norm_and_its_activation_has_its_gradient(when, inplace):
    def program(model):
        def watch(tensor):
            tensor.register_hook(lambda grad: seen.append(grad) or 2 * grad)

        seen = []
        if when == "before":
            model[1].register_forward_hook(lambda _, __, output: watch(output))
        elif when == "after":
            model[2].register_forward_hook(lambda _, inputs, __: watch(inputs[0]))
        else:
            model[2].register_backward_hook(lambda _, grads, __: seen.append(grads[0]))
        return *output_and_gradients(model), *seen

    assert_runs_alike(program, block(partial(nn.SiLU, inplace)))


def test_a_kept_map_can_be_differentiated_by():
    def program(model):
        kept = []
        model[1].register_forward_hook(lambda _, __, output: kept.append(output))
        loss = model(image()).square().sum()
        for inputs in kept, [model[0].weight], [*kept, model[1].bias]:
            yield from torch.autograd.grad(loss, inputs, retain_graph=True)

    assert_runs_alike(program, block())


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda norm: norm.bias.detach().add_(1),
        lambda norm: norm.weight.data.mul_(-2),
        lambda norm: setattr(norm.weight, "data", norm.weight.data + 1),
    ],
)
def test_parameters_may_change_between_the_two_passes(change, inplace, create_graph):
    def program(model):
        output = model(image())
        change(model[1])
        dy = torch.randn(output.shape)
        return torch.autograd.grad(output, [*model.parameters()], dy, create_graph=create_graph)

    assert_runs_alike(program, block(partial(nn.SiLU, inplace)))


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(
    "reach",
    [
        lambda x: x.data.add_(1),
        lambda x: setattr(x, "data", x.data.sign()),
        lambda x: x.detach().numpy().__iadd__(1),
        lambda x: x.grad_fn.register_prehook(lambda grads: (2 * grads[0],)),
    ],
)
def test_a_program_may_reach_between_a_norm_and_its_activation(reach, inplace):
    model = block(partial(nn.SiLU, inplace))
    model.insert(2, Calls(lambda x: (reach(x), x)[1]))
    assert_runs_alike(output_and_gradients, model)


def add_in_place(layer, x):
    x = x + 1
    x += layer(x)
    return x


@pytest.mark.parametrize("make", [lambda: conv(16, 16), lambda: nn.Linear(32, 32)])
def test_under_autocast_f32_operands_may_be_overwritten(make):
    def program(model):
        with torch.autocast("cpu"):
            output = model(x := torch.randn(16, 16, 32, 32, requires_grad=True))
        with torch.no_grad():
            model.part0.weight.neg_()
        return torch.autograd.grad(output.square().sum(), [x, model.part0.weight])

    assert_runs_alike(program, Calls(add_in_place, make()), 2e-2)


def test_a_product_keeps_only_the_operand_that_a_gradient_needs():
    def overwrite(x):
        product = x @ torch.ones(x.shape)
        return x.add_(product)

    assert_runs_alike(output_and_gradients, after_conv(overwrite))


@pytest.mark.filterwarnings("ignore:This overload of addmm")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.avg_pool2d(x, 2, numpy.int64(2)),
        lambda x: F.max_pool2d(x, numpy.int64(3), numpy.int64(2)),
        lambda x: torch.relu(x=x),
        lambda x: torch.mean(x=x, axis=(2, 3), keepdims=True),
        lambda x: torch.matmul(x1=x, x2=x),
        lambda x: torch.addmm(0.5, x[0, 0], x[0, 1], x[0, 2]),
    ],
)
def test_other_spellings_of_arguments(function):
    assert_runs_alike(output_and_gradients, after_conv(function))


def test_a_write_to_a_saved_map_is_still_noticed():
    def spoil(second, x):
        y = second(x)
        x.relu_()
        return y

    for model in after_conv(spoil, conv(32)), accelerate(after_conv(spoil, conv(32))):
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            model(image()).sum().backward()


@pytest.mark.parametrize(
    ("find", "name"),
    [
        (lambda model: model[0], "_conv_forward"),
        (lambda model: model[2], "forward"),
        (lambda _: nn.Conv2d, "forward"),
        (lambda _: nn.Sequential, "forward"),
        (lambda _: F, "conv2d"),
        (lambda _: F, "batch_norm"),
        (lambda _: F, "silu"),
        (lambda _: torch.Tensor, "sin"),
        (lambda _: torch.Tensor, "norm"),
    ],
)
def test_honours_a_patch(monkeypatch, find, name):
    plain, x = block().append(Calls(lambda x: x.sin().norm(dim=1))), image()
    fast = accelerate(copy.deepcopy(plain))
    for owner in {find(plain), find(fast)}:
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, own=original, **k: own(*a, **k).abs() - 1)
    assert_near(fast(x), plain(x))


def test_a_batch_norm_can_serve_a_small_map_and_then_a_large_one():
    def program(model):
        x = image()
        (model(x[..., :4, :4]).mean() + model(x).square().mean()).backward()
        return model[0].weight.grad, model[1].running_var

    assert_runs_alike(program, block())


def test_a_lazily_negated_gradient_keeps_its_sign():
    layer = accelerate(conv().to(memory_format=torch.channels_last))
    y = layer(image())
    dy = torch.randn_like(y)
    lazy, plain = torch.complex(dy, -dy).conj().imag, dy
    assert_near(
        *(torch.autograd.grad(y, layer.weight, g, retain_graph=True)[0] for g in (lazy, plain))
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.conv2d(x, torch.ones(32, 16, 3, 3)),
        lambda x: F.conv2d(x, torch.ones(32, 32, 33, 3)),
        lambda x: F.conv2d(x, torch.ones(32, 32, 3, 3), torch.ones(31)),
        lambda x: F.conv2d(x, torch.ones(32, 32, 3, 3), padding=-1),
        lambda x: F.conv2d(x, torch.ones(32, 32, 3, 3).bfloat16()),
        lambda x: F.conv2d(x, torch.ones(32, 32, 3, 3), nonsense=1),
        lambda x: F.conv_transpose2d(x, torch.ones(32, 32, 3, 3), output_padding=1),
        lambda x: F.linear(x, torch.ones(64, 31)),
        lambda x: F.batch_norm(x, torch.ones(31), torch.ones(31)),
        lambda x: F.batch_norm(x, None, None),
        lambda x: F.group_norm(x, 5),
        lambda x: F.layer_norm(x, (32,), torch.ones(31)),
        lambda x: F.max_pool2d(x, 33),
        lambda x: F.avg_pool2d(x, 2, padding=2),
        lambda x: F.scaled_dot_product_attention(x, x, x, torch.ones(3, 32).bool()),
        lambda x: x.detach().requires_grad_().relu_(),
        lambda x: torch.ones(8, 32, 32, 32) + x,
        lambda x: torch.cat([torch.ones(8, 32, 32, 32), x], 1),
        lambda x: torch.cat([x, x]).chunk(0),
        lambda x: torch.cat([x, x]).chunk(2)[0].add_(1),
    ],
)
def test_a_mistake_gets_pytorchs_own_error(function):
    errors = []
    for model in after_conv(function), accelerate(after_conv(function)):
        with pytest.raises((RuntimeError, ValueError, TypeError)) as caught:
            model(image())
        errors.append(caught.type)
    assert errors[0] == errors[1]


def test_an_interrupted_call_leaves_no_mode_behind():
    def interrupt(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        accelerate(after_conv(interrupt))(image())
    assert not torch.overrides.has_torch_function((image(),))
