/* opdock._native: a session's run, on NumPy's arrays. The rest of the package calls the library
 * through ctypes, which would cost this one some 30 microseconds. It keeps to Python's stable ABI
 * and to the buffer protocol, so one build serves every later Python and NumPy. */
#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <opdock/graph.h>
#include <string.h>

/* An output in place keeps all of its run's results alive, and the model. A small one is copied. */
enum { MOST_COPIED = 1 << 16 };

/* By opd_dtype: the buffer protocol's letters. */
static const char *const letters[] = {"", "f", "d", "e", "", "i", "lq", "b", "B", "?"};

static PyObject *ndarray, *block_type;

/* ---- The memory of one output ---- */

struct block {
    PyObject head;
    PyObject *results; /* A capsule. */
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
    Py_XDECREF(((struct block *)self)->results);
    PyObject_Free(self);
    Py_DECREF(block_type);
}

static void results_destroy(PyObject *capsule)
{
    opd_results_destroy(PyCapsule_GetPointer(capsule, NULL));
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
    PyObject *array = PyObject_CallFunction(ndarray, "NC", shape_of(desc), *letters[desc->dtype]);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    memcpy(view.buf, data, (size_t)view.len);
    PyBuffer_Release(&view);
    return array;
}

static PyObject *output_array(PyObject *capsule, Py_ssize_t number)
{
    const opd_results *results = PyCapsule_GetPointer(capsule, NULL);
    const opd_desc *desc = results->outputs[number]->desc;
    size_t bytes = 0;
    opd_desc_bytes(desc, &bytes);
    if (bytes <= MOST_COPIED)
        return copy_of(desc, results->data[number]);
    struct block *block = PyObject_New(struct block, (PyTypeObject *)block_type);
    if (!block)
        return NULL;
    *block = (struct block){block->head, Py_NewRef(capsule), results->data[number], bytes};
    return PyObject_CallFunction(ndarray, "NCN", shape_of(desc), *letters[desc->dtype], block);
}

/* Takes the results over. */
static bool replace_numbers(PyObject *outputs, opd_results *results)
{
    PyObject *capsule = PyCapsule_New(results, NULL, results_destroy);
    if (!capsule) {
        opd_results_destroy(results);
        return false;
    }
    bool is_well = true;
    for (Py_ssize_t i = 0; is_well && i < PyList_Size(outputs); i++) {
        PyObject *array = output_array(capsule, PyLong_AsSsize_t(PyList_GetItem(outputs, i)));
        is_well = array && PyList_SetItem(outputs, i, array) == 0;
    }
    Py_DECREF(capsule);
    return is_well;
}

/* ---- Inputs ---- */

struct input {
    Py_buffer view;
    opd_desc desc;
};

/* The package has checked the array. The library refuses a type or rank that is still wrong. */
static opd_desc desc_of(const Py_buffer *view)
{
    opd_desc desc = {sizeof desc, OPD_BOOL, .rank = view->ndim,
                     .layout = PyBuffer_IsContiguous(view, 'C') ? OPD_ROW_MAJOR : OPD_STRIDED};
    while (desc.dtype && !strpbrk(view->format, letters[desc.dtype]))
        desc.dtype--;
    for (int i = 0; i < view->ndim && i < OPD_MAX_RANK; i++) {
        desc.dims[i] = view->shape[i];
        desc.strides[i] = view->strides[i] / view->itemsize;
    }
    return desc;
}

/* `pointers` has room for the descriptors' addresses, and then the memory's. */
static PyObject *run_on(opd_session *session, opd_session_watcher *watcher, PyObject *arrays,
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
    opd_results *results = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const opd_status status = opd_session_watch(session, (const opd_desc *const *)pointers,
                                                pointers + count, watcher, NULL, &results);
    PyEval_RestoreThread(thread);
    return status || replace_numbers(outputs, results) ? PyLong_FromLong(status) : NULL;
}

/* _native.pyi has its arguments. */
static PyObject *run(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *session = NULL, *watcher = NULL, *arrays = NULL, *outputs = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!", &PyLong_Type, &session, &PyLong_Type, &watcher,
                          &PyList_Type, &arrays, &PyList_Type, &outputs))
        return NULL;
    const size_t count = (size_t)PyList_Size(arrays);
    struct input *inputs = PyMem_Calloc(count, sizeof *inputs + 2 * sizeof(void *));
    if (!inputs)
        return PyErr_NoMemory();
    PyObject *status = run_on(PyLong_AsVoidPtr(session), PyLong_AsVoidPtr(watcher), arrays, inputs,
                              (const void **)(inputs + count), outputs);
    for (size_t i = 0; i < count; i++)
        PyBuffer_Release(&inputs[i].view);
    PyMem_Free(inputs);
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
