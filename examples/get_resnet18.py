"""Downloads a pretrained ResNet-18, and writes resnet18.onnx, its weights and labels.txt here.

It needs: pip install timm onnx onnxscript
"""

from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo

model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
sample = (torch.zeros(1, 3, 224, 224),)
torch.onnx.export(model, sample, "resnet18.onnx", input_names=["input"], output_names=["scores"])
names = (ImageNetInfo().index_to_description(i) for i in range(1000))
Path("labels.txt").write_text("\n".join(names) + "\n")
