"""Times a model on a peer, and prints what `opdock bench --json` does.

usage: peer.py onnxruntime|openvino|mnn MODEL SAMPLE THREADS [EXPECTED]

Each computes in f32, or with exact int8 sums, and otherwise has its defaults.
"""

# ruff: noqa: PLC0415 - A process loads only its own peer.
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy

Runner = Callable[[], Any]
Loader = Callable[[str, Any, int], Runner]


def with_onnxruntime() -> Loader:
    import onnxruntime

    def load(model: str, sample: Any, threads: int) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(model, options)
        return lambda: session.run(None, {"input": sample})[0]

    return load


def with_openvino() -> Loader:
    import openvino

    def load(model: str, sample: Any, threads: int) -> Runner:
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        return lambda: request.infer([sample], share_inputs=True, share_outputs=True)[0]

    return load


def with_mnn() -> Loader:
    import _tools
    import MNN

    def load(model: str, sample: Any, threads: int) -> Runner:
        own = Path(model).with_suffix(".mnn")
        if not own.exists():
            _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", model, "--MNNModel", str(own)])
        net = MNN.Interpreter(str(own))
        session = net.createSession({"numThread": threads, "precision": "high"})
        source, result = net.getSessionInput(session), net.getSessionOutput(session)
        given, taken = (
            MNN.Tensor(a.shape, MNN.Halide_Type_Float, a, MNN.Tensor_DimensionType_Caffe)
            for a in (sample, numpy.zeros(result.getShape(), numpy.float32))
        )

        def run() -> Any:
            source.copyFrom(given)
            net.runSession(session)
            result.copyToHostTensor(taken)
            return taken.getNumpyData()

        return run

    return load


def main(peer: str, model: str, sample: str, threads: str, expected: str | None = None) -> None:
    out = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # MNN prints there.
    load = {"onnxruntime": with_onnxruntime, "openvino": with_openvino, "mnn": with_mnn}[peer]()
    start = time.perf_counter()
    run = load(model, numpy.load(sample), int(threads))
    load_ms = 1e3 * (time.perf_counter() - start)
    if expected:
        wanted = numpy.load(expected)
        if not abs(run() - wanted).max() <= 1e-2 * abs(wanted).max():
            sys.exit(f"{peer} gives a wrong answer for {model}")
    times: list[float] = []
    for seconds in (0.2, 0.8):
        times.clear()
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or len(times) < 3:
            run()
            times.append(1e3 * (time.perf_counter() - start))
    result = {"min_ms": min(times), "median_ms": median(times), "load_ms": load_ms, "prepare_ms": 0}
    print(json.dumps(result), file=out, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
