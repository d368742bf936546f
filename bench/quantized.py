"""Quantizes networks with ONNX Runtime's tool, and times them beside it and beside their floats.

It needs what networks.py does. The peer runs in its exact mode, without which its sums saturate on
a processor that lacks VNNI. An error is the root mean square of the difference from the quantized
model as ONNX Runtime runs it with no rewriting, relative to the output's.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import networks
import numpy
import onnxruntime
from onnxruntime import quantization

NAMES = ["resnet18", "resnet50", "resnext50_32x4d", "mobilenet_v2", "efficientnet_b0"]


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, sample: Path) -> None:
        self.left = [{"input": numpy.load(sample)}]

    def get_next(self) -> dict[str, Any] | None:
        return self.left.pop() if self.left else None


def error(answer: Path, model: Path, sample: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (wanted,) = onnxruntime.InferenceSession(model, options).run(
        None, {"input": numpy.load(sample)}
    )
    return float(numpy.linalg.norm(numpy.load(answer) - wanted) / numpy.linalg.norm(wanted))


def race(floats: Path, model: Path, sample: Path, threads: int, args: argparse.Namespace) -> None:
    options = [f"-iinput={sample}", "--json", "--threads", threads]
    peer = Path(__file__).with_name("peer.py")
    commands = [
        [args.opdock, "bench", model, *options],
        [args.opdock, "bench", floats, *options],
        [sys.executable, peer, "onnxruntime", model, sample, threads],
    ]
    rounds = [[networks.run(*command) for command in commands] for _ in range(args.rounds)]
    ours, own_floats, theirs = (networks.summarize(list(r)) for r in zip(*rounds, strict=True))
    print(
        f"  {threads} thread(s): {ours[0]:.2f} ms, {theirs[0] / ours[0]:.2f} times the peer's "
        f"and {own_floats[0] / ours[0]:.2f} times f32's; {ours[3]:.0f} MB to {own_floats[3]:.0f}",
        flush=True,
    )


def measure(name: str, args: argparse.Namespace) -> None:
    floats, model = (args.folder / f"{name}.{kind}.onnx" for kind in ("torchscript", "qdq"))
    sample, expected = (args.folder / f"{name}.{kind}.npy" for kind in ("input", "output"))
    answer = args.folder / "answer.npy"
    if not expected.exists():
        networks.export(name, args.folder)
    quantization.quantize_static(
        floats,
        model,
        Samples(sample),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    networks.run(args.opdock, "run", model, "--json", f"-iinput={sample}", f"-ooutput={answer}")
    own, limit = error(answer, model, sample), error(expected, model, sample)
    print(f"{name}: an error of {own:.1e}, where the float model's is {limit:.1e}")
    if not own <= limit:
        sys.exit("that is too large")
    for threads in args.threads:
        race(floats, model, sample, threads, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--opdock", default="opdock", help="the command")
    parser.add_argument("--folder", type=Path, required=True, help="keeps the exported models")
    parser.add_argument("--only", nargs="+", default=NAMES, help="torchvision's names")
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, cores}))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        measure(name, args)


if __name__ == "__main__":
    main()
