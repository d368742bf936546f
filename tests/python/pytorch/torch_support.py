"""Small models, and comparisons with the same model in f64 and without opdock."""

import copy

import torch
from torch import nn

from opdock.torch import accelerate


class Calls(nn.Module):
    """A function of some modules or parameters, and then the inputs."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.count = function, len(parts)
        for i, part in enumerate(parts):
            setattr(self, f"part{i}", part if isinstance(part, nn.Module) else nn.Parameter(part))

    def forward(self, *inputs):
        return self.function(*[getattr(self, f"part{i}") for i in range(self.count)], *inputs)


def conv(ins=16, outs=32):
    return nn.Conv2d(ins, outs, 3, padding=1)


def after_conv(function, *parts):
    """`function` gets the parts, and then a map that opdock has made channels-last."""
    return nn.Sequential(conv(), Calls(function, *parts))


def block(activation=nn.SiLU, **norm):
    return nn.Sequential(
        nn.Conv2d(16, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32, **norm), activation()
    )


def image():
    return torch.randn(4, 16, 32, 32)


def assert_near(actual, expected, tolerance=1e-4, scale=0):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * max(expected.abs().max(), scale)


def ours_in(output):
    """The names of our nodes in its graph, such as Convolution."""
    names, nodes = [], [output.grad_fn]
    for node in nodes:
        nodes += {next for next, _ in node.next_functions if next and next not in nodes}
        names += [node.name()[6:-8]] if node.name().startswith("Opdock") else []
    return names


def assert_same_gradients(fast, exact, tolerance=1e-4):
    """Over the largest of them all, since a bias before a norm has a true gradient of 0."""
    pairs = [*zip(fast.parameters(), exact.parameters(), strict=True)]
    assert all((a.grad is None) == (e.grad is None) for a, e in pairs)
    pairs = [(a.grad, e.grad) for a, e in pairs if e.grad is not None]
    for actual, expected in pairs:
        assert_near(actual, expected, tolerance, max(e.abs().max() for _, e in pairs) / 10)


def assert_trains_alike(model, input, nodes=None, prepare=accelerate):
    """`nodes` has the names of ours that the graph must have, in any order."""
    exact, fast = copy.deepcopy(model).double(), prepare(copy.deepcopy(model))
    for step in range(2):
        x, y = (input + step).requires_grad_(), (input + step).double().requires_grad_()
        actual, expected = fast(x), exact(y)
        assert nodes is None or sorted(ours_in(actual)) == sorted(nodes.split())
        dy = torch.randn(actual.shape)
        actual.backward(dy), expected.backward(dy.double())
        assert_near(actual, expected), assert_near(x.grad, y.grad)
    assert_same_gradients(fast, exact)
    for a, e in zip(fast.buffers(), exact.buffers(), strict=True):
        assert_near(a, e)
    with torch.no_grad():
        assert_near(fast(input), exact(input.double()))


def results_of(program, model):
    """Runs `program` on a plain copy and on an accelerated one, from the same seed."""
    results = []
    for prepare in copy.deepcopy, lambda model: accelerate(copy.deepcopy(model)):
        contestant = prepare(model)
        torch.manual_seed(1)
        result = program(contestant)
        results.append([result] if isinstance(result, torch.Tensor) else [*result])
    return zip(*results, strict=True)


def assert_runs_alike(program, model, tolerance=1e-4):
    for expected, actual in results_of(program, model):
        assert actual.dtype == expected.dtype
        assert_near(actual, expected, tolerance)


def output_and_gradients(model):
    output = model(x := image().requires_grad_())
    output.backward(torch.randn(output.shape))
    return output, x.grad, next(model.parameters()).grad
