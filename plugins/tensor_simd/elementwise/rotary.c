/* rotary. */
#include "../kernels.h"
#include "../micro.h"

#include <string.h>

static opd_status query(opd_setup *setup)
{
    for (int i = 0; i <= setup->input_count; i++) {
        opd_desc *desc = i < setup->input_count ? setup->inputs[i] : setup->outputs[0];
        if (desc->dims[desc->rank - 1] > 1 && desc->strides[desc->rank - 1] != 1)
            desc->layout = OPD_ROW_MAJOR;
    }
    return OPD_OK;
}

/* Along the axis that is `back` from the end, and 0 where the tensor broadcasts. */
static ptrdiff_t step_of(const opd_desc *desc, int back)
{
    const int axis = desc->rank - back;
    return axis >= 0 && desc->dims[axis] > 1 ? desc->strides[axis] : 0;
}

/* Up to `count` rows from number `first` on, as far as they lie along the axis before the last. */
static struct block block_from(const opd_call *call, int64_t first, int64_t count)
{
    const opd_desc *output = call->setup->outputs[0];
    struct block b = {1, ((const opd_rotary_params *)call->params)->width, .out = call->outputs[0],
                      .out_stride = step_of(output, 2)};
    for (int i = 0; i <= OPD_ROTARY_SIN; i++)
        b.in[i] = (struct rows){call->inputs[i], .stride = step_of(call->setup->inputs[i], 2)};
    for (int back = 2; back <= output->rank; back++) {
        const int64_t size = output->dims[output->rank - back], place = take_digit(&first, size);
        b.rows = back == 2 ? min64(count, size - place) : b.rows;
        b.out += place * step_of(output, back);
        for (int i = 0; i <= OPD_ROTARY_SIN; i++)
            b.in[i].values += place * step_of(call->setup->inputs[i], back);
    }
    return b;
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_rotary_params *p = call->params;
    const struct range rows = take_block(&task, p->rows, ceil_div(TASK_ELEMENTS, p->length));
    for (int64_t row = rows.begin; row < rows.end;) {
        const struct block b = block_from(call, row, rows.end - row);
        ISA_PICK(arithmetic, call->setup->backend->isa)->rotate(&b, p);
        for (int64_t i = 0; p->width < p->length && i < b.rows; i++)
            memmove(b.out + i * b.out_stride + p->width,
                    b.in[0].values + i * b.in[0].stride + p->width,
                    (size_t)(p->length - p->width) * sizeof(float));
        row += b.rows;
    }
}

static opd_status execute(const opd_call *call)
{
    const opd_rotary_params *p = call->params;
    call->host->parallel_for(call, ceil_div(p->rows, ceil_div(TASK_ELEMENTS, p->length)), run_task,
                             call);
    return OPD_OK;
}

const opd_kernel rotary_list[] = {
    VECTOR_KERNEL("rotary", "rows", .query = query, .execute = execute), {0}};
