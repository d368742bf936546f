"""Small models, and what ONNX Runtime makes of them."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import opdock

ROOT = Path(__file__).resolve().parents[2]


def model_of(text, **weights):
    """From a graph in ONNX's text syntax."""
    import onnx.parser

    opsets = '"" : 20' + (', "ai.onnx.ml" : 3' if "ai.onnx.ml" in text else "")
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]>{text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def small_network(channels=8):
    rng = np.random.default_rng(0)
    return model_of(
        """small (float[batch, 3, height, width] image)
              => (float[batch, ?, ?, ?] map, float[batch, ?] scores) {
            c = Conv <pads = [1, 1, 1, 1]> (image, w)
            map = Relu (c)
            p = GlobalAveragePool (map)
            scores = Flatten (p)
        }""",
        w=rng.standard_normal((channels, 3, 3, 3), "f4"),
    )


def oracle(model):
    import onnxruntime

    return onnxruntime.InferenceSession(model.SerializeToString())


def assert_close(actual, expected, tolerance=1e-4):
    """The largest error over the largest value, as the C tests have it."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0)


def run_python(code, *arguments):
    """In a process of its own, which must end cleanly. Returns what it prints."""
    preamble = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [sys.executable, "-c", preamble + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def build_plugin(source, folder):
    """Against the package's own headers. Returns its path."""
    plugin = folder / f"{source.stem}.so"
    flags = ["-shared", "-fPIC", "-I", opdock.get_include(), "-o", plugin]
    subprocess.run(["cc", *flags, source, "-lm"], check=True)
    return plugin


def run_command(*arguments):
    command = [sys.executable, "-m", "opdock", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def as_written(model):
    """ONNX Runtime with no rewriting, and with exact integer sums."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Weights:
    """Marks an array as an initializer, which may have a type that NumPy lacks."""

    def __init__(self, array, element_type=None):
        self.array, self.element_type = np.asarray(array), element_type

    def tensor(self, name):
        import onnx

        if self.element_type is None:
            return onnx.numpy_helper.from_array(self.array, name)
        return onnx.helper.make_tensor(
            name, self.element_type, self.array.shape, self.array.ravel()
        )


def one_node(op, inputs, outputs=1, opset=21, **attributes):
    """A model whose node is called `it`, and its feed. Every size of an input is left open."""
    from onnx import helper

    domain, _, op = op.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    feed = {n: x for n, x in zip(names, inputs, strict=True) if isinstance(x, np.ndarray)}
    graph = helper.make_graph(
        [helper.make_node(op, names, results, "it", domain=domain, **attributes)],
        "one",
        [
            helper.make_tensor_value_info(
                n, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for n, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [x.tensor(n) for n, x in zip(names, inputs, strict=True) if isinstance(x, Weights)],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def assert_like_onnxruntime(model, *feeds, tolerance=1e-4):
    """One session gets all the feeds, and so meets changing sizes."""
    ours, theirs = opdock.InferenceSession(model.SerializeToString()), as_written(model)
    for feed in feeds:
        for actual, expected in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert_close(actual, expected, tolerance)
