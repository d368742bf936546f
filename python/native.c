/* opdock._native: a session's run, on NumPy's arrays. The rest of the package calls the library
 * through ctypes, which would cost this one some 30 microseconds. It keeps to Python's stable ABI
 * and to the buffer protocol, so one build serves every later Python and NumPy. */
#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <opdock/desc.h>
#include <opdock/graph.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

/* A larger output is written straight into memory that its array owns. */
enum { MOST_COPIED = 1 << 16 };

static PyObject *ndarray, *block_type;

/* One call of `run`. The library's callbacks get it while the GIL is released. */
struct call {
    PyThreadState *thread;
    PyObject *watcher;
    bool has_raised;
    int64_t next_look; /* For signals, in milliseconds. */
    Py_ssize_t output_count;
    struct output {
        long number;
        void *memory; /* For free(), or NULL if the results have it. */
    } * outputs;
};

/* ---- Element types ---- */

/* The buffer protocol's letters for elements of 1, 2, 4 and 8 bytes, and any second one for 8. */
static const char *const letters[] = {[OPD_KIND_FLOAT] = " efd",
                                      [OPD_KIND_SIGNED] = "bhilq",
                                      [OPD_KIND_UNSIGNED] = "BHILQ",
                                      [OPD_KIND_BOOL] = "?"};

/* NumPy's is the first in the table: f16 comes before bf16. */
static opd_dtype dtype_of(const char *format, int64_t bits)
{
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (opd_traits(dtype)->bits == bits && strpbrk(format, letters[opd_traits(dtype)->kind]))
            return dtype;
    return OPD_INFER_DTYPE;
}

/* For a type that NumPy lacks it is a space, which NumPy refuses. */
static int letter_of(opd_dtype dtype)
{
    const int64_t bytes = opd_element_bytes(dtype);
    const char letter[2] = {letters[opd_traits(dtype)->kind][__builtin_ctzll(bytes)]};
    return dtype_of(letter, 8 * bytes) == dtype ? *letter : ' ';
}

/* ---- The memory of one output ---- */

struct block {
    PyObject head;
    void *data;
    size_t bytes;
};

static int block_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    const struct block *block = (struct block *)self;
    return PyBuffer_FillInfo(view, self, block->data, (Py_ssize_t)block->bytes, false, flags);
}

static void block_destroy(PyObject *self)
{
    free(((struct block *)self)->data);
    PyObject_Free(self);
    Py_DECREF(block_type);
}

/* NumPy's allocator would need the GIL. Huge pages are several times quicker to touch at first. */
static void *allocate_output(void *user, int number, const opd_desc *desc)
{
    enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };
    const struct call *call = user;
    size_t bytes = 0;
    opd_desc_bytes(desc, &bytes);
    for (Py_ssize_t i = 0; bytes > MOST_COPIED && i < call->output_count; i++) {
        void **memory = &call->outputs[i].memory;
        if (call->outputs[i].number != number)
            continue;
        free(*memory);
        if (posix_memalign(memory, bytes < HUGE_PAGE ? ALIGNMENT : HUGE_PAGE, bytes) != 0)
            *memory = NULL;
        else if (bytes >= HUGE_PAGE)
            madvise(*memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
        return *memory;
    }
    return NULL;
}

/* ---- Outputs ---- */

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
    PyObject *array = PyObject_CallFunction(ndarray, "NC", shape_of(desc), letter_of(desc->dtype));
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    memcpy(view.buf, data, (size_t)view.len);
    PyBuffer_Release(&view);
    return array;
}

static PyObject *output_array(struct output *output, const opd_results *results)
{
    const opd_desc *desc = results->outputs[output->number]->desc;
    if (!output->memory)
        return copy_of(desc, results->data[output->number]);
    struct block *block = PyObject_New(struct block, (PyTypeObject *)block_type);
    if (!block)
        return NULL;
    block->data = output->memory;
    output->memory = NULL;
    opd_desc_bytes(desc, &block->bytes);
    return PyObject_CallFunction(ndarray, "NCN", shape_of(desc), letter_of(desc->dtype), block);
}

static bool replace_numbers(PyObject *list, const struct call *call, const opd_results *results)
{
    for (Py_ssize_t i = 0; i < call->output_count; i++) {
        PyObject *array = output_array(&call->outputs[i], results);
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

/* ---- Inputs ---- */

struct input {
    Py_buffer view;
    opd_desc desc;
};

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

/* `pointers` has room for the descriptors' addresses, and then the memory's. */
static PyObject *run_on(opd_session *session, struct call *call, PyObject *arrays,
                        struct input *inputs, const void **pointers, PyObject *outputs)
{
    const Py_ssize_t count = PyList_Size(arrays);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (PyObject_GetBuffer(PyList_GetItem(arrays, i), &inputs[i].view, PyBUF_RECORDS_RO) < 0)
            return NULL;
        inputs[i].desc = desc_of(&inputs[i].view);
        pointers[i] = &inputs[i].desc;
        pointers[count + i] = inputs[i].view.buf;
    }
    const opd_run_options options = {sizeof options, call,
                                     call->watcher == Py_None ? NULL : tell_watcher, is_cancelled,
                                     allocate_output};
    opd_results *results = NULL;
    call->thread = PyEval_SaveThread();
    const opd_status status = opd_session_run_with(session, (const opd_desc *const *)pointers,
                                                   pointers + count, &options, &results);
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
    PyObject *session = NULL, *arrays = NULL, *outputs = NULL;
    if (!PyArg_ParseTuple(arguments, "O!OO!O!", &PyLong_Type, &session, &call.watcher, &PyList_Type,
                          &arrays, &PyList_Type, &outputs))
        return NULL;
    const size_t count = (size_t)PyList_Size(arrays);
    call.output_count = PyList_Size(outputs);
    call.outputs = PyMem_Calloc((size_t)call.output_count, sizeof *call.outputs);
    struct input *inputs = PyMem_Calloc(count, sizeof *inputs + 2 * sizeof(void *));
    if (!inputs || !call.outputs) {
        PyMem_Free(inputs);
        PyMem_Free(call.outputs);
        return PyErr_NoMemory();
    }
    for (Py_ssize_t i = 0; i < call.output_count; i++)
        call.outputs[i].number = PyLong_AsLong(PyList_GetItem(outputs, i));
    PyObject *status = run_on(PyLong_AsVoidPtr(session), &call, arrays, inputs,
                              (const void **)(inputs + count), outputs);
    for (size_t i = 0; i < count; i++)
        PyBuffer_Release(&inputs[i].view);
    for (Py_ssize_t i = 0; i < call.output_count; i++)
        free(call.outputs[i].memory);
    PyMem_Free(inputs);
    PyMem_Free(call.outputs);
    return status;
}

PyMODINIT_FUNC PyInit__native(void)
{
    static PyMethodDef functions[] = {{"run", run, METH_VARARGS, NULL}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "opdock._native", .m_size = -1,
                                 .m_methods = functions};
    PyType_Slot slots[] = {
        {Py_bf_getbuffer, block_get_buffer}, {Py_tp_dealloc, block_destroy}, {0}};
    PyObject *numpy = PyImport_ImportModule("numpy");
    ndarray = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    if (ndarray)
        block_type = PyType_FromSpec(&(PyType_Spec){"opdock._native.Block", sizeof(struct block), 0,
                                                    Py_TPFLAGS_DISALLOW_INSTANTIATION, slots});
    return block_type ? PyModule_Create(&module) : NULL;
}
