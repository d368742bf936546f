#include "tensor.h"

#include "random.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FENCE = 0x7e }; /* Around a tensor. A float of these is near the largest. */

static struct mapping {
    struct tensor tensor;
    char *start;
    size_t length;
    struct mapping *next;
} * mappings;

/* Mapping pages takes longer than most problems do, so released ones wait here for their next use.
 * Those in list i have room for 2^i pages. */
static struct mapping *spares[12];

/* Gives a view its axes in any order, some of them backwards, and gaps. */
static void draw_strides(opd_desc *desc)
{
    int order[OPD_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    const int rank = desc->rank < OPD_MAX_RANK ? desc->rank : OPD_MAX_RANK;
    for (int i = 1; i < rank; i++) {
        const int other = (int)between(0, i);
        order[i] = order[other];
        order[other] = i;
    }
    int64_t stride = one_in(4) ? 2 : 1;
    for (int i = rank - 1; i >= 0; i--) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.ArraySubscript): it is a permutation. */
        desc->strides[order[i]] = one_in(4) ? -stride : stride;
        stride *= desc->dims[order[i]] + one_in(3);
    }
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void *or_abort(void *memory)
{
    if (!memory || memory == MAP_FAILED) {
        perror("cannot allocate a tensor to check with");
        abort();
    }
    return memory;
}

static int list_for(size_t room)
{
    return (int)ceil(log2((double)room / (double)page_bytes()));
}

/* At least `room` bytes between two guard pages. Returns how many there are. */
static size_t map_pages(struct mapping *m, size_t room)
{
    const size_t page = page_bytes();
    const int list = list_for(room);
    struct mapping *spare = list < COUNT(spares) ? spares[list] : NULL;
    room = list < COUNT(spares) ? page << list : room;
    m->length = room + 2 * page;
    if (spare) {
        m->start = spare->start;
        spares[list] = spare->next;
        free(spare);
    } else {
        m->start = or_abort(mmap(NULL, m->length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        or_abort(mprotect(m->start + page, room, PROT_READ | PROT_WRITE) == 0 ? m->start : NULL);
    }
    return room;
}

/* Its end touches a guard page, or else its start does, or is a few elements from one. */
static void map_memory(struct mapping *m)
{
    struct tensor *t = &m->tensor;
    const size_t page = page_bytes(), room = map_pages(m, (t->bytes / page + 2) * page);
    const int64_t offset = one_in(2) ? 0 : opd_bytes_for(t->desc.dtype, between(1, 15));
    t->memory = m->start + page + (one_in(2) ? (size_t)offset : room - t->bytes);
    memset(m->start + page, FENCE, room);
    memset(t->memory, 0xff, t->bytes);
}

static bool is_fence(const char *begin, const char *end)
{
    return begin == end ||
           (*begin == FENCE && memcmp(begin, begin + 1, (size_t)(end - begin - 1)) == 0);
}

bool tensor_is_fenced(const struct tensor *tensor)
{
    const struct mapping *m = (const struct mapping *)tensor;
    return is_fence(m->start + page_bytes(), tensor->memory) &&
           is_fence(tensor->memory + tensor->bytes, m->start + m->length - page_bytes());
}

const struct tensor *tensor_guarded_by(const void *address)
{
    const struct mapping *m = mappings;
    while (m && (uintptr_t)address - (uintptr_t)m->start >= m->length)
        m = m->next;
    return m ? &m->tensor : NULL;
}

static struct mapping *add_mapping(size_t extra_bytes)
{
    struct mapping *m = or_abort(calloc(1, sizeof *m + extra_bytes));
    m->next = mappings;
    return mappings = m;
}

char *keep_text(const char *format, ...)
{
    char text[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return memcpy(add_mapping(strlen(text) + 1) + 1, text, strlen(text) + 1);
}

struct tensor *tensor_new(const opd_desc *desc)
{
    struct mapping *m = add_mapping(0);
    struct tensor *t = &m->tensor;
    *t = (struct tensor){.desc = *desc, .count = opd_element_count(desc)};
    if (desc->layout != OPD_STRIDED)
        opd_set_layout(&t->desc, desc->layout);
    else if (memcmp(desc->strides, (int64_t[OPD_MAX_RANK]){0},
                    (size_t)desc->rank * sizeof *desc->strides) == 0)
        draw_strides(&t->desc);

    int64_t below = 0, above = 1;
    for (int i = 0; i < desc->rank; i++) {
        const int64_t reach = (desc->dims[i] - 1) * t->desc.strides[i];
        *(reach < 0 ? &below : &above) += llabs(reach);
    }
    below = t->count ? opd_bytes_for(desc->dtype, below) : 0;
    t->bytes = (size_t)(t->count ? below + opd_bytes_for(desc->dtype, above) : 0);
    map_memory(m);
    t->data = t->memory + below;
    return t;
}

struct tensor *doubles_like(const struct tensor *shape)
{
    const size_t bytes = (size_t)shape->count * sizeof(double);
    struct mapping *m = add_mapping(bytes);
    const opd_desc desc = {sizeof desc, OPD_F64, .rank = shape->desc.rank};
    m->tensor = (struct tensor){desc, m + 1, shape->count, (char *)(m + 1), bytes, false};
    memcpy(m->tensor.desc.dims, shape->desc.dims, sizeof desc.dims);
    opd_set_layout(&m->tensor.desc, OPD_ROW_MAJOR);
    return &m->tensor;
}

struct tensor *tensor_aligned(size_t bytes)
{
    struct tensor *t = NULL;
    while (!t || (uintptr_t)t->data % 64)
        t = tensor_new(OPD_DESC(OPD_U8, OPD_ROW_MAJOR, (int64_t)(bytes + 63) / 64 * 64));
    return t;
}

void tensors_release(void)
{
    for (struct mapping *next = NULL; mappings; mappings = next) {
        next = mappings->next;
        const int list = mappings->start ? list_for(mappings->length - 2 * page_bytes()) : -1;
        if (list >= 0 && list < COUNT(spares)) {
            mappings->next = spares[list];
            spares[list] = mappings;
            continue;
        }
        if (mappings->start)
            munmap(mappings->start, mappings->length);
        free(mappings);
    }
}

struct tensor *tensor_random(const opd_desc *desc)
{
    const struct interval limits = dtype_limits(desc->dtype);
    int64_t low = (int64_t)fmax(limits.low, -1000), high = (int64_t)fmin(limits.high, 1000);
    if (is_short_float(desc->dtype)) { /* The bits of every finite one that is not negative. */
        low = 0;
        high =
            (((1L << opd_traits(desc->dtype)->exponent_bits) - 1) << fraction_bits(desc->dtype)) -
            1;
    }
    const bool is_whole = !opd_is_float(desc->dtype) || is_short_float(desc->dtype);
    struct tensor *t = tensor_new(desc);
    for (int64_t i = 0; i < t->count; i++)
        put(t, i, is_whole ? (double)between(low, high) : uniform(-1, 1));
    return t;
}

struct tensor *tensor_full(const opd_desc *desc, double value)
{
    struct tensor *t = tensor_new(desc);
    for (int64_t i = 0; i < t->count; i++)
        put(t, i, value);
    return t;
}

struct tensor *tensor_of(const opd_desc *desc, const double *values)
{
    struct tensor *t = tensor_new(desc);
    for (int64_t i = 0; i < t->count; i++)
        put(t, i, values[i]); /* NOLINT(clang-analyzer-core.CallAndMessage): `count` of them. */
    return t;
}

struct tensor *tensor_clone(const struct tensor *tensor)
{
    struct tensor *t = tensor_new(&tensor->desc);
    memcpy(t->memory, tensor->memory, t->bytes);
    t->keeps_order = tensor->keeps_order;
    return t;
}

struct tensor *tensor_as(const struct tensor *tensor, opd_layout layout)
{
    opd_desc desc = tensor->desc;
    desc.layout = layout;
    memset(desc.strides, 0, sizeof desc.strides);
    struct tensor *t = tensor_new(&desc);
    for (int64_t i = 0; i < t->count; i++)
        put(t, i, get(tensor, i));
    return t;
}

struct tensor *tensor_transposed(const struct tensor *tensor, const int *order)
{
    struct tensor view = *tensor;
    opd_permute(&view.desc, order);
    return tensor_as(&view, OPD_ROW_MAJOR);
}

double get_real(const struct tensor *tensor, int64_t index)
{
    return load_value(tensor->desc.dtype, tensor->data, index_to_offset(&tensor->desc, index));
}

void put_real(struct tensor *tensor, int64_t index, double value)
{
    store_value(tensor->desc.dtype, tensor->data, index_to_offset(&tensor->desc, index), value);
}

uint64_t get_bits(const struct tensor *tensor, int64_t index)
{
    return load_bits(tensor->desc.dtype, tensor->data, index_to_offset(&tensor->desc, index));
}

void put_bits(struct tensor *tensor, int64_t index, uint64_t bits)
{
    store_bits(tensor->desc.dtype, tensor->data, index_to_offset(&tensor->desc, index), bits);
}

double get(const struct tensor *tensor, int64_t index)
{
    return is_short_float(tensor->desc.dtype) ? (double)get_bits(tensor, index)
                                              : get_real(tensor, index);
}

void put(struct tensor *tensor, int64_t index, double value)
{
    if (is_short_float(tensor->desc.dtype))
        put_bits(tensor, index, (uint64_t)value);
    else
        put_real(tensor, index, value);
}

struct tensor in_memory_order(const struct tensor *tensor)
{
    struct tensor flat = *tensor;
    if (flat.desc.layout == OPD_NHWC)
        flat.desc.layout = OPD_ROW_MAJOR;
    return flat;
}

double dot(const struct tensor *a, const struct tensor *b)
{
    double sum = 0;
    for (int64_t i = 0; i < a->count; i++)
        sum += get(a, i) * get(b, i);
    return sum;
}

static struct gap gap_of(const struct tensor *actual, const struct tensor *expected)
{
    if (actual->count != expected->count)
        return (struct gap){INFINITY, 0, 1};
    return gap_between(&actual->desc, actual->data, &expected->desc, expected->data);
}

double difference(const struct tensor *actual, const struct tensor *expected)
{
    return gap_of(actual, expected).difference;
}

double relative_error(const struct tensor *actual, const struct tensor *expected)
{
    return gap_error(gap_of(actual, expected), OPD_F64);
}
