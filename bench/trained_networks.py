"""The networks that bench/training.py times, each with a batch and its loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


class Task(NamedTuple):
    model: nn.Module
    input: Tensor
    loss: Callable[[Any], Tensor]  # Of the model's output.


def two_convolutions(ins: int, outs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width in ins, outs:
        layers += [nn.Conv2d(width, outs, 3, padding=1, bias=False), nn.BatchNorm2d(outs)]
        layers += [nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(two_convolutions, (3, *widths), widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(two_convolutions(2 * w, w) for w in widths[-2::-1])
        self.classify = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for down in self.down:
            skips.append(x := down(functional.max_pool2d(x, 2) if skips else x))
        for grow, up, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = up(torch.cat([skip, grow(x)], 1))
        return self.classify(x)


def audio_network() -> nn.Module:
    """M11 of Dai et al., "Very deep convolutional neural networks for raw waveforms"."""
    layers: list[nn.Module] = []
    ins = 1
    for width, count in (64, 1), (64, 2), (128, 2), (256, 3), (512, 2):
        for _ in range(count):
            layers += [nn.Conv1d(ins, width, *((3, 1, 1) if layers else (80, 4)))]
            layers += [nn.BatchNorm1d(ins := width), nn.ReLU()]
        layers += [nn.MaxPool1d(4) if width < 512 else nn.AdaptiveAvgPool1d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(ins, 35))


def detector(batch: int) -> Task:
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolo11n.yaml", verbose=False)
    model.args = get_cfg()
    boxes = torch.cat(
        [0.3 + 0.4 * torch.rand(4 * batch, 2), 0.1 + 0.4 * torch.rand(4 * batch, 2)], 1
    )
    truth = {"batch_idx": torch.arange(4 * batch) // 4, "bboxes": boxes}
    truth["cls"] = torch.randint(80, (4 * batch, 1))
    return Task(model, torch.rand(batch, 3, 640, 640), lambda y: model.loss(truth, y)[0].sum())


def classifier(model: nn.Module, input: Tensor, classes: tuple[int, ...]) -> Task:
    """`classes` is their number, and then the sides of a map of labels."""
    labels = torch.randint(classes[0], (len(input), *classes[1:]))
    return Task(model, input, lambda scores: functional.cross_entropy(scores, labels))


def make_task(name: str, batch: int) -> Task:
    """The name is yolo11n, unet, audio, or one of torchvision's or timm's."""
    if name == "yolo11n":
        return detector(batch)
    if name == "unet":
        return classifier(UNet(), torch.randn(batch, 3, 256, 256), (2, 256, 256))
    if name == "audio":
        return classifier(audio_network(), torch.randn(batch, 1, 16000), (35,))
    if name in torchvision.models.list_models():
        model = torchvision.models.get_model(name)
    else:
        import timm

        model = timm.create_model(name)
    return classifier(model, torch.randn(batch, 3, 224, 224), (1000,))
