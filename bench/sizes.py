"""Times requests whose sizes keep changing, on opdock and on ONNX Runtime, with default settings.

Each contestant is a process of its own, and they take turns at each request. Start is opening the
session and its first run. The ratio is of the total times of the other runs.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Iterator
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

Feeds = Iterator[dict[str, Any]]
TYPES = {"tensor(float)": "f4", "tensor(int64)": "i8", "tensor(int32)": "i4", "tensor(bool)": "?"}


def requests(session: Any, args: argparse.Namespace) -> Feeds:
    """Every input gets the pattern's shape. Integers are 1, which suits a mask and a token."""
    random = np.random.default_rng(1)
    axes = [[int(number) for number in axis.split(":")] for axis in args.pattern.split("x")]
    while True:
        shape = [random.choice(range(a[0], a[1] + 1, *a[2:])) if a[1:] else a[0] for a in axes]
        values = random.uniform(-1, 1, shape).astype("f4")
        yield {
            i.name: values if TYPES[i.type] == "f4" else np.ones(shape, TYPES[i.type])
            for i in session.get_inputs()
        }


def steps(session: Any, args: argparse.Namespace, outputs: list[Any]) -> Feeds:
    """A prompt and then one token a step, for a decoder as Optimum exports it."""
    inputs = {i.name: i.shape for i in session.get_inputs()}
    pasts = [name for name in inputs if name.startswith("past")]
    cache = [np.zeros((1, inputs[name][1], 0, inputs[name][3]), "f4") for name in pasts]
    seen, count = 0, args.prompt
    while True:
        places = np.arange(seen, seen := seen + count)[None]
        feed = {
            "input_ids": 100 + places,
            "position_ids": places,
            "attention_mask": np.ones((1, seen), "i8"),
        }
        yield {k: v for k, v in feed.items() if k in inputs} | dict(zip(pasts, cache, strict=True))
        count, cache = 1, outputs[1:]


def serve(name: str, args: argparse.Namespace, pipe: Connection) -> None:
    """Answers each message with a run's seconds, a digest of its result, and the peak in MB."""
    runtime = import_module(name)
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = args.threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    pipe.send(None)
    pipe.recv()
    start = time.perf_counter()
    session = runtime.InferenceSession(args.model, options)
    opening = time.perf_counter() - start
    outputs: list[Any] = []
    for feed in steps(session, args, outputs) if args.prompt else requests(session, args):
        start = time.perf_counter()
        outputs[:] = session.run(None, feed)
        seconds, opening = opening + time.perf_counter() - start, 0
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        pipe.send((seconds, outputs[0].flat[-1000:], peak))
        pipe.recv()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--pattern", help="an axis may be FIRST:LAST[:STEP], as in 1x3x48x40:800")
    kind.add_argument("--prompt", type=int, help="the tokens before a decoder's steps")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    pipes = []
    for name in "opdock", "onnxruntime":
        pipe, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(name, args, theirs), daemon=True).start()
        theirs.close()
        pipe.recv()
        pipes.append(pipe)
    times, gap = [], 0.0
    for _ in range(1 + args.count):
        answers = []
        for pipe in pipes:
            time.sleep(0.002)  # The other's workers go to sleep meanwhile.
            pipe.send(None)
            answers.append(pipe.recv())
        seconds, (ours, peers), peaks = zip(*answers, strict=True)
        gap = max(gap, float(np.linalg.norm(ours - peers) / (np.linalg.norm(peers) or 1)))
        times.append(seconds)
    start, mean = 1e3 * np.array(times[0]), 1e3 * np.mean(times[1:], 0)
    print(
        f"{mean[0]:.2f} ms a run, ratio {mean[1] / mean[0]:.2f}; start {start[0]:.0f} / "
        f"{start[1]:.0f} ms; peak {peaks[0]:.0f} / {peaks[1]:.0f} MB; largest gap {gap:.0e}"
    )


if __name__ == "__main__":
    main()
