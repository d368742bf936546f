"""InferenceSession, beside ONNX Runtime's."""

import copy
import pickle
import re
import tracemalloc

import numpy as np
import onnx
import pytest
from support import ROOT, assert_close, model_of, oracle, run_command, small_network

import opdock

MODEL = small_network()
IMAGE = np.random.default_rng(0).standard_normal((2, 3, 10, 12), "f4")


@pytest.fixture(scope="module")
def session():
    return opdock.InferenceSession(MODEL.SerializeToString())


def assert_runs_as_oracle(session, image, plain=None):
    plain = np.ascontiguousarray(image, "f4") if plain is None else plain
    expected = oracle(MODEL).run(None, {"image": plain})
    for actual, wanted in zip(session.run(None, {"image": image}), expected, strict=True):
        assert_close(actual, wanted)


def test_takes_a_path_or_bytes(tmp_path):
    path, data = tmp_path / "模型 1.onnx", MODEL.SerializeToString()
    path.write_bytes(data)
    for source in path, str(path), data, bytearray(data), memoryview(data):
        assert_runs_as_oracle(opdock.InferenceSession(source), IMAGE)


@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (3, 3, 7, 33), (1, 3, 224, 224)])
def test_runs_any_size(session, rng, shape):
    assert_runs_as_oracle(session, rng.standard_normal(shape, "f4"))


def test_runs_an_empty_batch(session):
    outputs = session.run(None, {"image": IMAGE[:0]})
    assert [output.shape for output in outputs] == [(0, 8, 10, 12), (0, 8)]


def test_describes_the_model_as_onnx_runtime_does():
    model = model_of(
        """named (float[n, 3, ?] a, int64 b, bool[2] c, float16[n] d, double[1] e, uint8[4] f)
              => (float[n, 3, ?] g, int64 h, bool[2] i, float16[n] j, double[1] k, int8[4] l) {
            g = Relu (a)  h = Neg (b)  i = Not (c)  j = Abs (d)  k = Abs (e)  l = Cast <to = 3> (f)
        }"""
    )
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "a model"
    model.graph.doc_string, model.model_version = "a graph", 7
    onnx.helper.set_model_props(model, {"character": "你\n好", "empty": ""})
    ours, theirs = opdock.InferenceSession(model.SerializeToString()), oracle(model)

    def ports(session):
        return [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]

    assert ports(ours) == ports(theirs)
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    assert ours.get_providers() == opdock.get_available_providers() == ["CPUExecutionProvider"]

    feed = {"a": [[[-1], [2], [3]]], "b": 5, "c": [True, False], "e": (-2.5,), "f": [1, 2, 3, 4]}
    outputs = ours.run(None, feed | {"d": np.array([-1.5], "f2")})
    assert [output.dtype for output in outputs] == ["f4", "i8", "?", "f2", "f8", "i1"]
    values = [[[[0], [2], [3]]], -5, [False, True], [1.5], [2.5], [1, 2, 3, 4]]
    assert [output.tolist() for output in outputs] == values
    with pytest.raises(ValueError, match="input 'f' .* uint8 cannot hold"):
        ours.run(None, feed | {"d": [1], "f": [1, 2, 3, 256]})


def test_gives_the_outputs_that_are_named(session):
    map, scores = session.run([], {"image": IMAGE})
    outputs = session.run(["scores", "map", "scores"], {"image": IMAGE}, opdock.RunOptions())
    np.testing.assert_equal(outputs, [scores, map, scores])


def test_outputs_are_the_callers_own(session, rng):
    image = rng.standard_normal((1, 3, 64, 64), "f4")
    first = session.run(None, {"image": image})
    kept = [output.copy() for output in first]
    for output in session.run(None, {"image": -image}):
        output[...] = 0
    np.testing.assert_equal(first, kept)


def test_reads_random_views(session, rng):
    for _ in range(30):
        order, steps = rng.permutation(4), rng.choice([1, 1, 2, -1, -3], 4)
        whole = rng.standard_normal((np.array([2, 3, 5, 6]) * abs(steps))[order], "f4")
        view = whole.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
        assert_runs_as_oracle(session, view)


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_reads_unusual_arrays(session):
    records = np.zeros(IMAGE.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = IMAGE
    assert_runs_as_oracle(session, records["value"])
    assert_runs_as_oracle(session, IMAGE.astype(">f4"))
    assert_runs_as_oracle(session, np.broadcast_to(IMAGE[:1, :1], IMAGE.shape))
    assert_runs_as_oracle(session, IMAGE.tolist())
    assert_runs_as_oracle(session, Foreign(IMAGE[..., ::2]), IMAGE[..., ::2].copy())


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_does_not_copy_an_input(session, wrap):
    view = np.ones((1, 300, 600, 3), "f4").transpose(0, 3, 1, 2)[..., ::2]
    tracemalloc.start()
    session.run(None, {"image": wrap(view)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < view.nbytes / 10


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"imgae": IMAGE}, "no input 'imgae'; it has 'image'"),
        ({"image": IMAGE, 7: IMAGE}, "no input 7; it has 'image'"),
        ({}, "lacks 'image'"),
        ({"image": IMAGE.astype("f8")}, "input 'image' is .* f64, but the model takes .* f32"),
        ({"image": IMAGE.astype("c8")}, "input 'image' is complex64, but must be float32"),
        ({"image": IMAGE[0]}, r"input 'image' is 3x10x12 f32, but the model takes \?x3x\?x\?"),
        ({"image": IMAGE[:, :2]}, r"input 'image' is 2x2x10x12 f32, but the model takes \?x3"),
        ({"image": np.ones((1,) * 9, "f4")}, "input 'image' has rank 9"),
        ({"image": None}, "input 'image' must be an array"),
        ({"image": [1j]}, "input 'image' must be an array"),
        ({"image": "text"}, "input 'image' must be an array"),
        ({"image": [[1], [2, 3]]}, "input 'image' must be an array"),
        ({"image": np.broadcast_to(np.float32(0), (2**20, 3, 2**19, 2**19))}, "input 'image'"),
    ],
)
def test_names_a_wrong_input(session, feed, message):
    with pytest.raises(opdock.InvalidArgument, match=message):
        session.run(None, feed)


def test_names_other_mistakes(session):
    with pytest.raises(ValueError, match="no output 'score'; it has 'map', 'scores'"):
        session.run(["score"], {"image": IMAGE})
    with pytest.raises(TypeError, match="output_names must be a list"):
        session.run("map", {"image": IMAGE})
    with pytest.raises(TypeError, match="input_feed must map"):
        session.run(None, [IMAGE])
    with pytest.raises(MemoryError):
        session.run(None, {"image": np.broadcast_to(np.float32(0), (2, 3, 2**20, 2**20))})
    for duplicate in pickle.dumps, copy.deepcopy:
        with pytest.raises((TypeError, ValueError), match="cannot be pickled"):
            duplicate(session)


def test_names_what_is_wrong_with_a_model(tmp_path):
    names = opdock.capi.onnxruntime_pybind11_state
    with pytest.raises(names.NoSuchFile, match="absent.onnx"):
        opdock.InferenceSession(tmp_path / "absent.onnx")
    for damaged in b"", MODEL.SerializeToString()[:100], b"<html>":
        with pytest.raises(names.InvalidProtobuf):
            opdock.InferenceSession(damaged)
    with pytest.raises(opdock.Unsupported, match="(?s)Binarizer.*python -m opdock.ort"):
        opdock.InferenceSession(
            model_of(
                "m (float[2,2] x) => (float[2,2] y) { y = ai.onnx.ml.Binarizer (x) }"
            ).SerializeToString()
        )
    with pytest.raises(ValueError, match="null character"):
        opdock.InferenceSession("a\0b")
    with pytest.raises(TypeError, match="a path or bytes"):
        opdock.InferenceSession(MODEL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intra_op_num_threads": 2**32}, "threads is 4294967296, but must be from 0 to 1024"),
        ({"precision": "f16"}, "must be 'f32' or 'bf16'"),
        ({"cache_bytes": -1}, "cache_bytes is -1"),
        ({"keep_f32": ["absent"]}, "absent"),
        ({"config_text": "[runtime]\nthreads = many"}, "threads"),
    ],
)
def test_names_a_wrong_option(options, message):
    with pytest.raises(opdock.InvalidArgument, match=message):
        opdock.InferenceSession(MODEL.SerializeToString(), opdock.SessionOptions(**options))


@pytest.mark.filterwarnings("error")
def test_warns_in_pythons_way():
    data, options = MODEL.SerializeToString(), opdock.SessionOptions()
    with pytest.warns(UserWarning, match="no 'CUDAExecutionProvider'"):
        opdock.InferenceSession(data, providers=[("CUDAExecutionProvider", {"device_id": 0})])
    options.config_text = "[runtime]\nthraeds = 1"
    with pytest.warns(RuntimeWarning, match="unknown key 'thraeds'"):
        opdock.InferenceSession(data, options)
    options.log_severity_level, options.intra_op_num_threads = 3, -1
    opdock.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def test_a_seed_repeats_the_random_operators():
    model = model_of("m (float[9] x) => (float[9] y) { y = RandomUniformLike (x) }")
    session, feed = opdock.InferenceSession(model.SerializeToString()), {"x": np.ones(9, "f4")}
    session.seed(5)
    first, second = (session.run(None, feed)[0].tolist() for _ in range(2))
    session.seed(5)
    assert session.run(None, feed)[0].tolist() == first != second


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_explain_and_profile_are_the_commands_tables(tmp_path, precision):
    model = small_network(64)
    model.graph.node[0].name = "first\n\x1b[2J"
    onnx.save(model, path := tmp_path / "m.onnx")
    options = opdock.SessionOptions(precision=precision, typical_shapes={"image": IMAGE.shape})
    session = opdock.InferenceSession(path, options)
    flags = [path, "-i", "image=2x3x10x12", "--precision", precision]
    table = session.explain({"image": IMAGE})
    assert run_command("explain", *flags).endswith(f"\n\n{table}\n")
    assert (table[0].name, table[0].operators) == (r"first\x0a\x1b[2J", "Conv+Relu")

    def without_times(text):
        return re.sub(r"(?m)^( +\d+) [ \d.%]{26}", r"\1", text)

    profile = session.profile({"image": IMAGE})
    assert without_times(run_command("bench", *flags)).startswith(without_times(f"{profile}\n\n"))
    assert [row.ms is None for row in table + profile] == [True] * len(table) + [False] * len(table)


def test_explain_needs_inputs_only_for_open_shapes(session):
    with pytest.raises(ValueError, match="input 'image' decides a shape"):
        session.explain()
    model = model_of("m (float[2,5] x) => (float[2,5] y) { y = Softmax (x) }")
    options = opdock.SessionOptions(backends="reference")
    table = opdock.InferenceSession(model.SerializeToString(), options).explain()
    assert [row.kernel for row in table] == ["reference:loops"]


def test_the_version_is_the_librarys():
    assert f"AC_INIT([opdock], [{opdock.__version__}])" in (ROOT / "configure.ac").read_text()


@pytest.mark.parametrize("length", [3, 5000])
def test_bfloat16_inputs_and_outputs(length):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    model = model_of("g (bfloat16[n] x) => (bfloat16[n] y) { y = Add (x, x) }")
    session = opdock.InferenceSession(model.SerializeToString())
    assert session.get_outputs()[0].type == "tensor(bfloat16)"
    x = np.linspace(-9, 9, 2 * length).astype(bfloat16)[::2]
    (y,) = session.run(None, {"x": x})
    assert y.dtype == bfloat16 and np.array_equal(y, x + x)
    with pytest.raises(opdock.Error, match="u16, but the model takes .* bf16"):
        session.run(None, {"x": x.view("u2")})
    with pytest.raises(opdock.InvalidArgument, match="is bfloat16, but must be float32"):
        opdock.InferenceSession(small_network().SerializeToString()).run(None, {"image": x})
