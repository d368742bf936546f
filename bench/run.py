"""Times a table of convolution layers on opdock and on its peers, and prints the ratios.

Each contestant runs in a process of its own, so that no idle thread pool spins against another,
and they take turns for several rounds. A ratio is the peer's time over opdock's.
"""

import argparse
import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

SIZES = ["n", "c_in", "h", "w", "c_out", "kh", "kw", "stride", "pad", "dilation", "groups"]


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str
    sizes: tuple[int, ...]

    @property
    def flops(self) -> float:
        n, c_in, h, w, c_out, kh, kw, stride, pad, dilation, groups = self.sizes
        out_h = (h + 2 * pad - dilation * (kh - 1) - 1) // stride + 1
        out_w = (w + 2 * pad - dilation * (kw - 1) - 1) // stride + 1
        return 2 * n * c_out * out_h * out_w * c_in / groups * kh * kw


@dataclass(frozen=True)
class Contestant:
    program: Path
    variant: str


@dataclass(frozen=True)
class Timing:
    min_ms: float
    median_ms: float
    what: str


@dataclass(frozen=True)
class Match:
    """One way of running opdock, against the fastest of some peers."""

    title: str
    ours: Contestant
    peers: list[Contestant]
    layers: list[Layer]
    direction: str = "forward"


def read_layers(path: Path, pattern: str) -> list[Layer]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            Layer(row["name"], row["class"], tuple(int(row[size]) for size in SIZES))
            for row in csv.DictReader(file)
            if re.search(pattern, row["name"]) or re.search(pattern, row["class"])
        ]


def run(command: list[str], threads: int, **settings: str) -> str:
    """Runs a program on opdock's built-in defaults, whatever ini file the machine has."""
    settings |= {"OMP_NUM_THREADS": str(threads), "OPDOCK_CONFIG": os.devnull}
    result = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed: {result.stderr.strip()}")
    return result.stdout


def measure_peak(programs: Path, threads: int) -> float:
    """The best of several processes, as the system may start all of one's threads on one core."""
    return max(float(run([str(programs / "peak")], threads)) for _ in range(3))


def time_layer(layer: Layer, match: Match, threads: int, args: argparse.Namespace) -> list[Timing]:
    contestants = [match.ours, *match.peers]
    rounds: list[list[Timing]] = [[] for _ in contestants]
    for _ in range(args.rounds):
        for contestant, timings in zip(contestants, rounds, strict=True):
            command = [contestant.program, contestant.variant, match.direction, args.seconds]
            command += layer.sizes
            least, middle, what = run(list(map(str, command)), threads).strip().split(" ", 2)
            timings.append(Timing(float(least), float(middle), what))
    return [
        Timing(min(t.min_ms for t in ts), median(t.median_ms for t in ts), ts[0].what)
        for ts in rounds
    ]


def play(match: Match, threads: int, peak: float, args: argparse.Namespace) -> None:
    on_host = f", {threads} thread(s); FMA peak {peak:.0f} GFLOP/s" if peak else ""
    print(f"\n{match.title}, {match.direction}{on_host}")
    print(f"{'':36}{'ours, ms':>16}{'peer, ms':>18}{'ratio':>14}{'of':>7}")
    print(f"{'layer':19}{'on':17}" + f"{'min':>8}{'median':>9} " * 2, end="")
    print(f"{'min':>5}{'median':>7}{'peak':>7}  peer")
    by_class: dict[str, list[tuple[float, float, float]]] = {}
    for layer in match.layers:
        ours, *peers = time_layer(layer, match, threads, args)
        peer = min(peers, key=lambda timing: timing.median_ms)
        peer_min = min(timing.min_ms for timing in peers)
        share = layer.flops / ours.median_ms * 1e-6 / (peak or 1)
        row = (peer_min / ours.min_ms, peer.median_ms / ours.median_ms, share)
        by_class.setdefault(layer.kind, []).append(row)
        times = f"{ours.min_ms:8.3f}{ours.median_ms:9.3f} {peer_min:8.3f}{peer.median_ms:9.3f} "
        print(f"{layer.name:19}{ours.what:17}{times}{ratios(row, peak)}  {peer.what}", flush=True)
    for kind, rows in by_class.items():
        means = [geometric_mean(column) for column in zip(*rows, strict=True)]
        print(f"{'class ' + kind:72}{ratios(means, peak)}")


def ratios(row: Sequence[float], peak: float) -> str:
    """A device's peak is not known, and is given as 0."""
    by_min, by_median, share = row
    return f"{by_min:5.2f}{by_median:7.2f}" + (f"{share:7.0%}" if peak else " " * 7)


def list_matches(programs: Path, layers: list[Layer], passes: list[str]) -> dict[str, list[Match]]:
    opdock = programs / "layer_opdock"
    onednn = [
        Contestant(programs / name, variant)
        for name in ("layer_onednn", "layer_other_onednn")
        for variant in ("any", "nhwc")
    ]
    linked = [Contestant(programs / "layer_onednn", "nhwc")]
    plain = [Contestant(programs / "layer_im2col", "nchw")]
    dense = [layer for layer in layers if not layer.kind.startswith("depthwise")]
    return {
        "onednn": [
            Match("opdock against oneDNN", Contestant(opdock, "nhwc"), onednn, layers, direction)
            for direction in passes
        ],
        "mkldnn": [
            Match(
                "mkldnn against its oneDNN in NHWC",
                Contestant(opdock, "nhwc:mkldnn"),
                linked,
                layers,
                direction,
            )
            for direction in passes
        ],
        "int8": [
            Match(
                "int8 against oneDNN's f32 in NHWC",
                Contestant(opdock, "int8:mkldnn"),
                linked,
                [layer for layer in layers if layer.kind != "depthwise_rare"],
            )
        ],
        "im2col": [
            Match(
                f"gemm_cpu in {layout.upper()} against whole-image im2col + sgemm",
                Contestant(opdock, f"{layout}:gemm_cpu"),
                plain,
                dense,
            )
            for layout in ("nchw", "nhwc")
        ],
    }


def play_device(programs: Path, layers: list[Layer], args: argparse.Namespace) -> None:
    """Each specialized OpenCL kernel beside the general one, and the start-up of a process."""
    program = programs / "layer_device"
    for precision in ("f32", "f16"):
        ours, general = (
            Contestant(program, f"{precision},{kernel},{args.device}")
            for kernel in ("best", "general")
        )
        title = f"opencl_image in {precision} on '{args.device}' against its general kernel"
        play(Match(title, ours, [general], layers), 1, 0, args)

    sizes = "1 8 8 8 8 3 3 1 1 1 1".split()
    command = [str(program), f"f32,best,{args.device}", "forward", "0", *sizes]
    print("\nA process that runs one small layer on the device")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            start = time.perf_counter()
            run(command, 1, XDG_CACHE_HOME=cache)
            print(f"with {state} caches: {time.perf_counter() - start:.2f} s")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["onednn", "mkldnn", "int8", "im2col", "runtime"]
    passes = ["forward", "data", "filter"]
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--programs", type=Path, required=True, help="the build's bench folder")
    parser.add_argument("--layers", type=Path, default=Path(__file__).with_name("layers.csv"))
    parser.add_argument("--only", default="", help="a pattern for layer names or classes")
    parser.add_argument("--parts", nargs="+", choices=[*parts, "opencl"], default=parts)
    parser.add_argument("--device", default="any", help="for the part opencl")
    parser.add_argument("--passes", nargs="+", choices=passes, default=passes)
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, cores}))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.04, help="of timing in each round")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    programs = args.programs.resolve()
    layers = read_layers(args.layers, args.only)
    if not layers:
        sys.exit(f"no layer or class in {args.layers} matches '{args.only}'")
    matches = list_matches(programs, layers, args.passes)
    peaks = {n: measure_peak(programs, n) for n in args.threads}
    for match in (match for part in args.parts for match in matches.get(part, [])):
        match.peers[:] = [peer for peer in match.peers if peer.program.exists()]
        if not match.peers:
            print(f"\n{match.title}: skipped, as configure did not find the peer's library")
        elif match.layers:
            for threads in args.threads:
                play(match, threads, peaks[threads], args)
    if "opencl" in args.parts:
        play_device(programs, layers, args)
    if "runtime" in args.parts:
        command = [str(programs / "runtime"), str(programs / ".libs" / "idle.so")]
        print(f"\nThe framework's own costs\n{run(command, max(args.threads))}", end="")


if __name__ == "__main__":
    main()
