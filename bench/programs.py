"""Runs RapidOCR and Ultralytics, unchanged, on ONNX Runtime and with opdock in its place.

Each contestant is a process of its own, and they take turns. A time is a whole call's, with the
program's own work on the picture and the results. The two must find the same things.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np

Findings = list[tuple[str, list[float]]]  # Each one's text or class, and its box.


def rapidocr(args: argparse.Namespace) -> Callable[[], Findings]:
    from rapidocr import RapidOCR

    settings = {"EngineConfig.onnxruntime.intra_op_num_threads": args.threads}
    engine = RapidOCR(params={**settings, "Global.log_level": "error"})

    def read() -> Findings:
        result = engine(args.picture)
        return list(zip(result.txts, result.boxes.reshape(-1, 8).tolist(), strict=True))

    return read


def ultralytics(args: argparse.Namespace) -> Callable[[], Findings]:
    from ultralytics import YOLO

    model = YOLO(args.yolo, task="detect")

    def detect() -> Findings:
        boxes = model.predict(args.picture, verbose=False)[0].boxes
        return list(zip(map(str, boxes.cls.tolist()), boxes.xyxy.tolist(), strict=True))

    return detect


def serve(runtime: str, args: argparse.Namespace, parent: Connection) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    if runtime == "opdock" and args.provider:
        importlib.import_module("opdock.ort").enable()
        runtime = "onnxruntime"
    module = sys.modules["onnxruntime"] = importlib.import_module(runtime)
    if runtime == "onnxruntime" and args.yolo:  # It passes no options, and the peer counts cores.
        options, session = module.SessionOptions(), module.InferenceSession
        options.intra_op_num_threads = args.threads
        vars(module)["InferenceSession"] = lambda path, _, **rest: session(path, options, **rest)
    work = (ultralytics if args.yolo else rapidocr)(args)
    while parent.recv():
        start = time.perf_counter()
        findings = work()
        parent.send((1e3 * (time.perf_counter() - start), findings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--yolo", metavar="MODEL.onnx", help="runs Ultralytics, and not RapidOCR")
    parser.add_argument("--provider", action="store_true", help="opdock runs inside ONNX Runtime")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    spawn, children = multiprocessing.get_context("spawn"), []
    for runtime in "opdock", "onnxruntime":
        ours, theirs = spawn.Pipe()
        spawn.Process(target=serve, args=(runtime, args, theirs), daemon=True).start()
        theirs.close()
        children.append(ours)
    times, findings = [], []
    for child in children * args.rounds:
        time.sleep(0.3)  # The last one's threads stop spinning.
        child.send(True)
        ms, found = child.recv()
        times.append(ms)
        findings.append(sorted(found))  # Rounding decides the order of near-equal scores.
    for child in children:
        child.send(False)
    for process in spawn.active_children():
        process.join()
    labels, boxes = ([[finding[i] for finding in found] for found in findings] for i in (0, 1))
    if not labels[0] or any(some != labels[0] for some in labels):
        sys.exit(f"they found nothing, or differ:\n{labels[0]}\n{labels[1]}")
    print(f"the same {len(labels[0])} findings, within {np.ptp(boxes, axis=0).max():.1e} pixels")
    for name, summary in ("least", min), ("median", np.median):
        fast, slow = summary(times[0::2]), summary(times[1::2])
        print(f"{name}: opdock {fast:.0f} ms, ONNX Runtime {slow:.0f} ms, ratio {slow / fast:.2f}")


if __name__ == "__main__":
    main()
