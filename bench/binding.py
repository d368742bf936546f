"""What the Python package adds: to a run of a model that does next to nothing, and to an import.

The C time is `opdock bench`'s, which runs a network into memory that it already has. So the
difference includes the session's look-up and its allocation of the results.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import opdock

GRAPHS = {
    "1 input, 1 output": "(float[1,8] a) => (float[1,8] x) { x = Relu (a) }",
    "1 input, 1 output of 128 KB": "(float[1,32768] a) => (float[1,32768] x) { x = Relu (a) }",
    "3 inputs, 2 outputs": "(float[1,8] a, float[1,8] b, float[1,8] c) "
    "=> (float[1,8] x, float[1,8] y) { x = Add (a, b) y = Relu (c) }",
}
IMPORT = "import time, numpy; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def python_us(runtime: Any, path: Path, threads: int) -> float:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(path, options)
    feed = {port.name: np.ones(port.shape, np.float32) for port in session.get_inputs()}
    return 1e3 * min(timeit.repeat(lambda: session.run(None, feed), number=1000, repeat=20))


def c_us(path: Path, threads: int) -> float:
    command = [sys.executable, "-m", "opdock", "bench", str(path), "--json", f"--threads={threads}"]
    return 1e3 * float(json.loads(subprocess.check_output(command))["min_ms"])


def import_ms(module: str) -> float:
    command = [sys.executable, "-c", IMPORT.format(module)]
    return 1e3 * min(float(subprocess.check_output(command)) for _ in range(10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    print("| Model | Threads | C µs | Python µs | Added | ONNX Runtime's µs |")
    for name, graph in GRAPHS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            heading = '<ir_version: 9, opset_import: ["" : 20]> model '
            onnx.save(onnx.parser.parse_model(heading + graph), path)
            for threads in args.threads:
                c, ours = c_us(path, threads), python_us(opdock, path, threads)
                times = [c, ours, ours - c, python_us(onnxruntime, path, threads)]
                print(f"| {name} | {threads} | {' | '.join(f'{us:.1f}' for us in times)} |")
    for module in "opdock", "onnxruntime":
        print(f"import {module} adds {import_ms(module):.0f} ms to NumPy's")


if __name__ == "__main__":
    main()
