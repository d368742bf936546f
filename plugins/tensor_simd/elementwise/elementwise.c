/* activation, its gradient and sum, in whichever layout the output has. */
#include "../../common/epilogue/activation.h"
#include "../../common/epilogue/activation_grad.h"
#include "../../common/epilogue/epilogue.h"
#include "../../common/loops/nest.h"
#include "../kernels.h"
#include "../micro.h"

static opd_status query_activation(opd_setup *setup)
{
    keep_bf16(setup, 1, true);
    defer_to_private_layouts(setup);
    nest_settle_layouts(setup, false);
    return OPD_OK;
}

static opd_status query_gradient(opd_setup *setup)
{
    keep_bf16_together(setup, UINT64_MAX, 1);
    defer_to_private_layouts(setup);
    nest_settle_layouts(setup, false);
    return OPD_OK;
}

/* Whether a sum is a plain a + b in floats. */
static bool is_addition(const opd_setup *setup)
{
    const double *scales = ((const opd_sum_params *)setup->params)->scales;
    return setup->key->dtype == OPD_F32 && setup->input_count == 2 && scales[0] == 1 &&
           scales[1] == 1;
}

static opd_status query_sum(opd_setup *setup)
{
    keep_bf16(setup, is_addition(setup) ? UINT64_MAX : 0, is_addition(setup));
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
                                         .activation = call->params,
                                         .short_in = is_bf16(call->setup->inputs[0]),
                                         .short_out = is_bf16(call->setup->outputs[0])};
    epilogue_for(call->setup->key->dtype, call->setup->backend->isa)->run(&block);
}

static void gradient_patch(const opd_call *call, const struct patch *patch)
{
    const struct activation_grad *floats = ISA_PICK(activation_grad_f32, call->setup->backend->isa);
    for (int64_t row = 0; row < patch->rows; row++) {
        const void *input = nest_row(call, patch, OPD_GRAD_INPUT, row);
        const void *gradient = nest_row(call, patch, OPD_GRAD_OUTPUT_GRAD, row);
        void *out = nest_row(call, patch, call->setup->input_count, row);
        if (is_bf16(call->setup->outputs[0]))
            floats->run_short(out, input, gradient, patch->columns, call->params);
        else if (call->setup->key->dtype == OPD_F32)
            floats->run(out, input, gradient, patch->columns, call->params);
        else
            for (int64_t at = 0; at < patch->columns; at++)
                ((double *)out)[at] = activation_gradient(call->params, ((const double *)input)[at],
                                                          ((const double *)gradient)[at]);
    }
}

/* Doubles get threads and contiguous rows, and no vectors. */
static void sum_doubles(void *out, int64_t length, const struct term *terms, int count)
{
    for (int64_t at = 0; at < length; at++) {
        double total = -0.0;
        for (const struct term *term = terms; term < terms + count; term++)
            total += term->scale * ((const double *)term->values)[term->constant ? 0 : at];
        ((double *)out)[at] = total;
    }
}

static void sum_patch(const opd_call *call, const struct patch *patch)
{
    const opd_sum_params *p = call->params;
    const struct nest *nest = call->data;
    const struct arithmetic *floats = ISA_PICK(arithmetic, call->setup->backend->isa);
    const int count = call->setup->input_count;
    if (is_addition(call->setup)) {
        floats->binary((const struct block[]){patch_block(call, patch)}, OPD_ADD);
        return;
    }
    for (int64_t row = 0; row < patch->rows; row++) {
        struct term terms[OPD_MAX_SLOTS];
        for (int i = 0; i < count; i++)
            terms[i] = (struct term){nest_row(call, patch, i, row), p->scales[i],
                                     nest->loops[0].strides[i] == 0};
        (call->setup->key->dtype == OPD_F64 ? sum_doubles : floats->sum)(
            nest_row(call, patch, count, row), patch->columns, terms, count);
    }
}

#define ROWS .dtypes = REALS, .prepare = nest_prepare

const opd_kernel elementwise_list[] = {
    VECTOR_KERNEL("activation", "rows", ROWS, .features = OPD_FEATURE_ACTIVATIONS,
                  .query = query_activation, ON_PATCHES(activate_patch), STORES_BF16),
    VECTOR_KERNEL("activation_grad", "rows", ROWS, .features = OPD_FEATURE_ACTIVATIONS,
                  .query = query_gradient, ON_PATCHES(gradient_patch), STORES_BF16),
    VECTOR_KERNEL("sum", "rows", ROWS, .query = query_sum, ON_PATCHES(sum_patch), STORES_BF16),
    {0}};
