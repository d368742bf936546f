/* activation, its gradient and sum, in whichever layout the output has. */
#include "../common/epilogue.h"
#include "kernels.h"
#include "micro.h"
#include "nest.h"

/* Rows must be contiguous in the output, and in each input contiguous or (for sum) constant. If
 * they are not, the plan converts. */
static opd_status settle_layouts(opd_setup *setup, bool broadcasts)
{
    if (!setup->key->place && setup->key->layout == OPD_PRIVATE)
        setup->reluctance = "the tensors would have to leave their backend's layout";
    opd_desc *output = setup->outputs[0];
    if (output->layout == OPD_STRIDED)
        output->layout = output->rank > 2 && output->strides[1] == 1 ? OPD_NHWC : OPD_ROW_MAJOR;
    int inner = output->rank - 1;
    while (inner > 0 && output->dims[inner] == 1)
        inner--;
    if (output->layout == OPD_NHWC && output->rank > 2 && output->dims[1] > 1)
        inner = 1;
    for (int i = 0; inner >= 0 && i < setup->input_count; i++) {
        const int64_t stride = setup->inputs[i]->strides[inner];
        if (stride != 1 && !(broadcasts && stride == 0))
            setup->inputs[i]->layout = output->layout;
    }
    return OPD_OK;
}

static opd_status query_activation(opd_setup *setup)
{
    return settle_layouts(setup, false);
}

static opd_status query_sum(opd_setup *setup)
{
    return settle_layouts(setup, true);
}

static opd_status prepare(opd_setup *setup)
{
    struct nest *nest = setup->host->plan_allocate(setup, sizeof *nest);
    if (!nest)
        return OPD_OUT_OF_MEMORY;
    nest_build(nest, setup);
    setup->data = nest;
    return OPD_OK;
}

/* Tensor `index` of the nest, at a row of the patch. */
static char *row_of(const opd_call *call, const struct patch *patch, int index, int64_t row)
{
    const struct nest *nest = call->data;
    char *memory =
        index < call->setup->input_count ? (char *)call->inputs[index] : call->outputs[0];
    const int64_t offset = patch->offsets[index] + row * nest->loops[1].strides[index];
    return memory + offset * (int64_t)element_bytes(call->setup->key->dtype);
}

static void activate_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct nest *nest = call->data;
    struct patch patch;
    nest_patch(nest, task, &patch);
    const struct epilogue_block block = {.rows = patch.rows,
                                         .columns = patch.columns,
                                         .in = row_of(call, &patch, 0, 0),
                                         .in_stride = nest->loops[1].strides[0],
                                         .out = row_of(call, &patch, 1, 0),
                                         .out_stride = nest->loops[1].strides[1],
                                         .activation = call->params};
    epilogue_for(call->setup->key->dtype, call->setup->backend->isa)->run(&block);
}

/* `sum` is NULL for activation_grad. */
static void combine_patch(const opd_call *call, int64_t task, const opd_sum_params *sum)
{
    const struct nest *nest = call->data;
    const struct tensor_micro *micro = call->setup->key->dtype == OPD_F64
                                           ? &tensor_micro_f64
                                           : ISA_PICK(tensor_micro, call->setup->backend->isa);
    const int count = call->setup->input_count;
    struct patch patch;
    nest_patch(nest, task, &patch);
    for (int64_t row = 0; row < patch.rows; row++) {
        struct term terms[OPD_MAX_SLOTS];
        for (int i = 0; i < count; i++)
            terms[i] = (struct term){row_of(call, &patch, i, row), sum ? sum->scales[i] : 1,
                                     nest->loops[0].strides[i] == 0};
        if (sum)
            micro->sum(row_of(call, &patch, count, row), patch.columns, terms, count);
        else
            micro->activation_grad(row_of(call, &patch, count, row), patch.columns, terms,
                                   call->params);
    }
}

static void sum_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    combine_patch(arg, task, ((const opd_call *)arg)->params);
}

static void gradient_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    combine_patch(arg, task, NULL);
}

static opd_status run_patches(const opd_call *call, opd_task *task)
{
    call->host->parallel_for(call, nest_tasks(call->data), task, call);
    return OPD_OK;
}

static opd_status execute_activation(const opd_call *call)
{
    return run_patches(call, activate_patch);
}

static opd_status execute_gradient(const opd_call *call)
{
    return run_patches(call, gradient_patch);
}

static opd_status execute_sum(const opd_call *call)
{
    return run_patches(call, sum_patch);
}

#define ROWS                                                                          \
    .size = sizeof(opd_kernel), .name = "rows",                                       \
    .dtypes = OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64), .layout = OPD_STRIDED, \
    .keeps_nan = true, .prepare = prepare

const opd_kernel activation_kernel = {ROWS, .op = "activation", .features = OPD_FEATURE_ACTIVATIONS,
                                      .query = query_activation, .execute = execute_activation};
const opd_kernel activation_grad_kernel = {ROWS, .op = "activation_grad",
                                           .features = OPD_FEATURE_ACTIVATIONS,
                                           .query = query_activation, .execute = execute_gradient};
const opd_kernel sum_kernel = {ROWS, .op = "sum", .query = query_sum, .execute = execute_sum};
