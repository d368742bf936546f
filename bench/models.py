"""Networks with seeded weights, exported by both of PyTorch's exporters, with PyTorch's answers."""

import warnings
from pathlib import Path

import numpy
import torch
import torchvision
from torch import nn


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """It goes up once by each of the usual ways, and pads to fit sizes that were odd."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            double_convolution(*ends) for ends in [(3, 16), (16, 32), (32, 64), (64, 128)]
        )
        self.grow = nn.ModuleList(
            [
                nn.ConvTranspose2d(128, 64, 2, stride=2),
                nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
                nn.Upsample(scale_factor=2, mode="nearest"),
            ]
        )
        self.up = nn.ModuleList(
            double_convolution(*ends) for ends in [(128, 64), (96, 32), (48, 16)]
        )
        self.last = nn.Conv2d(16, 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            x = block(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for grow, block, skip in zip(self.grow, self.up, reversed(skips[:-1]), strict=True):
            x = grow(x)
            x = nn.functional.pad(x, [0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]])
            x = block(torch.cat([skip, x], 1))
        return self.last(x)


def build(name: str) -> tuple[nn.Module, tuple[int, ...]]:
    if name == "unet":
        return UNet(), (3, 150, 202)
    if name == "inception_v3":
        options = {"aux_logits": False, "init_weights": False, "transform_input": True}
        return torchvision.models.inception_v3(**options), (3, 299, 299)
    return torchvision.models.get_model(name), (3, 8, 112, 112) if "r3d" in name else (3, 224, 224)


def pictures(count: int, shape: tuple[int, ...]) -> torch.Tensor:
    """Noise with a tint of its own, or all would look alike after a global pool."""
    return torch.randn(count, *shape) + torch.randn(count, shape[0], *[1] * (len(shape) - 1))


def bring_to_life(model: nn.Module, shape: tuple[int, ...]) -> None:
    """As initialized, activations die away, and any answer would match. So the batch norms get the
    statistics of real activations, and every scale and shift is made to count."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.3, 1)
            nn.init.uniform_(module.bias, -0.1, 0.4)
            module.momentum = 1
        if hasattr(module, "layer_scale"):
            nn.init.uniform_(module.layer_scale, 0.2, 1)
    model.train()(pictures(4, shape))
    model.eval()


def export(name: str, folder: Path) -> None:
    """Writes NAME.EXPORTER.onnx, one of them with an open batch, and three NAME.*.npy: an input,
    its output, and the output for another input."""
    torch.manual_seed(1)
    model, shape = build(name)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        bring_to_life(model, shape)
        x = pictures(2, shape)
        names = {"input_names": ["input"], "output_names": ["output"], "verbose": False}
        path = folder / f"{name}.dynamo.onnx"
        torch.onnx.export(model, (x[:1],), path, dynamo=True, **names)
        path = folder / f"{name}.torchscript.onnx"
        axes = {"input": {0: "batch"}, "output": {0: "batch"}}
        torch.onnx.export(model, (x[:1],), path, dynamo=False, dynamic_axes=axes, **names)
        numpy.save(folder / f"{name}.input.npy", x[:1].numpy())
        numpy.save(folder / f"{name}.other.npy", model(x[1:]).numpy())
        numpy.save(folder / f"{name}.output.npy", model(x[:1]).numpy())
