"""Runs a model once on each of many input sizes, on opdock and on ONNX Runtime.

Each contestant is a process of its own, whose time includes loading and planning. The memory is
that process's peak, and the peer's is also given without that of Python and its imports.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

PEER = """
import resource, sys, time, numpy, onnxruntime
idle = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = int(sys.argv[1]), 3
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[2], options)
for shape in sys.argv[3:]:
    x = numpy.full([int(size) for size in shape.split("x")], 0.5, "f4")
    session.run(None, {session.get_inputs()[0].name: x})
print(time.perf_counter() - start, idle)
"""


def draw_shapes(pattern: str, count: int) -> list[str]:
    """Distinct ones, in a seeded order."""
    axes = [[int(number) for number in axis.split(":")] for axis in pattern.split("x")]
    choices = [range(axis[0], axis[1] + 1, axis[2]) if axis[1:] else axis for axis in axes]
    shapes = ["x".join(map(str, shape)) for shape in itertools.product(*choices)]
    return random.Random(1).sample(shapes, min(count, len(shapes)))


def measure(command: list[str], threads: int) -> tuple[float, float, float]:
    """The two numbers that it prints, and its peak in MB."""
    settings = os.environ | {"OMP_NUM_THREADS": str(threads), "OPDOCK_CONFIG": os.devnull}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as child:
        words = child.stdout.read().split() if child.stdout else []
        peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
    if len(words) != 2:
        sys.exit(f"{command[0]} failed")
    return float(words[0]), float(words[1]), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("pattern", help="an axis may be FIRST:LAST:STEP, as in 1x3x48x64:856:8")
    parser.add_argument("--program", type=Path, default=Path("build/bench/sizes"))
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    shapes = draw_shapes(args.pattern, args.count)
    seconds, plan_ms, peak = measure([str(args.program), args.model, *shapes], args.threads)
    print(
        f"opdock        {seconds:7.2f} s {peak:6.0f} MB; a new size takes {plan_ms:.2f} ms to plan"
    )
    peer = [sys.executable, "-c", PEER, str(args.threads), args.model, *shapes]
    seconds, idle, peak = measure(peer, args.threads)
    print(f"ONNX Runtime  {seconds:7.2f} s {peak:6.0f} MB; {peak - idle:.0f} MB without Python")


if __name__ == "__main__":
    main()
