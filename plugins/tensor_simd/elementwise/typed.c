/* compare, where, casts, and the arithmetic that f32's own kernels leave. */
#include "typed.h"

#include "../../common/loops/nest.h"
#include "../kernels.h"

/* The types that typed_vec.c has loops for. */
#define WIDENED (INTEGERS | REALS | SHORTS | OPD_DTYPE_BIT(OPD_BOOL))

static struct typed_row row_at(const opd_call *call, const struct patch *patch, int tensor,
                               int64_t row, int64_t column)
{
    const struct nest *nest = call->data;
    const bool is_input = tensor < call->setup->input_count;
    const opd_desc *desc = is_input ? call->setup->inputs[tensor] : call->setup->outputs[0];
    if (!desc)
        return (struct typed_row){0};
    const int64_t stride = nest->loops[0].strides[tensor];
    const int64_t offset =
        patch->offsets[tensor] + row * nest->loops[1].strides[tensor] + column * stride;
    char *memory = is_input ? (char *)call->inputs[tensor] : call->outputs[0];
    return (struct typed_row){memory + offset * opd_element_bytes(desc->dtype), stride,
                              desc->dtype};
}

static void run(const opd_call *call, const struct patch *patch, typed_kernel *kernel, int function)
{
    for (int64_t row = 0; row < patch->rows; row++)
        for (int64_t column = 0; column < patch->columns; column += TYPED_CHUNK) {
            struct typed_row rows[4];
            for (int i = 0; i <= call->setup->input_count; i++)
                rows[i] = row_at(call, patch, i, row, column);
            kernel(rows, (int)min64(TYPED_CHUNK, patch->columns - column), function);
        }
}

static const struct typed_kernels *kernels_for(const opd_call *call)
{
    return ISA_PICK(typed_kernels, call->setup->backend->isa);
}

static void binary_patch(const opd_call *call, const struct patch *patch)
{
    const opd_binary_params *p = call->params;
    run(call, patch, kernels_for(call)->binary, (int)p->function);
}

static void compare_patch(const opd_call *call, const struct patch *patch)
{
    const opd_compare_params *p = call->params;
    run(call, patch, kernels_for(call)->compare, (int)p->function);
}

static void where_patch(const opd_call *call, const struct patch *patch)
{
    run(call, patch, kernels_for(call)->where, 0);
}

static void cast_patch(const opd_call *call, const struct patch *patch)
{
    run(call, patch, kernels_for(call)->cast, 0);
}

static opd_status query_binary(opd_setup *setup)
{
    if (setup->key->dtype == OPD_F32 && setup->features & OPD_FEATURE_FUNCTIONS_TO(OPD_PRELU))
        return setup->host->fail(OPD_DECLINED, "of f32, it takes only the remainders");
    return nest_query(setup);
}

static opd_status query_cast(opd_setup *setup)
{
    const opd_dtype from = setup->inputs[0]->dtype, to = setup->outputs[0]->dtype;
    if (from == to || !(OPD_DTYPE_BIT(to) & WIDENED))
        return setup->host->fail(OPD_DECLINED, "there is no cast, or it has none to %s",
                                 opd_traits(to)->name);
    if ((to == OPD_F16 && from == OPD_F64) ||
        (to == OPD_BF16 && opd_traits(from)->bits >= 32 && from != OPD_F32))
        return setup->host->fail(OPD_DECLINED, "by way of f32, it would round twice");
    if (setup->inputs[0]->quant_count || setup->outputs[0]->quant_count)
        return setup->host->fail(OPD_DECLINED, "it takes no scale or zero point");
    return OPD_OK;
}

#define ALL_BUT_POW (OPD_FEATURE_FUNCTIONS_TO(OPD_SHIFT_RIGHT) & ~OPD_FEATURE_FUNCTION(OPD_POW))

const opd_kernel typed_list[] = {
    VECTOR_KERNEL("binary", "any_type", .prepare = nest_prepare, .dtypes = INTEGERS | REALS,
                  .features = ALL_BUT_POW | OPD_FEATURE_BIAS, .query = query_binary,
                  ON_PATCHES(binary_patch)),
    VECTOR_KERNEL("compare", "any_type", .prepare = nest_prepare, .dtypes = WIDENED,
                  .query = nest_query, ON_PATCHES(compare_patch),
                  .features = OPD_FEATURE_FUNCTIONS_TO(OPD_LESS_OR_EQUAL)),
    VECTOR_KERNEL("where", "any_type", .prepare = nest_prepare, .dtypes = ALL_DTYPES,
                  .query = nest_query, ON_PATCHES(where_patch)),
    VECTOR_KERNEL("reorder", "any_type", .prepare = nest_prepare, .dtypes = WIDENED,
                  .features = OPD_FEATURE_CAST, .query = query_cast, ON_PATCHES(cast_patch)),
    {0}};
