#include "blocks.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>

/* This much may lie idle whatever the last runs took, for requests of many different sizes. */
enum { SPARE_BYTES = 4 << 20 };

/* An idle block starts with this. */
struct idle {
    TAILQ_ENTRY(idle) links;
    size_t room;
};

struct recycler {
    PyObject head;
    pthread_mutex_t lock;
    TAILQ_HEAD(idle_list, idle) idle; /* The newest is first. */
    size_t idle_bytes, limit;
};

PyObject *recycler_type;
static PyObject *buffer_type;

static struct block unlist(struct recycler *r, struct idle *idle)
{
    TAILQ_REMOVE(&r->idle, idle, links);
    r->idle_bytes -= idle->room;
    return (struct block){idle, idle->room};
}

static void shrink_to(struct recycler *r, size_t bytes)
{
    for (struct idle *oldest = TAILQ_LAST(&r->idle, idle_list); r->idle_bytes > bytes;) {
        struct idle *newer = TAILQ_PREV(oldest, idle_list, links);
        free(unlist(r, oldest).data);
        oldest = newer;
    }
}

/* It has an eighth to spare, for an output that grows from run to run. Huge pages are several times
 * quicker to touch at first. */
static struct block fresh_block(size_t bytes)
{
    enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };
    struct block block = {.room = bytes + bytes / 8};
    if (posix_memalign(&block.data, bytes < HUGE_PAGE ? ALIGNMENT : HUGE_PAGE, block.room) != 0)
        return (struct block){0};
    if (bytes >= HUGE_PAGE)
        madvise(block.data, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

static struct idle *find_idle(const struct recycler *r, size_t least, size_t most)
{
    struct idle *idle = TAILQ_FIRST(&r->idle);
    while (idle && (idle->room < least || idle->room > most))
        idle = TAILQ_NEXT(idle, links);
    return idle;
}

/* If none fits, others make way for the new one: malloc can then use their pages again, and idle
 * blocks do not add to the peak. The first choice is one that its output has just outgrown. */
struct block take_block(struct recycler *r, size_t bytes)
{
    pthread_mutex_lock(&r->lock);
    struct idle *idle = find_idle(r, bytes, 2 * bytes);
    struct idle *outgrown = idle ? NULL : find_idle(r, bytes - bytes / 8, bytes);
    const struct block block = idle ? unlist(r, idle) : (struct block){0};
    if (outgrown)
        free(unlist(r, outgrown).data);
    else if (!idle)
        shrink_to(r, MAX(r->idle_bytes, SPARE_BYTES + bytes) - bytes);
    pthread_mutex_unlock(&r->lock);
    return idle ? block : fresh_block(bytes);
}

void give_block_back(struct recycler *r, struct block block)
{
    struct idle *idle = block.data;
    if (!idle)
        return;
    pthread_mutex_lock(&r->lock);
    if (block.room > r->limit) {
        free(idle);
    } else {
        r->idle_bytes += idle->room = block.room;
        TAILQ_INSERT_HEAD(&r->idle, idle, links);
        shrink_to(r, r->limit);
    }
    pthread_mutex_unlock(&r->lock);
}

/* The limit sinks slowly, as large and small requests take turns. After a huge one it falls by half
 * at each run. */
void note_demand(struct recycler *r, size_t bytes)
{
    enum { HUGE_BYTES = 32 << 20 };
    pthread_mutex_lock(&r->lock);
    r->limit = MAX(SPARE_BYTES + bytes, r->limit - r->limit / (r->limit > HUGE_BYTES ? 2 : 64));
    shrink_to(r, r->limit);
    pthread_mutex_unlock(&r->lock);
}

static PyObject *recycler_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    struct recycler *r = (struct recycler *)PyType_GenericNew(type, arguments, keywords);
    if (r) {
        pthread_mutex_init(&r->lock, NULL);
        TAILQ_INIT(&r->idle);
    }
    return (PyObject *)r;
}

static PyObject *recycler_empty(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct recycler *r = (struct recycler *)self;
    pthread_mutex_lock(&r->lock);
    shrink_to(r, r->limit = 0);
    pthread_mutex_unlock(&r->lock);
    return Py_NewRef(Py_None);
}

static void recycler_destroy(PyObject *self)
{
    shrink_to((struct recycler *)self, 0);
    PyObject_Free(self);
    Py_DECREF(recycler_type);
}

/* ---- The base of an output's array ---- */

struct buffer {
    PyObject head;
    struct recycler *recycler;
    struct block block;
};

PyObject *wrap_block(struct recycler *recycler, struct block block)
{
    struct buffer *buffer = PyObject_New(struct buffer, (PyTypeObject *)buffer_type);
    if (!buffer) {
        free(block.data);
        return NULL;
    }
    buffer->recycler = (struct recycler *)Py_NewRef((PyObject *)recycler);
    buffer->block = block;
    return (PyObject *)buffer;
}

static int buffer_get(PyObject *self, Py_buffer *view, int flags)
{
    const struct block *block = &((struct buffer *)self)->block;
    return PyBuffer_FillInfo(view, self, block->data, (Py_ssize_t)block->room, false, flags);
}

static void buffer_destroy(PyObject *self)
{
    const struct buffer *buffer = (struct buffer *)self;
    give_block_back(buffer->recycler, buffer->block);
    Py_DECREF((PyObject *)buffer->recycler);
    PyObject_Free(self);
    Py_DECREF(buffer_type);
}

bool add_block_types(PyObject *module)
{
    static PyMethodDef methods[] = {{"empty", recycler_empty, METH_NOARGS, NULL}, {0}};
    PyType_Slot of_recycler[] = {{Py_tp_new, recycler_new},
                                 {Py_tp_dealloc, recycler_destroy},
                                 {Py_tp_methods, methods},
                                 {0}};
    PyType_Slot of_buffer[] = {{Py_bf_getbuffer, buffer_get}, {Py_tp_dealloc, buffer_destroy}, {0}};
    buffer_type = PyType_FromSpec(&(PyType_Spec){"opdock._native.Block", sizeof(struct buffer), 0,
                                                 Py_TPFLAGS_DISALLOW_INSTANTIATION, of_buffer});
    if (buffer_type)
        recycler_type = PyType_FromSpec(
            &(PyType_Spec){"opdock._native.Recycler", sizeof(struct recycler), 0, 0, of_recycler});
    return recycler_type && PyModule_AddObjectRef(module, "Recycler", recycler_type) == 0;
}
