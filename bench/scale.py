"""How time and memory grow with the work: ten times the image, the batch and the nodes.

It needs onnx and GNU time.
"""

import argparse
import tempfile
from pathlib import Path

import numpy
import onnx
from networks import run


def write_chain(path: Path, blocks: int) -> None:
    """Residual blocks of a dense and a depthwise layer: four nodes each."""
    make = onnx.helper.make_node
    nodes, weights = [], []
    for i in range(blocks):
        for name, shape in [(f"w{i}", (32, 32, 3, 3)), (f"d{i}", (32, 1, 3, 3))]:
            values = numpy.random.default_rng(i).normal(0, 0.01, shape).astype("f")
            weights.append(onnx.numpy_helper.from_array(values, name))
        nodes += [
            make("Conv", [f"x{i}", f"w{i}"], [f"a{i}"], pads=[1] * 4),
            make("Relu", [f"a{i}"], [f"b{i}"]),
            make("Conv", [f"b{i}", f"d{i}"], [f"c{i}"], pads=[1] * 4, group=32),
            make("Add", [f"c{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    ends = [
        [onnx.helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["n", 32, "h", "w"])]
        for i in (0, blocks)
    ]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "chain", *ends, weights)), path)


def report_growth(opdock: str, folder: Path) -> None:
    cases = [(100, "1x32x56x56"), (100, "1x32x177x177"), (100, "10x32x56x56")]
    cases += [(1000, "1x32x56x56"), (10000, "1x32x56x56")]
    print(f"{'nodes':>6}{'input':>14}{'run, ms':>10}{'start, ms':>11}{'peak, MB':>10}")
    for nodes, shape in cases:
        write_chain(folder / "chain.onnx", nodes // 4)
        r = run(opdock, "bench", folder / "chain.onnx", f"-ix0={shape}", "--json", "--threads", 1)
        start = r["load_ms"] + r["prepare_ms"]
        print(f"{nodes:6}{shape:>14}{r['min_ms']:10.1f}{start:11.0f}{r['peak_mb']:10.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdock", default="opdock", help="the command")
    with tempfile.TemporaryDirectory() as folder:
        report_growth(parser.parse_args().opdock, Path(folder))


if __name__ == "__main__":
    main()
