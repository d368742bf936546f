"""What programs use of ONNX Runtime beyond `run`. Most tests run on both, to hold us to it."""

import json
import os
import queue

import numpy as np
import onnx
import pytest
from support import assert_close, model_of, run_python, small_network

import opdock

FOLDER = "session.model_external_initializers_file_folder_path"


def floats(*values):
    return np.array(values, "f4")


def affine(scale=3):
    """`w` is an input that has an initializer, and `v` is only an initializer."""
    text = (
        "m (float[n] x, float[k] w) => (float[n] y, float[n] z) { y = Add (x, w) z = Mul (x, v) }"
    )
    return model_of(text, w=floats(1, 2), v=floats(scale))


def save_apart(model, folder):
    folder.mkdir(exist_ok=True)
    (folder / "data").unlink(missing_ok=True)
    path = folder / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def lists(outputs):
    return [np.asarray(output).tolist() for output in outputs]


AFFINE = affine().SerializeToString()


@pytest.fixture(params=["opdock", "onnxruntime"])
def ort(request):
    return __import__(request.param)


@pytest.mark.parametrize("dtype", "efdbilB?")
def test_a_value_describes_and_shares_its_array(dtype):
    import onnxruntime

    array = np.ones((2, 3), dtype)
    ours, theirs = (o.OrtValue.ortvalue_from_numpy(array) for o in (opdock, onnxruntime))
    for name in "data_ptr device_name shape data_type element_type tensor_size_in_bytes".split():
        assert getattr(ours, name)() == getattr(theirs, name)()
    ours.update_inplace(np.zeros((2, 3), dtype))
    assert not array.any() and np.shares_memory(np.from_dlpack(ours), array)
    made = opdock.OrtValue.ortvalue_from_shape_and_type([], theirs.element_type())
    assert (made.numpy().dtype, made.shape()) == (dtype, [])


def test_runs_on_values(ort):
    session, feed = ort.InferenceSession(AFFINE), {"x": ort.OrtValue.from_dlpack(floats(1, 2))}
    assert lists(session.run(None, feed)) == [[2, 4], [3, 6]]
    assert session.run_with_ort_values(["z"], feed)[0].numpy().tolist() == [3, 6]


def test_binds_raw_pointers_as_optimum_does(ort, rng):
    session = ort.InferenceSession(small_network().SerializeToString())
    image, map = np.empty((2, 3, 20, 24), "f4"), np.empty((2, 8, 20, 24), "f4")
    binding = ort.IOBinding(session)
    binding.bind_input("image", "cpu", 0, np.float32, image.shape, image.ctypes.data)
    binding.bind_output("scores")
    binding.bind_output("map", "cpu", 0, onnx.TensorProto.FLOAT, map.shape, map.ctypes.data)
    for _ in range(2):
        image[...] = rng.standard_normal(image.shape)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        scores, copied = binding.copy_outputs_to_cpu()
        expected = session.run(None, {"image": image})
        assert_close(map, expected[0])
        assert_close(scores, expected[1])
        assert binding.get_outputs()[1].data_ptr() == map.ctypes.data != copied.ctypes.data


def test_a_state_may_be_bound_as_input_and_output(ort):
    session, state = ort.InferenceSession(AFFINE), ort.OrtValue.ortvalue_from_numpy(floats(1, 2))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [4, 8]
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", floats(13, 16))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert lists(binding.get_outputs()) == [[14, 18]]


def test_names_a_wrong_binding():
    session, x = opdock.InferenceSession(AFFINE), floats(1, 2)
    binding, short = session.io_binding(), opdock.OrtValue(floats(0))

    def run(*_):
        session.run_with_iobinding(binding)

    for mistake, message in [
        (run, "has no output"),
        (lambda: binding.bind_cpu_input("q", x), "no input 'q'"),
        (lambda: binding.bind_output("q"), "no output 'q'"),
        (lambda: binding.bind_output("y", "cuda"), "device is 'cuda'"),
        (lambda: binding.bind_output("y", buffer_ptr=x.ctypes.data), "give its type and shape"),
        (lambda: binding.bind_input("x", "cpu", 0, "f4", [2], 0), "buffer_ptr is 0"),
        (lambda: binding.bind_input("x", "cpu", 0, 16, [2], x.ctypes.data), "element type is 16"),
        (lambda: opdock.InferenceSession(AFFINE).run_with_iobinding(binding), "this session"),
        (lambda: run(binding.bind_output("y")), "lacks 'x'"),
        (binding.get_outputs, "'y' has no value"),
        (
            lambda: run(binding.bind_cpu_input("x", x), binding.bind_ortvalue_output("y", short)),
            "'y'",
        ),
        (lambda: run(binding.clear_binding_inputs()), "lacks 'x'"),
        (lambda: short.update_inplace(x), "2 elements of float32 cannot replace 1"),
    ]:
        with pytest.raises(opdock.Error, match=message):
            mistake()
    binding.bind_input("x", "cpu", 0, np.float32, [0], 0)
    binding.bind_cpu_input("w", floats(1))
    binding.clear_binding_outputs()
    run(binding.bind_output("z"))
    assert lists(binding.get_outputs()) == [[]]


def test_runs_in_the_background():
    session, answers, stop = opdock.InferenceSession(AFFINE), queue.Queue(), opdock.RunOptions()
    feed, stop.terminate = {}, True
    for n in range(20):
        feed["x"] = floats(n)
        session.run_async(["z"], feed, lambda *answer: answers.put(answer), n)
    for _ in range(20):
        outputs, n, message = answers.get(timeout=60)
        assert (lists(outputs), message) == ([[3 * n]], "")
    session.run_async(None, feed, lambda *answer: answers.put(answer), "mine", stop)
    outputs, data, message = answers.get(timeout=60)
    assert (outputs, data) == ([], "mine") and "cancel" in message


def test_an_initializer_may_be_fed(ort):
    session = ort.InferenceSession(AFFINE)
    assert [(a.name, a.shape) for a in session.get_overridable_initializers()] == [("w", ["k"])]
    assert {arg: arg.name for arg in session.get_inputs()}.popitem()[1] == "x"
    assert lists(session.run(["y"], {"x": floats(1, 2, 3), "w": floats(5, 6, 7)})) == [[6, 8, 10]]
    assert lists(session.run(["y"], {"x": floats(1, 2), "w": floats(0)})) == [[1, 2]]
    assert lists(session.run(["y"], {"x": floats(1, 2)})) == [[2, 4]]
    with pytest.raises(ort.capi._pybind_state.InvalidArgument, match="input.* '?v"):
        session.run(None, {"x": floats(1, 2), "v": floats(1)})


def test_feeding_an_initializer_never_reads_other_weights(tmp_path, monkeypatch):
    save_apart(affine(), tmp_path)
    monkeypatch.chdir(tmp_path)
    early, late = opdock.InferenceSession("m.onnx"), opdock.InferenceSession("m.onnx")
    monkeypatch.chdir("/")
    feed = {"x": floats(1), "w": floats(1)}
    assert lists(early.run(None, feed)) == [[2], [3]]
    (tmp_path / "new").write_bytes(bytes(12))
    os.replace(tmp_path / "new", tmp_path / "data")
    for _ in range(2):
        with pytest.raises(opdock.FileError, match="'w' needs the model's files, which have"):
            late.run(None, feed)
        (tmp_path / "m.onnx").unlink(missing_ok=True)
    assert lists(early.run(None, feed)) == [[2], [3]]
    assert lists(late.run(["z"], {"x": floats(1)})) == [[3]]


def test_a_scalar_may_have_the_shape_1(ort):
    text = "m (float[n] x, float gain) => (float[n] y) { y = Mul (x, gain) }"
    session = ort.InferenceSession(model_of(text).SerializeToString())
    assert lists(session.run(None, {"x": floats(1, 2), "gain": floats(4)})) == [[4, 8]]


def test_fixes_open_sizes(ort):
    model, options = small_network(), ort.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[2].denotation = "DATA_FEATURE"
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("absent", 7)
    options.add_free_dimension_override_by_denotation("data_feature", 5)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == [2, 3, 5, "width"]
    assert session.get_outputs()[1].shape[0] == 2
    assert session.run(["map"], {"image": np.ones((2, 3, 5, 9), "f4")})[0].shape == (2, 8, 5, 9)
    with pytest.raises(ort.capi._pybind_state.InvalidArgument, match="image"):
        session.run(None, {"image": np.ones((1, 3, 5, 9), "f4")})


def test_finds_external_weights_where_the_options_say(ort, tmp_path):
    path, options = save_apart(affine(3), tmp_path / "a"), ort.SessionOptions()
    options.add_session_config_entry(FOLDER, str(save_apart(affine(5), tmp_path / "b").parent))
    for source in path, path.read_bytes():
        assert lists(ort.InferenceSession(source, options).run(["z"], {"x": floats(1)})) == [[5]]
    assert ort.InferenceSession(path)._model_path == str(path)
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")


def test_external_weights_stay_inside_the_data_folder(tmp_path):
    data, options = save_apart(affine(), tmp_path / "a").read_bytes(), opdock.SessionOptions()
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "data").symlink_to(tmp_path / "a" / "data")
    options.add_session_config_entry(FOLDER, str(tmp_path / "b"))
    with pytest.raises(opdock.InvalidModel, match="outside the data folder"):
        opdock.InferenceSession(data, options)


def test_replaces_initializers(ort, tmp_path):
    values = [ort.OrtValue.ortvalue_from_numpy(array) for array in (floats(7, 8), floats(9))]
    shared, external = ort.SessionOptions(), ort.SessionOptions()
    shared.add_initializer("v", values[1])
    shared.add_initializer("absent", values[0])
    assert lists(ort.InferenceSession(AFFINE, shared).run(["z"], {"x": floats(1)})) == [[9]]
    data = save_apart(affine(), tmp_path).read_bytes()
    external.add_external_initializers(["w", "v"], values)
    session = ort.InferenceSession(data, external)
    assert lists(session.run(None, {"x": floats(1, 1)})) == [[8, 9], [9, 9]]


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("v", floats(1, 2), "for 'v' is 2 f32, but the initializer is 1 f32"),
        ("v", np.ones(1, "i4"), "for 'v' is 1 s32"),
        ("q", floats(1), "no initializer 'q'"),
    ],
)
def test_names_a_wrong_replacement(name, array, message):
    options = opdock.SessionOptions()
    options.add_external_initializers([name], [opdock.OrtValue(array)])
    with pytest.raises(opdock.InvalidArgument, match=message):
        opdock.InferenceSession(AFFINE, options)


def test_writes_a_profile(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    session = ort.InferenceSession(AFFINE, options)
    for _ in range(2):
        session.run(None, {"x": floats(1, 2)})
    with open(session.end_profiling()) as file:
        events = json.load(file)
    runs = [event for event in events if event["name"] == "model_run"]
    nodes = [event for event in events if event["name"].endswith("_kernel_time")]
    assert sorted(node["args"]["op_name"] for node in nodes) == ["Add", "Add", "Mul", "Mul"]
    assert len(runs) == 2 and runs[0]["ts"] <= nodes[0]["ts"] <= runs[1]["ts"] <= nodes[2]["ts"]
    assert session.end_profiling() == "" and len(os.listdir(tmp_path)) == 1


def test_a_setting_that_changes_results_is_honoured_or_refused():
    options, feed = opdock.SessionOptions(), {"x": floats(1e-40)}
    assert opdock.InferenceSession(AFFINE, options).run(["z"], feed)[0] > 0
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    assert opdock.InferenceSession(AFFINE, options).run(["z"], feed)[0] == 0
    options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
    with pytest.raises(opdock.Unsupported, match="gelu_approximation'\nopdock.ort"):
        opdock.InferenceSession(AFFINE, options)
    with pytest.raises(opdock.Unsupported, match="optimized_model_filepath"):
        opdock.InferenceSession(AFFINE, opdock.SessionOptions(optimized_model_filepath="o.onnx"))


@pytest.mark.filterwarnings("error")
def test_the_processs_defaults_reach_later_sessions():
    data = model_of("m () => (float[9] y) { y = RandomUniform <shape = [9]> () }")

    def draw(seed):
        opdock.set_seed(seed)
        return lists(opdock.InferenceSession(data.SerializeToString()).run(None, {}))

    assert draw(5) == draw(5) != draw(0)
    options = opdock.SessionOptions(config_text="[runtime]\nthraeds = 1")
    opdock.set_default_logger_severity(3)
    try:
        opdock.InferenceSession(AFFINE, options, ["CUDAExecutionProvider"])
        options.log_severity_level = 2
        with pytest.warns(RuntimeWarning, match="thraeds"):
            opdock.InferenceSession(AFFINE, options)
    finally:
        opdock.set_default_logger_severity(2)


def test_inner_modules_have_the_same_classes_under_either_name():
    code = """if True:
        import opdock
        sys.modules["onnxruntime"] = opdock
        from onnxruntime.capi._pybind_state import Fail, SessionOptions
        from onnxruntime.capi.onnxruntime_inference_collection import OrtValue
        print(Fail is opdock.Error, SessionOptions is opdock.SessionOptions)
        print(OrtValue is opdock.OrtValue)
    """
    assert run_python(code) == "True True\nTrue\n"
