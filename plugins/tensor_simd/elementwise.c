/* activation and sum, in whichever layout the output has. */
#include "../common/epilogue.h"
#include "kernels.h"
#include "micro.h"
#include "nest.h"

/* Rows must be contiguous in the output, and in each input contiguous or (for sum) constant. If
 * they are not, the plan converts. */
static opd_status settle_layouts(opd_setup *setup, bool broadcasts)
{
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

static void activate_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct nest *nest = call->data;
    struct patch patch;
    nest_patch(nest, task, &patch);
    const struct epilogue_block block = {.rows = patch.rows,
                                         .columns = patch.columns,
                                         .in = (const float *)call->inputs[0] + patch.offsets[0],
                                         .in_stride = nest->loops[1].strides[0],
                                         .out = (float *)call->outputs[0] + patch.offsets[1],
                                         .out_stride = nest->loops[1].strides[1],
                                         .activation = call->params};
    ISA_PICK(epilogue_f32, call->setup->backend->isa)->run(&block);
}

static void sum_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct nest *nest = call->data;
    const opd_sum_params *params = call->params;
    const struct tensor_micro *micro = ISA_PICK(tensor_micro, call->setup->backend->isa);
    const int count = call->setup->input_count;
    const int64_t *row_strides = nest->loops[1].strides;
    struct patch patch;
    nest_patch(nest, task, &patch);
    for (int64_t row = 0; row < patch.rows; row++) {
        struct term terms[OPD_MAX_SLOTS];
        for (int i = 0; i < count; i++)
            terms[i] = (struct term){(const float *)call->inputs[i] + patch.offsets[i] +
                                         row * row_strides[i],
                                     (float)params->scales[i], nest->loops[0].strides[i] == 0};
        float *out = (float *)call->outputs[0] + patch.offsets[count] + row * row_strides[count];
        micro->sum(out, patch.columns, terms, count);
    }
}

static opd_status execute_activation(const opd_call *call)
{
    call->host->parallel_for(call, nest_tasks(call->data), activate_patch, call);
    return OPD_OK;
}

static opd_status execute_sum(const opd_call *call)
{
    call->host->parallel_for(call, nest_tasks(call->data), sum_patch, call);
    return OPD_OK;
}

const opd_kernel activation_kernel = {.size = sizeof(opd_kernel),
                                      .op = "activation",
                                      .name = "rows",
                                      .layout = OPD_STRIDED,
                                      .features = OPD_FEATURE_ACTIVATIONS,
                                      .keeps_nan = true,
                                      .query = query_activation,
                                      .prepare = prepare,
                                      .execute = execute_activation};

const opd_kernel sum_kernel = {.size = sizeof(opd_kernel),
                               .op = "sum",
                               .name = "rows",
                               .layout = OPD_STRIDED,
                               .keeps_nan = true,
                               .query = query_sum,
                               .prepare = prepare,
                               .execute = execute_sum};
