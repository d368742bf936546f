"""torch.compile: its backend `opdock`, and an accelerated model under its others."""

import copy
from functools import partial

import pytest
import torch
import torchvision
from torch import nn
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch_support import Calls, after_conv, assert_near, assert_trains_alike, block, conv, image

import opdock
from opdock.torch import _runtime, accelerate

compiled = partial(torch.compile, backend="opdock")


@pytest.fixture(autouse=True)
def forget():
    torch.compiler.reset()


@pytest.fixture
def calls(monkeypatch):
    """The names of the library's operators that have run."""
    own, names = _runtime.Call.run, []
    monkeypatch.setattr(
        _runtime.Call, "run", lambda call, *t: names.append(call.name) or own(call, *t)
    )
    return names


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("prepare", [lambda model: model, accelerate])
def test_a_norm_and_its_activation_are_one_pass(prepare, dynamic):
    model = nn.Sequential(block(), nn.MaxPool2d(2), Calls(lambda x: x.view(4, -1)))
    finish = partial(compiled, fullgraph=True, dynamic=dynamic)
    assert_trains_alike(model, image(), "Convolution Norm Pool", lambda m: finish(prepare(m)))


@pytest.mark.parametrize("autocast", [False, True])
def test_inference_joins_a_layer_its_norm_its_residual_and_its_activation(calls, autocast):
    model, x = torchvision.models.resnet18(), torch.randn(4, 3, 224, 224)
    fast = compiled(model)
    for _ in range(2):  # The second has other weights.
        with torch.no_grad():
            model.train()(x)
            model.conv1.weight.data.mul_(2)
            expected = model.eval()(x)
            calls.clear()
            with torch.autocast("cpu", enabled=autocast):
                actual = fast(x)
        assert actual.dtype == (torch.bfloat16 if autocast else torch.float32)
        assert_near(actual, expected, 3e-2 if autocast else 1e-4)
        assert calls.count("conv2d") == 20 and {*calls} == {"conv2d", "pool2d"}


def overwrite(layer, x):
    seen = x * 2
    alias = seen.contiguous()
    alias += layer(x)
    return seen


def interrupted(layer, x):
    x = layer(x)
    torch._dynamo.graph_break()
    return x.view(4, -1).relu()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Calls(overwrite, conv(16, 16)),
        lambda: Calls(interrupted, conv()),
        lambda: Calls(lambda layer, x: (layer(x) + x[:, :1]).relu(), conv()),
        lambda: Calls(lambda layer, x: layer(x) + 1, conv()),
        lambda: Calls(
            lambda a, b, x: x + b(nn.functional.gelu(a(x))), nn.Linear(32, 96), nn.Linear(96, 32)
        ),
        lambda: nn.Sequential(
            nn.ConvTranspose2d(16, 16, 3), nn.BatchNorm2d(16).eval(), nn.Hardtanh()
        ),
        lambda: after_conv(lambda x: x.as_strided((4, 1024), (32 * 1024, 1))),
    ],
)
def test_graphs_keep_their_meaning(make, calls):
    assert_trains_alike(make(), image(), None, compiled)
    assert calls


def test_a_whole_step_can_be_compiled():
    def step(model, x):
        model(x).square().sum().backward()

    plain, x = nn.Sequential(block(), conv(32)), image()
    fast = copy.deepcopy(plain)
    step(plain, x), compiled(step)(fast, x)
    assert_near(fast[0][0].weight.grad, plain[0][0].weight.grad)


def test_its_options():
    model, x = nn.Linear(256, 256), torch.randn(512, 256)
    assert_near(compiled(model, options={"precision": "bf16"})(x), model(x), 2e-2)
    for options, cause in ({"speed": 1}, "no \\['speed'\\]"), ({"precision": "f8"}, "'f8'"):
        with pytest.raises(Exception, match=cause) as caught:
            compiled(model, options=options)(x)
        assert isinstance(caught.value.inner_exception, opdock.InvalidArgument)


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_other_backends_call_our_convolutions(calls, backend, dynamic):
    def prepare(model):
        return torch.compile(accelerate(model), backend=backend, fullgraph=True, dynamic=dynamic)

    model = nn.Sequential(block(), nn.ConvTranspose2d(32, 8, 2, 2), Calls(lambda x: x.view(4, -1)))
    assert_trains_alike(model, image(), None, prepare)
    assert {"conv2d", "conv2d_grad", "conv2d_transpose", "conv2d_transpose_grad"} == {*calls}


@pytest.mark.filterwarnings("error")
def test_a_model_that_is_not_accelerated_compiles_as_before(calls):
    graphs, model = (
        [],
        nn.Sequential(*[Calls(interrupted, nn.Identity()) for _ in range(12)], conv()),
    )
    model.insert(12, nn.Unflatten(1, (16, 32, 32)))
    fast = torch.compile(copy.deepcopy(model), backend=lambda g, _: graphs.append(g) or g.forward)
    assert_near(fast(x := image()), model(x))
    assert graphs and not calls


class Checkpointed(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.part = nn.Sequential(nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.Dropout(), nn.Tanh())
        self.options = options

    def forward(self, x):
        return checkpoint(self.part, x, use_reentrant=False, **self.options)


def keep_convolutions():
    return create_selective_checkpoint_contexts([torch.ops.aten.convolution.default])


@pytest.mark.parametrize("options", [{}, {"context_fn": keep_convolutions}])
def test_a_checkpoint_runs_again_with_the_same_random_numbers(options):
    plain, x = Checkpointed(**options), torch.randn(4, 16, 24, 24)
    model = copy.deepcopy(plain)
    for call in plain, torch.compile(model, backend="opdock", fullgraph=True):
        torch.manual_seed(1)
        call(x).square().sum().backward()
    assert_near(model.part[0].weight.grad, plain.part[0].weight.grad)
    assert_near(model.part[1].running_var, plain.part[1].running_var)


def test_a_checkpoint_refuses_an_input_that_has_changed():
    x = torch.randn(4, 16, 24, 24)
    output = torch.compile(Checkpointed(), backend="opdock", fullgraph=True)(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_a_checkpoint_that_overwrites_its_input_is_refused_as_it_is_uncompiled():
    layer = nn.Conv2d(16, 32, 3)

    def call(x):
        return checkpoint(lambda x: layer(x.mul_(2)), x, use_reentrant=False)

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compiled(call)(torch.randn(4, 16, 24, 24)).sum().backward()
