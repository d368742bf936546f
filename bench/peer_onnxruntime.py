"""Times a model on ONNX Runtime with its defaults, and prints what `opdock bench --json` does."""

import json
import sys
import time
from statistics import median

import numpy
import onnxruntime


def main(model: str, sample: str, threads: str) -> None:
    feed = {"input": numpy.load(sample)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = int(threads), 3
    options.add_session_config_entry("session.x64quantprecision", "1")  # Exact int8 sums.
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options)
    load_ms = 1e3 * (time.perf_counter() - start)
    times: list[float] = []
    for seconds in (0.2, 0.8):
        times.clear()
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or len(times) < 3:
            session.run(None, feed)
            times.append(1e3 * (time.perf_counter() - start))
    result = {"min_ms": min(times), "median_ms": median(times), "load_ms": load_ms, "prepare_ms": 0}
    print(json.dumps(result | {"version": onnxruntime.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
