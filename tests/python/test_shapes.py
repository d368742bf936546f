"""One session on changing shapes: its values, its outputs' memory, and ending its runs."""

import pickle
import threading

import numpy as np
import pytest
from random_graph import FEEDS, Graph
from support import assert_close, model_of, run_python, small_network

import opdock

DECODER = model_of(
    """step (float[n, 3, old, 64] past, float[n, 3, new, 64] x)
         => (float[n, 3, all, 64] present, float[n, 3, 64] total) {
        key = Neg (x)
        present = Concat <axis = 2> (past, key)
        total = ReduceSum <keepdims = 0> (present, axes)
    }""",
    axes=np.array([2]),
).SerializeToString()


@pytest.fixture(scope="module")
def decoder():
    return opdock.InferenceSession(DECODER)


def test_random_graphs_give_numpys_values_and_a_fresh_sessions_bits_in_any_order(rng):
    options = opdock.SessionOptions(intra_op_num_threads=2)
    for seed in rng.integers(2**32, size=40).tolist():
        graph = Graph(seed)
        data = graph.model().SerializeToString()
        session = opdock.InferenceSession(data, options)
        feeds = [*map(graph.feed, range(FEEDS))]
        fresh = [opdock.InferenceSession(data, options).run(None, feed) for feed in feeds]
        for i in rng.permutation(2 * FEEDS) % FEEDS:
            largest = max(np.abs(graph.values[name][i]).max(initial=1) for name in graph.floats)
            outputs = session.run(None, feeds[i])
            for name, actual, alone in zip(graph.outputs, outputs, fresh[i], strict=True):
                expected, where = graph.values[name][i], f"seed {seed}, feed {i}, {name}"
                assert actual.shape == alone.shape == expected.shape, where
                assert actual.tobytes() == alone.tobytes(), where
                assert np.abs(actual - expected).max(initial=0) <= 1e-4 * largest, where


def test_computes_only_the_outputs_that_are_named():
    text = (
        "m (float[3] x, int64[1] i) => (float[3] y, float[1] z) { y = Neg (x) z = Gather (x, i) }"
    )
    session = opdock.InferenceSession(model_of(text).SerializeToString())
    feed = {"x": [1, 2, 3], "i": [7]}
    assert session.run(["y"], feed)[0].tolist() == [-1, -2, -3]
    with pytest.raises(opdock.InvalidArgument, match="index 7 is outside"):
        session.run(None, feed)


def test_terminate_ends_a_run_from_another_thread():
    """The loop would take hours."""
    text = """m (int64 n, float[512, 512] x) => (float[512, 512] y) {
        y = Loop (n, , x) <body = b (int64 i, bool c, float[512, 512] v) => (bool d, float[?, ?] u)
            { d = Identity (c)  p = MatMul (v, x)  u = Sin (p) }>
    }"""
    session, options = (
        opdock.InferenceSession(model_of(text).SerializeToString()),
        opdock.RunOptions(),
    )
    feed = {"n": 10**6, "x": np.eye(512, dtype="f4")}
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    for _ in range(2):
        with pytest.raises(opdock.Cancelled):
            session.run(None, feed, options)
    options.terminate = False
    assert_close(session.run(None, feed | {"n": 1}, options)[0], np.sin(feed["x"]))
    with pytest.raises(TypeError, match="must be opdock's RunOptions"):
        session.run(None, feed, {"terminate": True})


@pytest.mark.parametrize("batch", [1, 2])
def test_a_cache_grows_in_place(decoder, rng, batch):
    keys = rng.standard_normal((batch, 3, 12, 64), "f4")
    cache, seen = np.full_like(keys, np.nan), 0
    for end in 1, 5, 6, 11, 12:
        feed = {"past": cache[:, :, :seen], "x": -keys[:, :, seen:end]}
        (total,) = decoder.run(["total"], feed, into={"present": cache[:, :, :end]})
        assert_close(total, keys[:, :, :end].sum(2))
        assert (cache[:, :, :end] == keys[:, :, :end]).all() and np.isnan(cache[:, :, end:]).all()
        seen = end


def test_writes_into_views_and_returns_them(decoder, rng):
    past, x = rng.standard_normal((2, 2, 3, 5, 64), "f4")
    for _ in range(20):
        order, steps = rng.permutation(4), rng.choice([1, 1, 2, -1, -3], 4)
        whole = np.zeros((np.array([2, 3, 10, 64]) * abs(steps))[order], "f4")
        view = whole.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
        present, total = decoder.run(None, {"past": past, "x": x}, into={"present": view})
        assert present is view and np.count_nonzero(whole) == view.size
        np.testing.assert_equal(view, np.concatenate([past, -x], 2))
        assert_close(total, view.sum(2))


def test_names_an_array_that_cannot_take_an_output(decoder):
    room = np.ones((1, 3, 9, 64), "f4")
    feed, good = {"past": room[:, :, :2], "x": room[:, :, 8:].copy()}, np.empty((1, 3, 3, 64), "f4")
    unaligned = np.empty(good.nbytes + 1, "u1")[1:].view("f4").reshape(good.shape)
    repeated = np.lib.stride_tricks.as_strided(good, strides=(0, 0, 256, 4))
    for into, message in [
        ({"presnet": good}, "no output 'presnet'"),
        ({"present": np.broadcast_to(good, good.shape)}, "output 'present' is read-only"),
        ({"present": good.astype("f8")}, "output 'present' is float64, but must be float32"),
        ({"present": unaligned}, "output 'present' is unaligned"),
        ({"present": repeated}, "output 'present' would share memory"),
        ({"present": good[:, :, :2]}, "output 'present' is 1x3x2x64 f32, but .* 1x3x3x64"),
        ({"present": room[:, :, 1:4]}, "output 'present' overlaps that of"),
        ({"present": room[:, :, :6:2]}, "output 'present' starts where an input does"),
        ({"present": good, "total": good[:, :, 0]}, "overlaps that of '(present|total)'"),
    ]:
        with pytest.raises(opdock.InvalidArgument, match=message):
            decoder.run(None, feed, into=into)
    with pytest.raises(TypeError, match="must be a NumPy array, not list"):
        decoder.run(None, feed, into={"present": good.tolist()})


def test_a_dropped_outputs_memory_serves_the_next_and_a_kept_one_stays(decoder):
    def run(length, value):
        past = np.full((1, 3, length, 64), value, "f4")
        return decoder.run(None, {"past": past, "x": -past[:, :, :1]})[0]

    kept, addresses = run(1000, -1)[:, :, ::2], set()
    for length in range(1001, 1040):
        present = run(length, length)
        assert (present == length).all() and memoryview(present.base).nbytes < 1.3 * present.nbytes
        addresses.add(present.ctypes.data)
    assert len(addresses) == 2 and (kept == -1).all()


def test_memory_goes_back_with_trim_or_the_session():
    code = """
import numpy as np, opdock, support
text = "m (float[n, 999] x) => (float[n, 999] y) { s = Softmax <axis = 0> (x)  y = Softmax (s) }"
session = opdock.InferenceSession(support.model_of(text).SerializeToString())
def run(rows):
    return session.run(None, {"x": np.ones((rows, 999), "f4")})[0]
def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) >> 8
kept, before = run(9), megabytes()
run(10000)
print(megabytes() - before > 30, end=" ")
session.trim()
print(megabytes() - before < 10, (run(9) == kept).all(), end=" ")
run(10000)
del session
print(megabytes() - before < 10)
"""
    assert run_python(code) == "True True True True\n"


def test_typical_shapes_are_checked_and_do_not_limit_the_sizes():
    data, image = small_network().SerializeToString(), np.ones((2, 3, 9, 7), "f4")

    def session_for(**shapes):
        return opdock.InferenceSession(data, opdock.SessionOptions(typical_shapes=shapes))

    expected = session_for().run(None, {"image": image})[0]
    assert_close(session_for(image=(1, 3, 300, 300)).run(None, {"image": image})[0], expected)
    for shapes, message in [
        ({"imgae": (1, 3, 8, 8)}, "no input 'imgae'"),
        ({"image": (1, 4, 8, 8)}, "input 'image' is 1x4x8x8"),
        ({"image": (1, 3, -1, 8)}, "a size in the typical shape of 'image' is -1"),
        ({"image": (1,) * 9}, "the rank of the typical shape of 'image' is 9"),
    ]:
        with pytest.raises(opdock.InvalidArgument, match=message):
            session_for(**shapes)


def test_options_that_an_earlier_release_pickled_still_work():
    options, run_options = opdock.SessionOptions(cache_bytes=5), opdock.RunOptions(logid="a")
    del options.typical_shapes, run_options._stop
    options, run_options = pickle.loads(pickle.dumps([options, run_options]))
    assert options == opdock.SessionOptions(cache_bytes=5)
    assert (run_options.logid, run_options.terminate) == ("a", False)
