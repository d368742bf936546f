/* activation, its gradient and sum, in whichever layout the output has. */
#include "../../common/epilogue/epilogue.h"
#include "../../common/loops/nest.h"
#include "../kernels.h"
#include "../micro.h"

static opd_status query_activation(opd_setup *setup)
{
    defer_to_private_layouts(setup);
    nest_settle_layouts(setup, false);
    return OPD_OK;
}

static opd_status query_sum(opd_setup *setup)
{
    defer_to_private_layouts(setup);
    nest_settle_layouts(setup, true);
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
                                         .in = nest_row(call, &patch, 0, 0),
                                         .in_stride = nest->loops[1].strides[0],
                                         .out = nest_row(call, &patch, 1, 0),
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
            terms[i] = (struct term){nest_row(call, &patch, i, row), sum ? sum->scales[i] : 1,
                                     nest->loops[0].strides[i] == 0};
        if (sum)
            micro->sum(nest_row(call, &patch, count, row), patch.columns, terms, count);
        else
            micro->activation_grad(nest_row(call, &patch, count, row), patch.columns, terms,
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

static opd_status execute_activation(const opd_call *call)
{
    return nest_run(call, activate_patch);
}

static opd_status execute_gradient(const opd_call *call)
{
    return nest_run(call, gradient_patch);
}

static opd_status execute_sum(const opd_call *call)
{
    return nest_run(call, sum_patch);
}

#define ROWS                                                                          \
    .size = sizeof(opd_kernel), .name = "rows",                                       \
    .dtypes = OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64), .layout = OPD_STRIDED, \
    .keeps_nan = true, .prepare = nest_prepare

const opd_kernel activation_kernel = {ROWS, .op = "activation", .features = OPD_FEATURE_ACTIVATIONS,
                                      .query = query_activation, .execute = execute_activation};
const opd_kernel activation_grad_kernel = {ROWS, .op = "activation_grad",
                                           .features = OPD_FEATURE_ACTIVATIONS,
                                           .query = query_activation, .execute = execute_gradient};
const opd_kernel sum_kernel = {ROWS, .op = "sum", .query = query_sum, .execute = execute_sum};
