"""accelerate, against the same model without it."""

import copy
import os
import pickle
import subprocess
import sys
from functools import partial

import pytest
import torch
import torchvision
from support import ROOT, build_plugin, run_python
from torch import nn
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from opdock.torch import _layers, _memory, _patches, accelerate, empty_cache, restore


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def assert_near(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


def block(activation=nn.SiLU, **norm):
    return nn.Sequential(
        nn.Conv2d(16, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32, **norm), activation()
    )


def image():
    return torch.randn(4, 16, 64, 64)


def ours_in(output):
    """The names of our nodes in its graph."""
    names, nodes = [], [output.grad_fn]
    for node in nodes:
        nodes += [next for next, _ in node.next_functions if next and next not in nodes]
        names += [node.name()] if "opdock" in node.name() else []
    return names


def assert_trains_alike(model, input, nodes, prepare=accelerate):
    exact, fast = copy.deepcopy(model).double(), prepare(copy.deepcopy(model))
    for step in range(2):
        x, y = (input + step).requires_grad_(), (input + step).double().requires_grad_()
        actual, expected = fast(x), exact(y)
        assert nodes is None or len(ours_in(actual)) == nodes
        dy = torch.randn_like(actual)
        actual.backward(dy), expected.backward(dy.double())
        assert_near(actual, expected), assert_near(x.grad, y.grad)
    for a, e in zip(fast.parameters(), exact.parameters(), strict=True):
        assert_near(a.grad, e.grad)
    for a, e in zip(fast.buffers(), exact.buffers(), strict=True):
        assert_near(a, e)


@pytest.mark.parametrize(
    ("make", "nodes"),
    [
        (lambda: nn.Conv2d(16, 32, (3, 5), (2, 1), (0, 2), (1, 2)), 1),
        (lambda: nn.Conv2d(16, 64, 3, groups=2), 1),
        (lambda: nn.Conv2d(16, 32, 5, groups=16), 1),
        (lambda: nn.Conv2d(16, 16, (3, 5), padding="same"), 1),
        (lambda: nn.Conv2d(16, 16, (2, 3), padding="same"), 1),
        (lambda: nn.Conv2d(16, 16, 3, padding="valid"), 1),
        (lambda: nn.Conv2d(16, 16, 3, padding=(1, 2), padding_mode="reflect"), 1),
        (lambda: nn.ConvTranspose2d(16, 24, 3, 2, 1, output_padding=(1, 0)), 1),
        (lambda: nn.Sequential(nn.Unflatten(2, (8, 8)), nn.Conv3d(16, 16, 3)), 1),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(16, 16, 3)), 1),
        (lambda: nn.utils.parametrizations.spectral_norm(nn.ConvTranspose2d(16, 2, 1)), 0),
        (lambda: nn.Conv2d(16, 32, 3, stride=(2,)), 1),
        (lambda: block(), 2),
        (lambda: block(nn.Tanh, momentum=None), 2),
        (lambda: block(nn.Hardswish, track_running_stats=False), 2),
        (lambda: block(affine=False), 1),
        (lambda: block().eval(), 1),
        (lambda: nn.Conv2d(16, 1, 3), 0),
        (lambda: nn.Conv2d(16, 4, 1), 0),
        (lambda: nn.ConvTranspose2d(16, 16, 4, 2, groups=16), 0),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_layers(make, nodes):
    assert_trains_alike(make(), image(), nodes)


@pytest.mark.parametrize(("name", "batch"), [("resnet18", 4), ("mobilenet_v2", 4)])
def test_real_networks_have_the_same_losses(name, batch):
    model, losses = torchvision.models.get_model(name), []
    for contestant in copy.deepcopy(model), accelerate(model):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(contestant.parameters(), lr=1e-4, momentum=0.9)
        for _ in range(4):
            optimizer.zero_grad()
            scores = contestant(torch.randn(batch, 3, 224, 224))
            losses.append(nn.functional.cross_entropy(scores, torch.randint(1000, (batch,))))
            assert (len(ours_in(scores)) > 20) == (contestant is model)
            losses[-1].backward()
            optimizer.step()
    assert torch.allclose(torch.stack(losses[4:]), torch.stack(losses[:4]), rtol=1e-3, atol=0)


def test_the_model_stays_what_it_was():
    model, x = block(), image()
    text, state, parameters = repr(model), copy.deepcopy(model.state_dict()), [*model.parameters()]
    assert accelerate(accelerate(model)) is model and repr(model) == text
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0, check_stride=True)
    for duplicate in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        duplicate(x).sum().backward()
        assert duplicate[0].weight.grad is not None and model[0].weight.grad is None
    assert ours_in(restore(model)(x)) == [] and b"opdock" not in pickle.dumps(model)


def enter():
    """Stands for `_layers.enter`, by which opdock 0.1 pickled its forwards."""


def through_an_old_pickle(model):
    """That release had each `forward` among its module's attributes, in this form."""
    for module in accelerate(model).modules():
        if function := _layers.function_of(module):
            module.__dict__ = {
                **vars(module),
                "forward": partial(enter, function, module, type(module)),
            }
    stored = pickle.dumps(model, protocol=2)
    assert b"_binding" not in stored
    return pickle.loads(
        stored.replace(f"{__name__}\nenter".encode(), b"opdock.torch._layers\nenter")
    )


def with_attributes(module, attributes):
    clone = object.__new__(type(module))
    clone.__dict__.update(attributes)
    return clone


def subclass_clone(module):
    """As higher.innerloop_ctx makes one."""
    clone = object.__new__(type("Patched", (type(module),), {}))
    for name, value in vars(module).items():
        object.__setattr__(clone, name, value)
    return clone


@pytest.mark.parametrize(
    ("clone", "nodes"),
    [
        (copy.copy, 3),
        (copy.deepcopy, 3),
        (lambda m: pickle.loads(pickle.dumps(m)), 3),
        (lambda m: m._replicate_for_data_parallel(), 0),
        (lambda m: with_attributes(m, vars(m)), 0),
        (lambda m: with_attributes(m, {**vars(m)}), 0),
        (lambda m: with_attributes(m, copy.copy(vars(m))), 0),
        (lambda m: with_attributes(m, copy.deepcopy(vars(m))), 0),
        (subclass_clone, 0),
    ],
)
@pytest.mark.parametrize("prepare", [accelerate, through_an_old_pickle])
def test_a_clone_runs_its_own_weights(prepare, clone, nodes):
    def with_weights_of(module, source):
        made = clone(module)
        made._parameters, made._buffers = dict(source._parameters), dict(source._buffers)
        made._modules = {k: with_weights_of(m, source[int(k)]) for k, m in module._modules.items()}
        return made

    model, other = (block().append(nn.ConvTranspose2d(32, 8, 2, 2)) for _ in range(2))
    nn.init.normal_(other[1].weight)
    model = prepare(model)
    made, x = with_weights_of(model, other), image()
    assert_near(made(x), other(x))
    assert_near(made[0].forward(x), other[0](x))
    assert (len(ours_in(made(x))), len(ours_in(model(x)))) == (nodes, 3)


def test_functional_calls_and_parametrized_copies_run_their_own_weights():
    model, other, x = accelerate(block()), block(), image()
    output = torch.func.functional_call(model, dict(other.named_parameters()), x)
    assert_near(output, other(x))
    weight_norm = nn.utils.parametrizations.weight_norm
    for layer in weight_norm(model[0]), accelerate(weight_norm(other[0])):
        negated = copy.deepcopy(layer)
        negated.parametrizations.weight.original0.data.neg_()
        assert_near(negated(x), -layer(x))
        assert ours_in(negated(x)) == ours_in(layer(x))


class SetsItsOwnState(nn.Conv2d):
    def __setstate__(self, state):
        vars(self).update(state)


def test_an_old_pickle_that_cannot_be_bound_anew_names_the_remedy():
    plain, x = SetsItsOwnState(16, 16, 3), image()
    loaded = through_an_old_pickle(copy.deepcopy(plain))
    with pytest.raises(NotImplementedError, match="call opdock.torch.accelerate or restore"):
        subclass_clone(loaded)(x)
    assert_near(accelerate(loaded)(x), plain(x))
    assert b"opdock" not in pickle.dumps(restore(through_an_old_pickle(block())))


def test_honours_one_of_pytorchs_functions_in_place_of_another(monkeypatch):
    plain, x = block(nn.ReLU), image()
    fast = accelerate(copy.deepcopy(plain))
    monkeypatch.setattr(nn.ReLU, "forward", nn.SiLU.forward)
    assert_near(fast(x), plain(x))
    monkeypatch.setattr(nn.functional, "relu", nn.functional.leaky_relu)
    assert (
        _patches._original(nn.ReLU, "forward") is _patches._original(nn.functional, "relu") is None
    )


@pytest.mark.parametrize(
    ("find", "name"),
    [
        (lambda model: model[0], "_conv_forward"),
        (lambda model: model[2], "forward"),
        (lambda _: nn.Conv2d, "_conv_forward"),
        (lambda _: nn.Conv2d, "forward"),
        (lambda _: nn.ConvTranspose2d, "forward"),
        (lambda _: nn.BatchNorm2d, "forward"),
        (lambda _: nn.SiLU, "forward"),
        (lambda _: nn.Sequential, "forward"),
        (lambda _: nn.functional, "conv2d"),
        (lambda _: nn.functional, "conv_transpose2d"),
        (lambda _: nn.functional, "batch_norm"),
        (lambda _: nn.functional, "silu"),
    ],
)
def test_honours_a_patch_that_is_made_afterwards(monkeypatch, find, name):
    plain, x = block().append(nn.ConvTranspose2d(32, 8, 2, 2)), image()
    fast = accelerate(copy.deepcopy(plain))
    for owner in {find(plain), find(fast)}:
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, own=original, **k: own(*a, **k).abs() - 1)
    assert_near(fast(x), plain(x))


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda norm: norm.bias.data.add_(1),
        lambda norm: norm.bias.detach().add_(1),
        lambda norm: norm.weight.data.mul_(-2),
        lambda norm: setattr(norm.weight, "data", norm.weight.data + 1),
    ],
)
def test_parameters_may_change_between_the_two_passes(change, create_graph):
    model, x, dy, grads = block(), image(), torch.randn(4, 32, 64, 64), []
    for network in copy.deepcopy(model), accelerate(model):
        output = network(x)
        change(network[1])
        parameters = [*network.parameters()]
        grads.append(torch.autograd.grad(output, parameters, dy, create_graph=create_graph))
    for expected, actual in zip(*grads, strict=True):
        assert_near(actual, expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("order", [1, 2])
def test_a_dual_gradient_keeps_its_tangent(order):
    model, x, tangents = block(), image().requires_grad_(), []
    for network in copy.deepcopy(model), accelerate(model):
        torch.manual_seed(1)
        output, inputs = network(x), [x, network[0].weight, network[1].weight]
        if order == 2:
            (output,) = torch.autograd.grad(output.square().sum(), x, create_graph=True)
        with forward_ad.dual_level():
            dy = forward_ad.make_dual(torch.randn(output.shape), torch.randn(output.shape))
            grads = torch.autograd.grad(output, inputs, dy, create_graph=True)
            tangents.append([forward_ad.unpack_dual(grad).tangent for grad in grads])
    for expected, actual in zip(*tangents, strict=True):
        assert_near(actual, expected)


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


def test_a_users_own_forward_and_hooks_still_run():
    class Doubled(nn.Conv2d):
        def _conv_forward(self, input, weight, bias):
            return 2 * super()._conv_forward(input, weight, bias)

    assert_trains_alike(Doubled(16, 16, 3), image(), 0)
    model, seen = accelerate(block(nn.ReLU)), []
    assert "batch_norm" in model(image()).grad_fn.name()
    model[1].register_forward_hook(lambda module, inputs, output: seen.append(output.min()))
    assert model(image()).min() == 0 > seen[0]


class Negated(nn.Conv2d):
    def forward(self, input):
        return -super().forward(input)


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        (0, "dilation", (2, 3)),
        (0, "padding", 2),
        (0, "__class__", Negated),
        (1, "num_batches_tracked", None),
        (2, "max_val", 1.0),
    ],
)
def test_follows_changes_that_are_made_afterwards(layer, name, value):
    plain = nn.Sequential(nn.Conv2d(16, 32, 3, padding="same"), nn.BatchNorm2d(32), nn.ReLU6())
    fast, x = accelerate(copy.deepcopy(plain)), image()
    for model in plain, fast:
        setattr(model[layer], name, value)
    assert_near(fast(x), plain(x))


def test_a_batch_norm_can_serve_a_small_map_and_then_a_large_one():
    plain, x = block(), image()
    fast = accelerate(copy.deepcopy(plain))
    for model in plain, fast:
        (model(x[..., :4, :4]).mean() + model(x).square().mean()).backward()
    assert_near(fast[0].weight.grad, plain[0].weight.grad)
    assert_near(fast[1].running_var, plain[1].running_var)


def test_a_model_that_calls_view_can_keep_its_layout():
    model = accelerate(block(), channels_last=False)
    for x in image(), image()[..., 2:]:
        assert model(x).is_contiguous() and ours_in(model(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_whole(dynamic):
    def prepare(model):
        return torch.compile(accelerate(model), fullgraph=True, dynamic=dynamic)

    torch.compiler.reset()
    model = nn.Sequential(block(), nn.ConvTranspose2d(32, 8, 2, 2))
    with torch.profiler.profile() as profile:
        assert_trains_alike(model, image(), None, prepare)
    ours = {f"opdock::{op}{grad}" for op in ("conv", "batch_norm") for grad in ("", "_grad")}
    assert ours <= {event.name for event in profile.events()}


def test_second_derivatives():
    model, x = block(), image()
    grads = []
    for network, input in (copy.deepcopy(model).double(), x.double()), (accelerate(model), x):
        (slope,) = torch.autograd.grad(
            network(input.requires_grad_()).square().sum(), input, create_graph=True
        )
        grads.append(torch.autograd.grad(slope.square().sum(), [*network.parameters()]))
    for expected, actual in zip(*grads, strict=True):
        assert_near(actual, expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_pytorchs_other_tools_still_work():
    plain, x = block().eval(), image()
    model, expected = accelerate(copy.deepcopy(plain)), plain(x)
    with torch.autocast("cpu"):
        assert torch.equal(model(x), plain(x))
    with FlopCounterMode(display=False) as counter:
        model(x)
    assert counter.get_total_flops() == 2 * 16 * 9 * expected.numel()
    with torch.inference_mode():
        assert_near(model(x), expected)
    assert_near(torch.func.jvp(model, (x,), (x,))[1], torch.func.jvp(plain, (x,), (x,))[1])
    assert_near(torch.fx.symbolic_trace(model)(x), expected)
    assert "opdock" not in str(torch.export.export(model, (x,)).graph)
    again = torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)
    slopes = [
        torch.autograd.grad(y.sum(), m[0].weight)[0] for y, m in [(again, model), (expected, plain)]
    ]
    assert_near(*slopes)


def test_a_lazily_negated_gradient_keeps_its_sign():
    layer = accelerate(nn.Conv2d(16, 16, 3))
    y = layer(image())
    dy = torch.randn_like(y)
    lazy, plain = torch.complex(dy, -dy).conj().imag, dy
    assert_near(
        *(torch.autograd.grad(y, layer.weight, g, retain_graph=True)[0] for g in (lazy, plain))
    )


def test_memory_is_used_again_only_when_nothing_refers_to_it():
    layer = accelerate(nn.Conv2d(16, 16, 3)).requires_grad_(False)
    empty_cache()
    before, y = _memory._pool.held, layer(image())
    address, values, storage = y.data_ptr(), y.clone(), y.untyped_storage()
    del y
    assert layer(image()).data_ptr() != address
    assert torch.equal(torch.empty(0).set_(storage, 0, values.shape, values.stride()), values)
    del storage
    assert layer(image()).data_ptr() == address
    for side in range(64, 400, 3):
        layer(torch.ones(1, 16, side, side))
    assert _memory._pool.held - before <= 64 << 20
    empty_cache()
    assert _memory._pool.held <= before


def test_both_libraries_use_one_team_of_threads():
    code = """
import os, torch, opdock.torch
torch.set_num_threads(3)
layer, x = torch.nn.Conv2d(16, 32, 3), torch.randn(4, 16, 64, 64)
expected = layer(x)
expected.sum().backward()
before = set(os.listdir("/proc/self/task"))
actual = opdock.torch.accelerate(layer)(x)
actual.sum().backward()
print(set(os.listdir("/proc/self/task")) - before, torch.allclose(actual, expected, atol=1e-3))
print(actual.grad_fn.name(), torch.get_num_threads())
"""
    assert run_python(code) == "set() True\nopdock::convBackward 3\n"


def test_a_plugin_that_takes_a_standard_operators_name_is_passed_over(tmp_path):
    source = (ROOT / "examples/operator/snake.c").read_text().replace('"snake"', '"conv2d"')
    (tmp_path / "usurper.c").write_text(source)
    build_plugin(tmp_path / "usurper.c", tmp_path)
    (tmp_path / "opdock.ini").write_text(
        "[plugins]\npath = .\nenable = usurper, dense_simd, tensor_simd"
    )
    code = """
import os, torch, opdock.torch
os.environ["OPDOCK_CONFIG"] = sys.argv[1]
layer, x = torch.nn.Conv2d(16, 32, 3), torch.randn(4, 16, 64, 64)
expected, actual = layer(x), opdock.torch.accelerate(layer)(x)
print("opdock:conv2d" in dir(opdock.ops), actual.grad_fn.name())
print(torch.allclose(actual, expected, atol=1e-3))
"""
    assert run_python(code, tmp_path / "opdock.ini") == "True opdock::convBackward\nTrue\n"


def test_two_processes_reach_the_weights_of_one(tmp_path):
    example, settings = ROOT / "examples/train_ddp.py", os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    for name, launcher in ("one", []), ("two", [*torchrun, "--nproc-per-node", "2"]):
        command = ["timeout", "200", sys.executable, *launcher, example, tmp_path / name]
        log = subprocess.run(command, env=settings, stdout=subprocess.PIPE, check=True).stdout
        assert float(log.split()[-1]) < 0.1
    one, two = torch.load(tmp_path / "one"), torch.load(tmp_path / "two")
    for name in one:
        assert_near(two[name], one[name], 1e-3)
