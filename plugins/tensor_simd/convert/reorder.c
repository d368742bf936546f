/* Changes of layout within a data type: NCHW to NHWC, a view to its compact copy, and so on. */
#include "../../common/loops/nest.h"
#include "../../common/loops/transpose.h"
#include "../int8/bytes.h"
#include "../kernels.h"

#include <stdio.h>
#include <string.h>

enum { FROM, TO };

struct reorder {
    struct nest nest; /* First, where nest_execute finds it. */
    int64_t width;    /* Of an element. */
    enum method { RUNS, TRANSPOSE, ELEMENTS } method;
    const struct transposer *transposer;
};

static opd_status prepare(opd_setup *setup)
{
    static const char *const methods[] = {"contiguous runs", "vector transposes",
                                          "single elements"};
    struct reorder *r = setup->host->plan_allocate(setup, sizeof *r);
    if (!r)
        return OPD_OUT_OF_MEMORY;
    nest_build(&r->nest, setup);
    r->width = opd_element_bytes(setup->outputs[0]->dtype);
    r->transposer = ISA_PICK(transposer, setup->backend->isa);
    const int64_t *inner = r->nest.loops[0].strides;
    r->method = inner[FROM] == 1 && inner[TO] == 1 ? RUNS : ELEMENTS;
    if (r->method == ELEMENTS && inner[TO] == 1 && nest_block_across(&r->nest, FROM) &&
        r->width <= (int64_t)sizeof(float))
        r->method = TRANSPOSE;
    setup->data = r;
    setup->tasks = nest_tasks(&r->nest);
    setup->rows->step = 1;
    snprintf(setup->detail, sizeof setup->detail, "%s", methods[r->method]);
    return OPD_OK;
}

SPECIALIZED void copy_elements(char *to, const char *from, int64_t count, const int64_t *strides,
                               int64_t width)
{
    const int64_t to_step = strides[TO] * width, from_step = strides[FROM] * width;
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, (size_t)width);
}

static void copy_row(const struct reorder *r, char *to, const char *from, int64_t count)
{
    const int64_t *strides = r->nest.loops[0].strides;
    if (r->method == RUNS) {
        memcpy(to, from, (size_t)(count * r->width));
        return;
    }
    UNROLL
    for (int log = 0; log <= 3; log++)
        if (r->width == 1 << log)
            copy_elements(to, from, count, strides, 1 << log);
}

static void copy_patch(const opd_call *call, const struct patch *patch)
{
    const struct reorder *r = call->data;
    const struct loop *loops = r->nest.loops;
    const char *from = (const char *)call->inputs[0] + patch->offsets[FROM] * r->width;
    char *to = (char *)call->outputs[0] + patch->offsets[TO] * r->width;
    if (r->method == TRANSPOSE && r->width <= 2) {
        ISA_PICK(byte_kernels, call->setup->backend->isa)
            ->transpose(
                &(struct byte_block){patch->rows, patch->columns,
                                     .a = {(uint8_t *)from, .stride = loops[0].strides[FROM]},
                                     .out = {(uint8_t *)to, .stride = loops[1].strides[TO]}},
                (int)r->width);
        return;
    }
    if (r->method == TRANSPOSE) {
        r->transposer->run(&(struct transposition){patch->rows, patch->columns, (float *)to,
                                                   (const float *)from, loops[1].strides[TO],
                                                   loops[0].strides[FROM]});
        return;
    }
    for (int64_t row = 0; row < patch->rows; row++)
        copy_row(r, to + row * loops[1].strides[TO] * r->width,
                 from + row * loops[1].strides[FROM] * r->width, patch->columns);
}

const opd_kernel reorder_list[] = {VECTOR_KERNEL("reorder", "copy", .dtypes = ALL_DTYPES,
                                                 .prepare = prepare, ON_PATCHES(copy_patch)),
                                   {0}};
