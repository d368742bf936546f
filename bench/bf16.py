"""Times ONNX models in bf16 beside f32, on one thread and random inputs of the declared shapes."""

import argparse
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import opdock


def report(model: Path, rounds: int) -> None:
    sessions = []
    for precision in "f32", "bf16":
        options = opdock.SessionOptions()
        options.intra_op_num_threads, options.precision = 1, precision
        sessions.append(opdock.InferenceSession(model, options))
    port = sessions[0].get_inputs()[0]
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    feed = {port.name: np.random.default_rng(0).standard_normal(shape, np.float32)}
    times = [timeit.timeit(partial(s.run, None, feed), number=1) for s in sessions * rounds]
    f32, bf16 = min(times[::2]), min(times[1::2])
    print(f"| {model.stem} | {1e3 * bf16:.1f} | {f32 / bf16:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="each with one f32 input")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    print("| Model | Least ms | Against f32 |")
    for model in args.models:
        report(model, args.rounds)


if __name__ == "__main__":
    main()
