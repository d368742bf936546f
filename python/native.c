/* opdock._native: a session's run, on NumPy's arrays. The rest of the package calls the library
 * through ctypes, which would cost this one some 30 microseconds. It keeps to Python's stable ABI
 * and to the buffer protocol, so one build serves every later Python and NumPy. */
#include "blocks.h"

#include <opdock/desc.h>
#include <opdock/graph.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

/* A larger output is written straight into memory that its array owns. */
enum { MOST_COPIED = 4 << 10 };

static PyObject *ndarray;

/* One of the model's inputs or outputs. */
struct port {
    Py_buffer view; /* Of the caller's array, if there is one. */
    opd_desc desc;
    struct block block; /* An output's, until an array takes it. */
};

/* One call of `run`. The library's callbacks get it while the GIL is released. */
struct call {
    PyThreadState *thread;
    struct recycler *recycler;
    PyObject *watcher;
    Py_buffer stop;
    bool has_raised;
    int64_t next_look; /* For signals, in milliseconds. */
    size_t demand;     /* The room in the blocks that it has taken. */

    /* The arrays have the inputs, and then the outputs. */
    Py_ssize_t input_count, count;
    struct port *ports;
    const opd_desc **descs;
    void **memory;
    bool *wanted;
};

/* ---- Element types ---- */

/* The buffer protocol's letters for elements of 1, 2, 4 and 8 bytes, and any second one for 8. */
static const char *const letters[] = {[OPD_KIND_FLOAT] = " efd",
                                      [OPD_KIND_SIGNED] = "bhilq",
                                      [OPD_KIND_UNSIGNED] = "BHILQ",
                                      [OPD_KIND_BOOL] = "?"};

/* NumPy's is the first in the table: f16 comes before bf16, which the package passes as "S2". */
static opd_dtype dtype_of(const char *format, int64_t bits)
{
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (opd_traits(dtype)->bits == bits && strpbrk(format, letters[opd_traits(dtype)->kind]))
            return dtype;
    return strchr(format, 's') ? OPD_BF16 : OPD_INFER_DTYPE;
}

/* For a type that NumPy lacks it is a space, which NumPy refuses. */
static PyObject *name_of(opd_dtype dtype)
{
    const int64_t bytes = opd_element_bytes(dtype);
    const char letter[2] = {letters[opd_traits(dtype)->kind][__builtin_ctzll(bytes)]};
    return PyUnicode_FromString(dtype == OPD_BF16                      ? "S2"
                                : dtype_of(letter, 8 * bytes) == dtype ? letter
                                                                       : " ");
}

/* ---- Outputs ---- */

/* NumPy's allocator would need the GIL. */
static void *allocate_output(void *user, int number, const opd_desc *desc)
{
    struct call *call = user;
    struct block *block = &call->ports[call->input_count + number].block;
    size_t bytes = 0;
    opd_desc_bytes(desc, &bytes);
    if (bytes <= MOST_COPIED)
        return NULL;
    give_block_back(call->recycler, *block);
    *block = take_block(call->recycler, bytes);
    call->demand += block->room;
    return block->data;
}

static PyObject *shape_of(const opd_desc *desc)
{
    PyObject *shape = PyTuple_New(desc->rank);
    for (int i = 0; shape && i < desc->rank; i++) {
        PyObject *size = PyLong_FromLongLong(desc->dims[i]);
        if (!size || PyTuple_SetItem(shape, i, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *copy_of(const opd_desc *desc, const void *data)
{
    PyObject *array = PyObject_CallFunction(ndarray, "NN", shape_of(desc), name_of(desc->dtype));
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    memcpy(view.buf, data, (size_t)view.len);
    PyBuffer_Release(&view);
    return array;
}

static PyObject *output_array(const struct call *call, long number, const opd_results *results)
{
    const opd_desc *desc = results->outputs[number]->desc;
    struct port *port = &call->ports[call->input_count + number];
    if (port->view.obj)
        return Py_NewRef(port->view.obj);
    if (!port->block.data)
        return copy_of(desc, results->data[number]);
    PyObject *base = wrap_block(call->recycler, port->block);
    port->block.data = NULL;
    return base ? PyObject_CallFunction(ndarray, "NNN", shape_of(desc), name_of(desc->dtype), base)
                : NULL;
}

static bool replace_numbers(PyObject *list, const struct call *call, const opd_results *results)
{
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        PyObject *array = output_array(call, PyLong_AsLong(PyList_GetItem(list, i)), results);
        if (!array || PyList_SetItem(list, i, array) < 0)
            return false;
    }
    return true;
}

/* ---- Python's code, during a run. An exception from it cancels the run. ---- */

/* Runs the handlers of pending signals, which Python does in its main thread alone. Taking the GIL
 * from a busy thread can cost 5 ms, so it is seldom done, and never in a short run. */
static bool is_cancelled(void *user)
{
    enum { PERIOD_MS = 200 };
    struct call *call = user;
    if (__atomic_load_n((const char *)call->stop.buf, __ATOMIC_RELAXED))
        return true;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (now < call->next_look || call->has_raised)
        return call->has_raised;
    if (call->next_look && syscall(SYS_gettid) == getpid()) {
        PyEval_RestoreThread(call->thread);
        call->has_raised = PyErr_CheckSignals() < 0;
        call->thread = PyEval_SaveThread();
    }
    call->next_look = now + PERIOD_MS;
    return call->has_raised;
}

static void tell_watcher(void *user, const opd_node_info *node, const void *const *inputs)
{
    (void)inputs;
    struct call *call = user;
    if (call->has_raised)
        return;
    PyEval_RestoreThread(call->thread);
    PyObject *none = PyObject_CallFunction(call->watcher, "N", PyLong_FromVoidPtr((void *)node));
    call->has_raised = !none;
    Py_XDECREF(none);
    call->thread = PyEval_SaveThread();
}

/* ---- The caller's arrays ---- */

/* The package has checked the array. The library refuses a type or rank that is still wrong. */
static opd_desc desc_of(const Py_buffer *view)
{
    opd_desc desc = {sizeof desc, dtype_of(view->format, 8 * view->itemsize), .rank = view->ndim,
                     .layout = PyBuffer_IsContiguous(view, 'C') ? OPD_ROW_MAJOR : OPD_STRIDED};
    for (int i = 0; i < view->ndim && i < OPD_MAX_RANK; i++) {
        desc.dims[i] = view->shape[i];
        desc.strides[i] = view->strides[i] / view->itemsize;
    }
    return desc;
}

static bool take_arrays(struct call *call, PyObject *list, Py_ssize_t first, int flags)
{
    for (Py_ssize_t i = first; i < first + PyList_Size(list); i++) {
        struct port *port = &call->ports[i];
        PyObject *array = PyList_GetItem(list, i - first);
        if (array == Py_None)
            continue;
        if (PyObject_GetBuffer(array, &port->view, flags) < 0)
            return false;
        port->desc = desc_of(&port->view);
        call->descs[i] = &port->desc;
        call->memory[i] = port->view.buf;
        call->wanted[i] = true;
    }
    return true;
}

/* ---- A run ---- */

static PyObject *run_on(opd_session *session, struct call *call, PyObject *outputs)
{
    const Py_ssize_t first = call->input_count;
    for (Py_ssize_t i = 0; i < PyList_Size(outputs); i++)
        call->wanted[first + PyLong_AsLong(PyList_GetItem(outputs, i))] = true;
    const opd_run_options options = {.size = sizeof options,
                                     .user = call,
                                     .watcher = call->watcher == Py_None ? NULL : tell_watcher,
                                     .is_cancelled = is_cancelled,
                                     .allocate_output = allocate_output,
                                     .wanted = call->wanted + first,
                                     .output_descs = call->descs + first,
                                     .outputs = call->memory + first};
    opd_results *results = NULL;
    call->thread = PyEval_SaveThread();
    const opd_status status = opd_session_run_with(
        session, call->descs, (const void *const *)call->memory, &options, &results);
    note_demand(call->recycler, call->demand);
    PyEval_RestoreThread(call->thread);
    const bool is_well = !call->has_raised && (status || replace_numbers(outputs, call, results));
    opd_results_destroy(results);
    return is_well ? PyLong_FromLong(status) : NULL;
}

/* _native.pyi has its arguments. */
static PyObject *run(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct call call = {0};
    PyObject *session = NULL, *inputs = NULL, *targets = NULL, *outputs = NULL, *status = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!Oy*O!O!O!", &PyLong_Type, &session, recycler_type,
                          &call.recycler, &call.watcher, &call.stop, &PyList_Type, &inputs,
                          &PyList_Type, &targets, &PyList_Type, &outputs))
        return NULL;
    call.input_count = PyList_Size(inputs);
    call.count = call.input_count + PyList_Size(targets);
    call.ports =
        PyMem_Calloc((size_t)call.count, sizeof *call.ports + 2 * sizeof(void *) + sizeof(bool));
    if (call.ports) {
        call.descs = (const opd_desc **)(call.ports + call.count);
        call.memory = (void **)(call.descs + call.count);
        call.wanted = (bool *)(call.memory + call.count);
    }
    if (!call.ports)
        PyErr_NoMemory();
    else if (take_arrays(&call, inputs, 0, PyBUF_RECORDS_RO) &&
             take_arrays(&call, targets, call.input_count, PyBUF_RECORDS))
        status = run_on(PyLong_AsVoidPtr(session), &call, outputs);
    for (Py_ssize_t i = 0; call.ports && i < call.count; i++) {
        PyBuffer_Release(&call.ports[i].view);
        give_block_back(call.recycler, call.ports[i].block);
    }
    PyBuffer_Release(&call.stop);
    PyMem_Free(call.ports);
    return status;
}

PyMODINIT_FUNC PyInit__native(void)
{
    static PyMethodDef functions[] = {{"run", run, METH_VARARGS, NULL}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "opdock._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *numpy = PyImport_ImportModule("numpy");
    ndarray = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    PyObject *module = ndarray ? PyModule_Create(&definition) : NULL;
    if (module && !add_block_types(module))
        Py_CLEAR(module);
    return module;
}
