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
    return nest_query(setup);
}

static void activate_patch(const opd_call *call, const struct patch *patch)
{
    const struct nest *nest = call->data;
    const struct epilogue_block block = {.rows = patch->rows,
                                         .columns = patch->columns,
                                         .in = nest_row(call, patch, 0, 0),
                                         .in_stride = nest->loops[1].strides[0],
                                         .out = nest_row(call, patch, 1, 0),
                                         .out_stride = nest->loops[1].strides[1],
                                         .activation = call->params};
    epilogue_for(call->setup->key->dtype, call->setup->backend->isa)->run(&block);
}

/* `sum` is NULL for activation_grad. */
static void combine(const opd_call *call, const struct patch *patch, const opd_sum_params *sum)
{
    const struct nest *nest = call->data;
    const struct tensor_micro *micro = call->setup->key->dtype == OPD_F64
                                           ? &tensor_micro_f64
                                           : ISA_PICK(tensor_micro, call->setup->backend->isa);
    const int count = call->setup->input_count;
    for (int64_t row = 0; row < patch->rows; row++) {
        struct term terms[OPD_MAX_SLOTS];
        for (int i = 0; i < count; i++)
            terms[i] = (struct term){nest_row(call, patch, i, row), sum ? sum->scales[i] : 1,
                                     nest->loops[0].strides[i] == 0};
        if (sum)
            micro->sum(nest_row(call, patch, count, row), patch->columns, terms, count);
        else
            micro->activation_grad(nest_row(call, patch, count, row), patch->columns, terms,
                                   call->params);
    }
}

static void sum_patch(const opd_call *call, const struct patch *patch)
{
    combine(call, patch, call->params);
}

static void gradient_patch(const opd_call *call, const struct patch *patch)
{
    combine(call, patch, NULL);
}

#define ROWS .dtypes = REALS, .prepare = nest_prepare

const opd_kernel elementwise_list[] = {
    VECTOR_KERNEL("activation", "rows", ROWS, .features = OPD_FEATURE_ACTIVATIONS,
                  .query = query_activation, ON_PATCHES(activate_patch)),
    VECTOR_KERNEL("activation_grad", "rows", ROWS, .features = OPD_FEATURE_ACTIVATIONS,
                  .query = query_activation, ON_PATCHES(gradient_patch)),
    VECTOR_KERNEL("sum", "rows", ROWS, .query = query_sum, ON_PATCHES(sum_patch)),
    {0}};
