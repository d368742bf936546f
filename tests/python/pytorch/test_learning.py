"""Small networks, trained to the end on scikit-learn's 1,797 handwritten digits."""

import copy

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch_support import Calls, ours_in

from opdock.torch import accelerate

MODES = {
    "f32": (accelerate, False),
    "precision": (lambda model: accelerate(model, precision="bf16"), False),
    "autocast": (accelerate, True),
    "compiled": (lambda model: torch.compile(model, backend="opdock"), False),
}


def network():
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(inplace=True)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.GroupNorm(8, 64), nn.SiLU(), nn.MaxPool2d(2)),
        Calls(lambda place, x: x.flatten(2).mT + place, torch.randn(16, 64)),
        nn.TransformerEncoderLayer(64, 2, 128, 0, "gelu", batch_first=True, norm_first=True),
        *(nn.Flatten(), nn.Linear(16 * 64, 10)),
    )


def accuracy(prepare, autocast):
    torch.manual_seed(0)
    digits, model = load_digits(), prepare(copy.deepcopy(network()))
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[order, None] / 16
    labels = torch.tensor(digits.target)[order]
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=120)
    for _ in range(6):
        for batch in torch.randperm(1280).split(64):
            with torch.autocast("cpu", enabled=autocast):
                loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            kinds = {*ours_in(loss)}
            optimizer.zero_grad(), loss.backward(), optimizer.step(), schedule.step()
    with torch.no_grad(), torch.autocast("cpu", enabled=autocast):
        return (model.eval()(images[1280:]).argmax(1) == labels[1280:]).float().mean(), kinds


@pytest.fixture(scope="module")
def pytorchs_accuracy():
    return accuracy(lambda model: model, False)[0]


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_reaches_pytorchs_accuracy(mode, pytorchs_accuracy):
    ours, kinds = accuracy(*MODES[mode])
    print(f"{mode}: {ours:.4f}, and PyTorch {pytorchs_accuracy:.4f}")
    assert {"Convolution", "Norm", "Pool", "Linear", "Activation"} <= kinds
    assert pytorchs_accuracy > 0.97 and abs(ours - pytorchs_accuracy) < 0.006  # 3 of the 517.
