"""Exports networks from PyTorch, checks opdock's answers, and times it beside its peers.

It needs torch, torchvision, onnx, onnxscript, the peers and GNU time. The contestants take turns,
each in a process of its own. A ratio is the fastest peer's least time over opdock's. Start and
memory are compared with the first peer's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy

TIMED = ["resnet18", "resnet50", "resnext50_32x4d", "mobilenet_v2", "mobilenet_v3_large"]
TIMED += ["efficientnet_b0", "squeezenet1_1"]
OTHERS = ["shufflenet_v2_x1_0", "densenet121", "inception_v3", "convnext_tiny", "unet", "r3d_18"]
ON_DEVICE = ["mobilenet_v2", "squeezenet1_1"]
EXPORTERS = ["dynamo", "torchscript"]
BACKENDS = "dense_simd, depthwise_simd, tensor_simd, mkldnn, gemm_cpu, reference"
PEERS = ["onnxruntime", "openvino", "mnn"]
TOLERANCE = 1e-3

Result = dict[str, Any]


def export(name: str, folder: Path) -> None:
    import models  # noqa: PLC0415 - Only exporting needs PyTorch.

    models.export(name, folder)


def run(*command: object) -> Result:
    """Adds the peak of the process's memory to the JSON that it prints."""
    words = [str(word) for word in command]
    settings = os.environ | {"OPDOCK_CONFIG": os.devnull}
    # A process's peak includes that of the one it was forked from, so a small one starts it.
    with tempfile.NamedTemporaryFile() as peak:
        timed = ["time", "-f", "%M", "-o", peak.name, *words]
        child = subprocess.run(timed, stdout=subprocess.PIPE, env=settings, check=False)
        if child.returncode != 0:
            sys.exit(f"{' '.join(words)} failed")
        result: Result = json.loads(child.stdout)
        return result | {"peak_mb": int(peak.read()) / 1024}


def check(name: str, exporter: str, first: str, args: argparse.Namespace) -> float:
    """The largest error over the largest output, with the backend `first` ahead of the others."""
    config, answer = args.folder / "first.ini", args.folder / "answer.npy"
    config.write_text(f"[plugins]\nenable = {first}, {BACKENDS}\n[opencl_image]\ndevice = any\n")
    command = [args.opdock, "run", args.folder / f"{name}.{exporter}.onnx", "--config", config]
    run(*command, "--json", f"-iinput={args.folder / name}.input.npy", f"-ooutput={answer}")
    expected, other = (numpy.load(f"{args.folder / name}.{n}.npy") for n in ("output", "other"))
    largest = abs(expected).max()
    if abs(other - expected).max() < 10 * TOLERANCE * largest:
        sys.exit(f"{name} hardly depends on its input, so a match would show nothing")
    return float(abs(numpy.load(answer) - expected).max() / largest)


def check_all(names: list[str], args: argparse.Namespace) -> None:
    firsts = ["dense_simd", "mkldnn", "gemm_cpu", "opencl_image"]
    print(f"\n{'Error against PyTorch, with first:':36}" + "".join(f"{f:>14}" for f in firsts))
    errors: list[float] = []
    for name in names:
        for exporter in EXPORTERS:
            row = [check(name, exporter, f, args) for f in firsts[: 3 + (name in ON_DEVICE)]]
            print(f"{name:22}{exporter:14}" + "".join(f"{e:14.1e}" for e in row), flush=True)
            errors += row
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"an error is over {TOLERANCE}")


def summarize(rounds: list[Result]) -> list[float]:
    return [
        min(r["min_ms"] for r in rounds),
        median(r["median_ms"] for r in rounds),
        median(r["load_ms"] + r["prepare_ms"] for r in rounds),
        max(r["peak_mb"] for r in rounds),
    ]


def race(name: str, threads: int, args: argparse.Namespace) -> None:
    model = args.folder / f"{name}.{args.exporter}.onnx"
    sample, expected = (args.folder / f"{name}.{kind}.npy" for kind in ("input", "output"))
    script = Path(__file__).with_name("peer.py")
    commands = [[args.opdock, "bench", model, f"-iinput={sample}", "--json", "--threads", threads]]
    commands += [[sys.executable, script, p, model, sample, threads, expected] for p in args.peers]
    rounds = [[run(*command) for command in commands] for _ in range(args.rounds)]
    ours, *theirs = (summarize(list(results)) for results in zip(*rounds, strict=True))
    ratio = min(peer[0] for peer in theirs) / ours[0]
    slow = sum(node["share"] for node in rounds[0][0]["nodes"] if node["backend"] == "reference")
    print(f"{name:20}" + "".join(f"{t[0]:8.2f}{t[1]:8.2f}" for t in (ours, *theirs)), end="")
    costs = "".join(f"{t[i]:7.0f}" for i in (2, 3) for t in (ours, theirs[0]))
    print(f"{ratio:7.2f}{costs}{slow:11.1%}", flush=True)


def race_all(names: list[str], args: argparse.Namespace) -> None:
    print("\n" + ", ".join(f"{peer} {version(peer)}" for peer in args.peers))
    for threads in args.threads:
        print(f"\n{f'{threads} thread(s), ms':20}", end="")
        print("".join(f"{who:>16}" for who in ("opdock", *args.peers)), end="")
        print(f"{'start, ms':>21}{'peak, MB':>14}{'in':>11}\n{'':20}", end="")
        print(f"{'min':>8}{'median':>8}" * (1 + len(args.peers)) + f"{'ratio':>7}", end="")
        print(f"{'ours':>7}{'peer':>7}" * 2 + f"{'reference':>11}")
        for name in names:
            race(name, threads, args)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--opdock", default="opdock", help="the command")
    parser.add_argument("--folder", type=Path, required=True, help="keeps the exported models")
    parser.add_argument("--parts", nargs="+", choices=["check", "time"], default=["check", "time"])
    parser.add_argument("--only", nargs="+", help="torchvision's names, or unet")
    parser.add_argument("--exporter", choices=EXPORTERS, default="dynamo", help="for the timing")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, cores}))
    parser.add_argument("--rounds", type=int, default=5)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    args.folder.mkdir(parents=True, exist_ok=True)
    checked = args.only or TIMED + (OTHERS if "check" in args.parts else [])
    for name in checked:
        if not (args.folder / f"{name}.output.npy").exists():
            export(name, args.folder)
    if "check" in args.parts:
        check_all(checked, args)
    if "time" in args.parts:
        race_all(args.only or TIMED, args)


if __name__ == "__main__":
    main()
