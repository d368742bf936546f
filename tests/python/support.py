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

    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 20]>' + text)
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
