"""accelerate, restore and explain: copies and pickles of a model, memory, and threads."""

import copy
import os
import pickle
import subprocess
import sys
from functools import partial

import pytest
import torch
from support import ROOT, build_plugin, run_python
from torch import nn
from torch_support import Calls, assert_near, block, conv, image, ours_in

import opdock
from opdock.torch import accelerate, empty_cache, explain, restore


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


def test_only_the_marked_modules_are_taken():
    model, x = accelerate(nn.Sequential(conv(), conv(32), conv(32))), image()
    restore(model[1])
    assert len(ours_in(model(x))) == len(ours_in(model.forward(x))) == 2
    with pytest.raises(opdock.InvalidArgument, match="precision is 'f16'"):
        accelerate(model, precision="f16")
    assert len(ours_in(model(x))) == 2


def test_explain_lists_what_is_taken_and_why_the_rest_is_left():
    model = nn.Sequential(block(), nn.Dropout2d(), nn.Conv2d(32, 1, 3), Calls(torch.flatten))
    x, state, random = image(), copy.deepcopy(model.state_dict()), torch.get_rng_state()
    table = explain(model, x)
    assert [(row.module, row.function, row.taken) for row in table] == [
        ("0.0", "conv2d", True),
        ("0.1", "batch_norm", True),
        ("0.2", "silu", True),
        ("1", "dropout2d", False),
        ("2", "conv2d", False),
    ]
    assert table[0].input == "4x16x32x32" and table[0].remark.startswith("dense_simd:")
    assert str(table).endswith(
        "PyTorch: it has one output channel\nopdock takes 3 of these 5 calls."
    )
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random) and not ours_in(model(x))
    restore(accelerate(model)[0][0])
    assert explain(model, x)[0].remark == "its module is not accelerated"


def enter():
    """These three stand for those in `_layers`, by which opdock 0.1 pickled its forwards."""


def convolve():
    pass


def run_sequence():
    pass


def through_an_old_pickle(model):
    """That release had each `forward` among its module's attributes, in this form."""
    for module in model.modules():
        if isinstance(module, nn.modules.conv._ConvNd | nn.Sequential):
            function = run_sequence if len(module._modules) else partial(convolve, False)
            module.forward = partial(enter, function, module, type(module))
    stored = pickle.dumps(model, protocol=2)
    for name in "enter", "convolve", "run_sequence":
        stored = stored.replace(
            f"{__name__}\n{name}".encode(), f"opdock.torch._layers\n{name}".encode()
        )
    return pickle.loads(stored)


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
    "clone",
    [
        copy.copy,
        copy.deepcopy,
        lambda m: pickle.loads(pickle.dumps(m)),
        lambda m: m._replicate_for_data_parallel(),
        lambda m: with_attributes(m, vars(m)),
        lambda m: with_attributes(m, {**vars(m)}),
        lambda m: with_attributes(m, copy.copy(vars(m))),
        lambda m: with_attributes(m, copy.deepcopy(vars(m))),
        subclass_clone,
    ],
)
@pytest.mark.parametrize("prepare", [accelerate, through_an_old_pickle])
def test_a_clone_runs_its_own_weights(prepare, clone):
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
    assert len(ours_in(made(x))) == len(ours_in(model(x))) == 4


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


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


def test_memory_is_used_again_only_when_nothing_refers_to_it():
    layer = accelerate(conv(16, 16).requires_grad_(False).to(memory_format=torch.channels_last))
    y = layer(image())
    address, values, storage = y.data_ptr(), y.clone(), y.untyped_storage()
    del y
    assert layer(image()).data_ptr() != address
    empty_cache()
    assert torch.equal(torch.empty(0).set_(storage, 0, values.shape, values.stride()), values)
    del storage
    assert layer(image()).data_ptr() == address
    x = torch.ones(1, 16, 512, 512).contiguous(memory_format=torch.channels_last)
    maps = [layer(x) for _ in range(12)]
    peak = resident_megabytes()
    del maps[1:]
    for side in range(64, 512, 9):
        layer(x[..., :side, :side])
    assert resident_megabytes() < peak + 64
    empty_cache()
    assert resident_megabytes() < peak - 128 and torch.equal(maps[0], layer(x))


def test_both_libraries_use_one_team_of_threads():
    code = """
import os, torch, opdock.torch
torch.set_num_threads(3)
layer, x = torch.nn.Conv2d(16, 32, 3), torch.randn(4, 16, 64, 64)
expected = layer(x)
expected.sum().backward()
before = set(os.listdir("/proc/self/task"))
actual = opdock.torch.accelerate(layer, False)(x)
actual.sum().backward()
print(set(os.listdir("/proc/self/task")) - before, torch.allclose(actual, expected, atol=1e-3))
print(actual.grad_fn.name(), torch.get_num_threads())
"""
    assert run_python(code) == "set() True\nOpdockConvolutionBackward 3\n"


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
expected, actual = layer(x), opdock.torch.accelerate(layer, False)(x)
print("opdock:conv2d" in dir(opdock.ops), actual.grad_fn.name())
print(torch.allclose(actual, expected, atol=1e-3))
"""
    assert run_python(code, tmp_path / "opdock.ini") == "True OpdockConvolutionBackward\nTrue\n"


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
