"""Threads, forks, memory and the order in which objects go."""

import ctypes
import gc
import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, oracle, run_python, small_network

import opdock
from opdock import _abi

START = """
import numpy as np, opdock, support
options = opdock.SessionOptions(intra_op_num_threads=3)
session = opdock.InferenceSession(support.small_network(32).SerializeToString(), options)
def run(side):
    return session.run(None, {"image": np.ones((1, 3, side, 40), "f4")})[1].tolist()
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096
"""


def test_threads_share_a_session(rng):
    model = small_network()
    session, expected = opdock.InferenceSession(model.SerializeToString()), oracle(model)
    feeds = [{"image": rng.standard_normal((1, 3, 20 + i % 9, 50), "f4")} for i in range(200)]
    with ThreadPoolExecutor(6) as threads:
        outputs = list(threads.map(lambda feed: session.run(None, feed)[0], feeds))
    for feed, output in zip(feeds, outputs, strict=True):
        assert_close(output, expected.run(None, feed)[0])


def test_a_session_ignores_omp_num_threads_as_onnx_runtime_does(monkeypatch):
    def threads(owner):
        return _abi.context_describe(owner.handle).contents.threads

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    allowed = threads(opdock.ops.Operators()._context)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    session = opdock.InferenceSession(small_network().SerializeToString())
    assert (threads(session._model.context), threads(opdock.ops.Operators()._context)) == (
        allowed,
        1,
    )


def test_a_run_releases_the_gil():
    """No thread is made to give way, so the other can run only while this one is in the library."""
    code = """
import threading
sys.setswitchinterval(1e3)
feed, go, ran = {"image": np.ones((1, 3, 200, 200), "f4")}, threading.Event(), []
threading.Thread(target=lambda: (go.wait(), ran.append(True))).start()
go.set()
for _ in range(10000):
    if ran:
        break
    session.run(["map"], feed)
print(ran)
"""
    assert run_python(START + code) == "[True]\n"


def test_workers_run_after_a_fork_even_while_another_thread_plans():
    code = """
import itertools, multiprocessing, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)
threading.Thread(target=lambda: [run(1 + i % 999) for i in itertools.count()], daemon=True).start()
for side in range(1000, 1020):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        theirs = pool.map_async(run, [side, 64]).get(60)
    np.testing.assert_allclose(theirs, [run(side), run(64)], rtol=1e-4)
print("same")
"""
    assert run_python(START + code) == "same\n"


def test_memory_is_bounded_over_sizes_and_sessions():
    code = """
def churn(sizes):
    for size in sizes:
        image = np.ones((1, 3, 60 + size % 50, 60 + size // 50), "f4")
        session.run(None, {"image": image})
        if size % 10 == 0:
            opdock.InferenceSession(data, options).run(None, {"image": image})
data, options.cache_bytes = support.small_network(32).SerializeToString(), 1 << 20
session = opdock.InferenceSession(data, options)
churn(range(1500, 1200, -1))
before = resident()
churn(range(1200))
print((resident() - before) >> 20)
"""
    assert int(run_python(START + code)) < 8


def test_a_kept_output_holds_neither_the_other_outputs_nor_the_model():
    code = """
model = support.model_of(
    "m (float[1, 25000] x) => (float[1, 25000] kept, float[130, 25000] dropped)"
    "{ kept = Neg (x)  dropped = Add (x, w) }",
    w=np.ones((130, 25000), "f4"),
).SerializeToString()
def keep(value, names):
    x = np.full((1, 25000), value, "f4")
    return opdock.InferenceSession(model).run(names, {"x": x})[0]
kept = [keep(i, None) for i in range(3)]
before = resident()
kept += [keep(i, [None, ["kept"]][i % 2]) for i in range(3, 23)]
print(resident() - before < 60 << 20, all((y == -i).all() for i, y in enumerate(kept)))
"""
    assert run_python(START + code) == "True True\n"


def test_many_sessions_need_no_descriptors_no_files_and_one_copy_of_their_weights(tmp_path):
    code = """
import os, resource, onnx
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
os.environ["TMPDIR"], path = sys.argv[1], sys.argv[1] + "/m.onnx"
text = "m (float[n, 500] x) => (float[n, 500] y) { y = MatMul (x, w) }"
before, sessions = resident(), []
for i in range(40):
    onnx.save(support.model_of(text, w=np.full((500, 500), i, "f4")), path)
    sessions.append(opdock.InferenceSession(path))
for rows in 1, 64:
    sums = [s.run(None, {"x": np.ones((rows, 500), "f4")})[0][0, 0] for s in sessions]
    print(sums == [500 * i for i in range(40)], end=" ")
print(resident() - before < 70 << 20, end=" ")
"""
    assert run_python(START + code, tmp_path) == "True True True "


def test_explain_shows_the_sessions_own_kernels_and_packs_nothing_again():
    code = """
text = "m (float[1, 512, h, w] x) => (float[1, 512, ?, ?] y) { y = Conv (x, f) }"
data = support.model_of(text, f=np.random.default_rng(0).normal(size=(512, 512, 3, 3)).astype("f4"))
options.typical_shapes, feed = {"x": (1, 512, 30, 30)}, {"x": np.ones((1, 512, 28, 28), "f4")}
session = opdock.InferenceSession(data.SerializeToString(), options)
model, ran = session._model, []
model.run(session._session, feed, [0], lambda n: n and ran.append(opdock._report._row(model, n, 0)))
before = resident()
own = model.start_session(0)
print(resident() - before < 8 << 20, end=" ")
print([row.kernel for row in session.explain(feed)] == [row.kernel for row in ran])
"""
    assert run_python(START + code) == "True True\n"


@pytest.mark.parametrize("method", ["run(None, feed)", "explain(feed)"])
def test_ctrl_c_ends_a_long_run_and_a_handler_that_returns_does_not(method):
    """The loop would take hours. The first signal's handler runs the same session."""
    code = """
import signal
text = '''m (int64 n, float[512, 512] x) => (float[512, 512] y) {
    y = Loop (n, , x) <body = b (int64 i, bool c, float[512, 512] v) => (bool d, float[?, ?] u)
        { d = Identity (c)  p = MatMul (v, x)  q = MatMul (p, x)  u = Sin (q) }>
}'''
looping = opdock.InferenceSession(support.model_of(text).SerializeToString())
feed = dict(n=10**6, x=np.eye(512, dtype="f4"))
def once():
    print("%.2f" % looping.run(None, feed | dict(n=1))[0][0, 0], end=" ")
def handle(*_):
    once()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
signal.signal(signal.SIGALRM, handle)
signal.setitimer(signal.ITIMER_REAL, 0.05)
try:
    looping.METHOD
except KeyboardInterrupt:
    once()
"""
    assert run_python(START + code.replace("METHOD", method)) == "0.84 0.84 "


def test_objects_may_go_in_any_order():
    data, image = small_network().SerializeToString(), np.ones((1, 3, 99, 99), "f4")
    expected = opdock.InferenceSession(data).run(None, {"image": image})[0].sum()
    for order in itertools.permutations(["session", "output", "ops", "constant"]):
        held = {"session": opdock.InferenceSession(data), "ops": opdock.ops.Operators()}
        held["output"] = held["session"].run(None, {"image": image})[0][0]
        held["constant"] = held["ops"].constant(image)
        activation = held["ops"].activation
        for name in order:
            del held[name]
            gc.collect(0)
            assert "output" not in held or held["output"].sum() == expected
            assert "constant" not in held or activation(held["constant"]).sum() == image.size


def test_onednns_team_spreads_though_a_second_openmp_has_bound_its_own_to_one_processor(tmp_path):
    """The first runtime binds the main thread, and the second then knows no other processor. With
    only one, all the sets here are the same."""
    code = """
import ctypes, os
os.environ["OMP_PROC_BIND"], everywhere = "true", os.sched_getaffinity(0)
import numpy as np, opdock.ops
def processors():
    return {task: os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")}
ctypes.CDLL(sys.argv[1])
openmp = ctypes.CDLL("libgomp.so.1")
openmp.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 3, 0)
hosts = processors()
ops = opdock.ops.Operators(threads=3, config_text="[plugins]\\nenable = mkldnn")
y = ops.conv2d(np.ones((2, 16, 66, 66), "f4"), np.ones((32, 16, 3, 3), "f4"))
now = processors()
ours = [now.pop(task) for task in now.keys() - hosts.keys()]
print((y == 144).all(), now == hosts, len(ours) >= 3, all(set == everywhere for set in ours))
"""
    original = subprocess.check_output(["cc", "-print-file-name=libgomp.so"], text=True).strip()
    copy = tmp_path / "libgomp-copy.so"
    copy.write_bytes(Path(original).read_bytes().replace(b"libgomp.so.1\0", b"libgomp.so.7\0"))
    assert run_python(code, copy) == "True True True True\n"


def test_importing_needs_numpy_alone():
    code = "import opdock; print({'onnx', 'torch', 'onnxruntime'} & set(sys.modules))"
    assert run_python(code) == "set()\n"


def test_the_structs_match_the_headers(tmp_path):
    structs = [s for s in vars(_abi).values() if type(s) is type(ctypes.Structure)]
    lines = [
        f"_Static_assert(offsetof({s.__name__}, {name}) == {getattr(s, name).offset} && "
        f'sizeof(({s.__name__} *)0)->{name} == {getattr(s, name).size}, "{name}");'
        for s in structs
        for name, _ in getattr(s, "_fields_", ())
    ]
    constants = [name for name, value in vars(_abi).items() if type(value) is int]
    lines += [f'_Static_assert(OPD_{c} == {getattr(_abi, c)}, "{c}");' for c in constants]
    assert len(lines) > 100
    (tmp_path / "abi.c").write_text("\n".join(["#include <opdock/graph.h>", *lines]))
    compile = ["cc", "-fsyntax-only", "-I", opdock.get_include(), tmp_path / "abi.c"]
    subprocess.run(compile, check=True)
