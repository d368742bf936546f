"""The structs and functions of <opdock/opdock.h> and <opdock/graph.h> that the package uses.

A struct that the library hands out is declared only as far as it is read.
"""

import ctypes
from collections.abc import Iterator
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from itertools import count
from os.path import join
from typing import Any

from . import _PREFIX

MAX_RANK, INFER_RANK = 8, -1
F32, F64, F16, BF16 = range(1, 5)
BOOL = 9
ROW_MAJOR, NHWC, STRIDED, PRIVATE = range(4)
SLOT_OPTIONAL, SLOT_REPEATED, SLOT_CONSTANT, SLOT_TRUE_SHAPE = 1 << 0, 1 << 5, 1 << 7, 1 << 8
ATTR_TENSOR = 8
CHOSEN, PASSED_OVER, RELUCTANT = range(3)
ACCURACY_BF16 = 3
COPY, BORROW = range(2)

Warn = CFUNCTYPE(None, c_void_p, c_char_p)


def _struct(name: str, /, **members: Any) -> Any:
    return type(name, (Structure,), {"_fields_": [("size", c_size_t), *members.items()]})


def _list(struct: Any) -> Any:
    return POINTER(POINTER(struct))


def items(pointers: Any) -> Iterator[Any]:
    """The structs in a list that ends with NULL, or in none at all."""
    for i in count():
        if not pointers or not pointers[i]:
            return
        yield pointers[i].contents


Desc = _struct(
    "opd_desc",
    dtype=c_int,
    layout=c_int,
    rank=c_int,
    quant_axis=c_int,
    dims=c_int64 * MAX_RANK,
    strides=c_int64 * MAX_RANK,
    place=c_void_p,
    format=c_void_p,
    quant_count=c_int64,
    scales=POINTER(ctypes.c_float),
    zero_points=POINTER(ctypes.c_int32),
)
Options = _struct(
    "opd_options",
    config_path=c_char_p,
    config_text=c_char_p,
    load=c_char_p,
    threads=c_int,
    user=c_void_p,
    warn=Warn,
    allocate=c_void_p,
    release=c_void_p,
    run_workers=c_void_p,
    precision=c_int,
    ignores_omp_num_threads=c_bool,
)
Slot = _struct("opd_slot", name=c_char_p, flags=c_uint32)
Attr = _struct(
    "opd_attr", name=c_char_p, type=c_int, preset=c_char_p, help=c_char_p, choices=POINTER(c_char_p)
)
KernelInfo = _struct(
    "opd_kernel_info",
    backend=c_char_p,
    name=c_char_p,
    dtypes=c_uint32,
    layout=c_int,
    place=c_char_p,
    features=c_char_p,
    feature_bits=c_uint64,
    op=c_char_p,
    accuracy=c_int,
)
OpInfo = _struct(
    "opd_op_info",
    name=c_char_p,
    help=c_char_p,
    inputs=_list(Slot),
    outputs=_list(Slot),
    attrs=_list(Attr),
    kernels=_list(KernelInfo),
    onnx_domain=c_char_p,
    onnx_type=c_char_p,
    chain=c_void_p,
    backend=c_char_p,
)
ContextInfo = _struct(
    "opd_context_info",
    version=c_char_p,
    config_path=c_char_p,
    tuning_path=c_char_p,
    threads=c_int,
    backends=c_void_p,
    ops=_list(OpInfo),
)
Verdict = _struct("opd_verdict", backend=c_char_p, kernel=c_char_p, outcome=c_int, reason=c_char_p)
StepInfo = _struct(
    "opd_step_info",
    op=c_char_p,
    backend=c_char_p,
    kernel=c_char_p,
    purpose=c_char_p,
    detail=c_char_p,
    once=c_bool,
)
PlanInfo = _struct(
    "opd_plan_info",
    op=c_char_p,
    backend=c_char_p,
    kernel=c_char_p,
    key=c_char_p,
    order=c_char_p,
    problem=c_char_p,
    flops=c_double,
    scratch_bytes=c_size_t,
    accuracy=c_int,
    steps=_list(StepInfo),
    verdicts=_list(Verdict),
    memory_bytes=c_size_t,
    precision=c_int,
    op_info=POINTER(OpInfo),
    is_reluctant=c_bool,
    rows=c_void_p,
    tasks=c_int64,
)
Port = _struct(
    "opd_port",
    name=c_char_p,
    desc=POINTER(Desc),
    fixes_shapes=c_bool,
    dim_names=POINTER(c_char_p),
    is_sequence=c_bool,
)
Sequence = _struct("opd_sequence", count=c_int64, descs=_list(Desc), data=POINTER(c_void_p))
Results = _struct("opd_results", outputs=_list(Port), data=POINTER(c_void_p))
Property = _struct("opd_property", key=c_char_p, value=c_char_p)
ModelInfo = _struct(
    "opd_model_info",
    inputs=_list(Port),
    outputs=_list(Port),
    metadata=_list(Property),
    is_dynamic=c_bool,
    producer=c_char_p,
    domain=c_char_p,
    description=c_char_p,
    graph_name=c_char_p,
    graph_description=c_char_p,
    version=c_int64,
)
FixedSize = _struct("opd_fixed_size", name=c_char_p, denotation=c_char_p, value=c_int64)
Replacement = _struct(
    "opd_replacement", name=c_char_p, desc=POINTER(Desc), data=c_void_p, is_optional=c_bool
)
IsFed = CFUNCTYPE(c_bool, c_void_p, POINTER(Port))
NoteFile = CFUNCTYPE(None, c_void_p, c_char_p)
LoadOptions = _struct(
    "opd_load_options",
    path=c_char_p,
    bytes=c_char_p,
    count=c_size_t,
    ownership=c_int,
    data_folder=c_char_p,
    sizes=_list(FixedSize),
    replacements=_list(Replacement),
    user=c_void_p,
    is_fed=IsFed,
    note_data_file=NoteFile,
    accuracy_level=c_int,
)
NodeInfo = _struct(
    "opd_node_info",
    name=c_char_p,
    sources=c_char_p,
    op_name=c_char_p,
    op=c_void_p,
    plan=c_void_p,
    remark=c_char_p,
    group_size=c_int,
    bands=c_int,
)
SessionOptions = _struct(
    "opd_session_options", cache_bytes=c_size_t, backends=c_char_p, typical=_list(Desc)
)

# libopdock goes first, so that libopdock-graph finds it already loaded. Calls release the GIL.
_core = ctypes.CDLL(join(_PREFIX, "lib", "libopdock.so.0"))
_graph = ctypes.CDLL(join(_PREFIX, "lib", "libopdock-graph.so.0"))


def _declare(function: Any, *arguments: Any, returns: Any = c_int) -> Any:
    function.argtypes, function.restype = arguments, returns
    return function


_any, _text = c_void_p, c_char_p
last_error = _declare(_core.opd_last_error, returns=_text)
dtype_name = _declare(_core.opd_dtype_name, c_int, returns=_text)
context_create = _declare(_core.opd_context_create, POINTER(Options), _any)
context_describe = _declare(_core.opd_context_describe, _any, returns=POINTER(ContextInfo))
context_destroy = _declare(_core.opd_context_destroy, _any, returns=None)
weights_create = _declare(_core.opd_weights_create, _any, POINTER(Desc), _any, c_int, _any)
weights_release = _declare(_core.opd_weights_release, _any, returns=None)
op_create = _declare(_core.opd_op_create, _any, _text, _any)
op_destroy = _declare(_core.opd_op_destroy, _any, returns=None)
op_set = _declare(_core.opd_op_set, _any, _text, _text)
op_set_texts = _declare(_core.opd_op_set_texts, _any, _text, c_int, _any)
op_set_tensor_attr = _declare(_core.opd_op_set_tensor_attr, _any, _text, POINTER(Desc), _any)
op_set_tensor = _declare(_core.opd_op_set_tensor, _any, _text, POINTER(Desc))
op_set_weights = _declare(_core.opd_op_set_weights, _any, _text, _any)
op_infer = _declare(_core.opd_op_infer, _any, _text, POINTER(Desc))
op_run = _declare(_core.opd_op_run, _any, _any, _any)
plan_create = _declare(_core.opd_plan_create, _any, _any)
plan_destroy = _declare(_core.opd_plan_destroy, _any, returns=None)
plan_describe = _declare(_core.opd_plan_describe, _any, returns=POINTER(PlanInfo))
plan_tensor = _declare(_core.opd_plan_tensor, _any, _text, returns=POINTER(Desc))
model_load_with = _declare(_graph.opd_model_load_with, _any, POINTER(LoadOptions), _any)
model_describe = _declare(_graph.opd_model_describe, _any, returns=POINTER(ModelInfo))
model_destroy = _declare(_graph.opd_model_destroy, _any, returns=None)
model_set_precision = _declare(_graph.opd_model_set_precision, _any, _text, c_int)
session_create = _declare(_graph.opd_session_create, _any, POINTER(SessionOptions), _any)
session_destroy = _declare(_graph.opd_session_destroy, _any, returns=None)
session_run = _declare(_graph.opd_session_run, _any, _any, _any, _any)
results_destroy = _declare(_graph.opd_results_destroy, _any, returns=None)
session_trim = _declare(_graph.opd_session_trim, _any, returns=None)
session_seed = _declare(_graph.opd_session_seed, _any, c_uint64, returns=None)
