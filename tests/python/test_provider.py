"""opdock inside ONNX Runtime, judged by ONNX Runtime alone."""

import os
import re
import subprocess
import sys
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.backend.test
import onnxruntime
import pytest
from onnxruntime.backend.backend import OnnxRuntimeBackend
from onnxruntime.backend.backend_rep import OnnxRuntimeBackendRep
from support import Weights, as_written, assert_close, model_of, oracle, small_network

import opdock.ort

NAME = opdock.ort.get_ep_name()


@pytest.fixture(autouse=True, scope="module")
def registered():
    onnxruntime.register_execution_provider_library(NAME, opdock.ort.get_library_path())
    yield
    onnxruntime.unregister_execution_provider_library(NAME)


def session_of(model, workers=2, severity=3, **provider_options):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = workers, severity
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == NAME]
    options.add_provider_for_devices(devices, provider_options)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)


@pytest.fixture
def check(capfd):
    """Compares the results on each feed, and returns what the provider has logged."""

    def compare(model, *feeds):
        onnxruntime.set_default_logger_severity(1)
        session = session_of(model, severity=1)
        onnxruntime.set_default_logger_severity(2)
        log = re.findall(r"opdock ((?:takes|leaves) [^\x1b\n]*)", capfd.readouterr().err)
        for feed in feeds:
            for ours, theirs in zip(
                session.run(None, feed), oracle(model).run(None, feed), strict=True
            ):
                assert_close(ours, theirs)
        return log

    return compare


def test_a_network_is_taken_whole_and_runs_at_any_size(check, rng):
    feeds = [
        {"image": rng.standard_normal((n, 3, h, 9), "f4")} for n, h in [(1, 1), (3, 70), (0, 4)]
    ]
    assert check(small_network(64), *feeds) == ["takes 4 of 4 nodes, in 1 part"]


def test_what_opdock_lacks_is_left_with_the_reason_and_splits_the_graph(check, rng):
    model = model_of(
        """g (float[n, 200] x) => (float[n, 200] y, float[n, 200] z) {
            a = MatMul (x, w)  b = ai.onnx.ml.Binarizer (a)  c = MatMul (b, w)  y = Add (c, a)
            d = ai.onnx.ml.Binarizer (y)  z = Neg (d)
        }""",
        w=rng.standard_normal((200, 200), "f4"),
    )
    log = check(model, {"x": rng.standard_normal((5, 200), "f4")})
    assert "leaves 2 Binarizer: opdock lacks the operator Binarizer of ai.onnx.ml" in log
    assert "leaves 1 Neg: it is in an island too small to gain" in log
    assert log[-1].endswith("in 2 parts")


def test_what_only_the_reference_kernel_serves_is_left_unless_it_is_tiny(check, rng):
    model = model_of(
        """g (double[n, 200] x, double[2] s) => (double[n, 200] y, double[n, 200] z) {
            t = Sqrt (s)  u = ReduceMax (t)  a = Mul (x, u)  y = MatMul (a, w)  z = Sin (y)
        }""",
        w=rng.standard_normal((200, 200)),
    )
    log = check(model, {"x": rng.standard_normal((5, 200)), "s": np.array([2.0, 3.0])})
    assert log == [
        "leaves 1 Sin: opdock has only its reference kernel for it",
        "takes 4 of 5 nodes, in 1 part",
    ]


def test_random_graphs_are_cut_into_parts_that_the_host_accepts(capfd, rng):
    """ONNX Runtime logs an error, and drops the claim, if a path leaves a part and comes back."""
    forms = ["MatMul ({}, w)", "Add ({}, {})", "Tanh ({})", "ai.onnx.ml.Binarizer ({})"]
    for _ in range(40):
        names, nodes = ["x"], []
        for i in range(30):
            form = rng.choice(forms, p=[0.3, 0.3, 0.2, 0.2])
            nodes.append(f"v{i} = " + form.format(*rng.choice(names[-6:], 2)))
            names.append(f"v{i}")
        outputs = ", ".join(f"float[n, 8] {name}" for name in names[-4:])
        model = model_of(
            f"g (float[n, 8] x) => ({outputs}) {{ {' '.join(nodes)} }}",
            w=rng.standard_normal((8, 8), "f4") / 3,
        )
        feed = {"x": rng.standard_normal((3, 8), "f4")}
        results = session_of(model).run(None, feed)
        assert capfd.readouterr().err == ""
        for ours, theirs in zip(results, oracle(model).run(None, feed), strict=True):
            assert_close(ours, theirs)


LOOP = """g (float[2, 40] x, int64 n, bool flip) => (float[2, 40] y) {
    y = Loop <body = b (int64 i, bool go, float[2, 40] v) => (bool on, float[2, 40] u) {
        on = Identity (go)
        p = MatMul (v, w)
        u = If <then_branch = t () => (float[2, 40] q) { q = %s (p) },
                else_branch = e () => (float[2, 40] r) { s = MatMul (p, w)  r = Add (s, x) }> (flip)
    }> (n, , x)
}"""


@pytest.mark.parametrize("inner", ["Tanh", "ai.onnx.ml.Binarizer"])
def test_control_flow_is_taken_whole_or_else_within_its_bodies(check, rng, inner):
    model = model_of(LOOP % inner, w=rng.standard_normal((40, 40), "f4") / 7)
    x = rng.standard_normal((2, 40), "f4")
    feeds = [{"x": x, "n": np.array(n), "flip": np.array(n == 2)} for n in (0, 2, 3)]
    log = check(model, *feeds)
    if inner == "Tanh":
        assert log == ["takes 1 of 1 nodes, in 1 part"]
    else:
        assert "leaves 1 Loop: a node in its body is left" in log
        assert any(re.match("takes [1-9]", line) for line in log)


def test_an_initializer_that_is_an_input_can_still_be_fed(check, rng):
    w = rng.standard_normal((3, 3), "f4")
    model = model_of(
        "g (float[3, 3] x, float[3, 3] w) => (float[3, 3] y) { y = MatMul (x, w) }", w=w
    )
    assert check(model, {"x": w}, {"x": w, "w": -w}) == ["takes 1 of 1 nodes, in 1 part"]


@pytest.mark.parametrize("pool", ["MaxPool <", "AveragePool <count_include_pad = 1,"])
def test_a_pool_takes_an_axis_a_little_shorter_than_its_window(check, rng, pool):
    model = model_of(
        "g (float[1, 4, h, w] x) => (float[1, 4, ?, ?] y) "
        f"{{ y = {pool} kernel_shape = [3, 2], strides = [3, 2]> (x) }}"
    )
    feeds = [{"x": rng.standard_normal((1, 4, h, 7), "f4")} for h in (2, 1, 4)]
    assert check(model, *feeds) == ["takes 1 of 1 nodes, in 1 part"]


def test_outputs_go_to_bound_memory_of_any_alignment(rng):
    model, image = small_network(), rng.standard_normal((1, 3, 5, 5), "f4")
    session, memory = session_of(model), np.zeros(201, "f4")
    for start in 0, 1:
        binding = session.io_binding()
        binding.bind_cpu_input("image", image)
        binding.bind_output("map", "cpu", 0, np.float32, (1, 8, 5, 5), memory[start:].ctypes.data)
        session.run_with_iobinding(binding)
        assert_close(memory[start:][:200], oracle(model).run(["map"], {"image": image})[0].ravel())


def test_an_error_names_its_node_and_leaves_the_session_whole():
    session = session_of(
        model_of("g (float[n] x, int64[1] i) => (float[1] y) { y = Gather (x, i) }")
    )
    x = np.float32([4, 5])
    with pytest.raises(Exception, match=r"opdock: node 'y' \(Gather\)"):
        session.run(None, {"x": x, "i": np.array([2])})
    assert session.run(None, {"x": x, "i": np.array([1])})[0] == 5


def test_options_apply_or_are_refused_by_name():
    for options, words in [
        ({"precision": "f8"}, "must be f32 or bf16"),
        ({"threads": "two"}, "must be a number"),
        ({"speed": "1"}, "speed = '1' is unknown"),
        ({"config_path": "/no/such.ini"}, "/no/such.ini"),
    ]:
        with pytest.raises(Exception, match=words):
            session_of(small_network(), **options)
    with pytest.raises(Exception, match="conv2d"):
        session = session_of(small_network(), config_text="[plugins]\nenable = tensor_simd")
        session.run(None, {"image": np.ones((1, 3, 4, 4), "f4")})


def test_threads_share_a_session(rng):
    model = small_network(64)
    session, plain = session_of(model), oracle(model)
    feeds = [{"image": rng.standard_normal((1, 3, 20 + i, 40), "f4")} for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for feed, outputs in zip(
            feeds, pool.map(lambda f: session.run(None, f), feeds), strict=True
        ):
            assert_close(outputs[0], plain.run(None, feed)[0])


def test_a_program_runs_unchanged_under_the_module(tmp_path):
    (tmp_path / "beside.py").write_text("from onnxruntime import InferenceSession")
    (tmp_path / "program.py").write_text("""
import sys
assert "onnxruntime" not in sys.modules and "opdock._abi" not in sys.modules
import os, numpy, onnxruntime
from beside import InferenceSession
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
for providers in None, [("CPUExecutionProvider", {})], onnxruntime.get_available_providers():
    session = InferenceSession(sys.argv[1], options, providers)
    print(__name__, session.get_providers()[0], flush=True)
if not os.fork():
    print(session.run(None, {"image": numpy.zeros((1, 3, 4, 4), "f4")})[1].shape, flush=True)
    os._exit(0)
os.wait()
""")
    onnx.save(small_network(), tmp_path / "m.onnx")
    for program, folder in ([tmp_path / "program.py"], os.getcwd()), (["-m", "program"], tmp_path):
        command = [sys.executable, "-m", "opdock.ort", *program, tmp_path / "m.onnx"]
        output = subprocess.check_output(command, text=True, cwd=folder)
        assert output == f"__main__ {NAME}\n" * 3 + "(1, 8)\n"


class Backend(OnnxRuntimeBackend):
    uses_opdock = True

    @classmethod
    def prepare(cls, model, device=None, **_):
        return OnnxRuntimeBackendRep(session_of(model, 1, 4) if cls.uses_opdock else oracle(model))


def test_onnxs_cases_pass_wherever_they_do_without_the_provider():
    def failure(case, uses_opdock):
        Backend.uses_opdock = uses_opdock
        try:
            case.debug()
        except Exception as error:
            return f"{type(error).__name__}: {error}"[:400]
        return None

    passed, lost = 0, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for group, cases in onnx.backend.test.BackendTest(Backend).test_cases.items():
            for name in unittest.TestLoader().getTestCaseNames(cases):
                if "Real" in group or not name.endswith("_cpu"):
                    continue
                why = failure(cases(name), True)
                passed += not why
                if why and not failure(cases(name), False):
                    lost[name] = why
    assert lost == {}
    assert passed > 1400


def test_four_bits_are_taken_only_as_weights(check, rng):
    model = model_of(
        """g (float[n, 200] x) => (float[n, 200] y) {
            q = QuantizeLinear (x, s, z)  d = DequantizeLinear (q, s, z)
            w = DequantizeLinear (b, s)  y = MatMul (d, w)
        }""",
        s=np.float32(0.25),
    )
    model.ir_version, model.opset_import[0].version = 10, 21
    model.graph.initializer.append(Weights(0, onnx.TensorProto.INT4).tensor("z"))
    weights = Weights(rng.integers(-8, 8, (200, 200)), onnx.TensorProto.INT4)
    model.graph.initializer.append(weights.tensor("b"))
    x = rng.standard_normal((5, 200), "f4")
    assert_close(session_of(model).run(None, {"x": x})[0], as_written(model).run(None, {"x": x})[0])
    assert any("the type of an input only for weights" in line for line in check(model))


def test_a_part_may_take_and_give_bfloat16(rng):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x, w = (rng.standard_normal((200, 200), "f4").astype(bfloat16) for _ in range(2))
    model = model_of("g (bfloat16[n, 200] x) => (bfloat16[n, 200] y) { y = MatMul (x, w) }", w=w)
    session, y = session_of(model), np.empty_like(x)
    binding, code = session.io_binding(), onnx.TensorProto.BFLOAT16
    binding.bind_input("x", "cpu", 0, code, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, code, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close(y.astype("f4"), x.astype("f4") @ w.astype("f4"), 2**-8)
