/* compare, where, casts, and the arithmetic that f32's own kernels leave. */
#include "typed.h"

#include "../../common/loops/nest.h"
#include "../kernels.h"

#define WIDENED (ALL_DTYPES & ~OPD_DTYPE_BIT(OPD_BF16))

struct job {
    const opd_call *call;
    typed_kernel *kernel;
    int function;
};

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
    return (struct typed_row){memory + offset * (int64_t)opd_element_bytes(desc->dtype), stride,
                              desc->dtype};
}

static void run_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct job *job = arg;
    struct patch patch;
    nest_patch(job->call->data, task, &patch);
    for (int64_t row = 0; row < patch.rows; row++)
        for (int64_t column = 0; column < patch.columns; column += TYPED_CHUNK) {
            struct typed_row rows[4];
            for (int i = 0; i <= job->call->setup->input_count; i++)
                rows[i] = row_at(job->call, &patch, i, row, column);
            job->kernel(rows, (int)min64(TYPED_CHUNK, patch.columns - column), job->function);
        }
}

static const struct typed_kernels *kernels_for(const opd_call *call)
{
    return ISA_PICK(typed_kernels, call->setup->backend->isa);
}

static opd_status run(const opd_call *call, typed_kernel *kernel, int function)
{
    call->host->parallel_for(call, nest_tasks(call->data), run_patch,
                             &(struct job){call, kernel, function});
    return OPD_OK;
}

static opd_status execute_binary(const opd_call *call)
{
    return run(call, kernels_for(call)->binary,
               (int)((const opd_binary_params *)call->params)->function);
}

static opd_status execute_compare(const opd_call *call)
{
    return run(call, kernels_for(call)->compare,
               (int)((const opd_compare_params *)call->params)->function);
}

static opd_status execute_where(const opd_call *call)
{
    return run(call, kernels_for(call)->where, 0);
}

static opd_status execute_cast(const opd_call *call)
{
    return run(call, kernels_for(call)->cast, 0);
}

static opd_status query(opd_setup *setup)
{
    nest_settle_layouts(setup, true);
    return OPD_OK;
}

static opd_status query_binary(opd_setup *setup)
{
    if (setup->key->dtype == OPD_F32 && setup->features & OPD_FEATURE_FUNCTIONS_TO(OPD_PRELU))
        return setup->host->fail(OPD_DECLINED, "of f32, it takes only the remainders");
    return query(setup);
}

static opd_status query_cast(opd_setup *setup)
{
    const opd_dtype from = setup->inputs[0]->dtype, to = setup->outputs[0]->dtype;
    if (from == to || to == OPD_BF16)
        return setup->host->fail(OPD_DECLINED, "there is no cast, or one to bf16");
    if (to == OPD_F16 && from == OPD_F64)
        return setup->host->fail(OPD_DECLINED, "by way of f32, it would round twice");
    if (setup->inputs[0]->quant_count || setup->outputs[0]->quant_count)
        return setup->host->fail(OPD_DECLINED, "it takes no scale or zero point");
    return OPD_OK;
}

#define TYPED VECTOR_KERNEL, .name = "any_type", .prepare = nest_prepare

const opd_kernel typed_binary_kernel = {
    TYPED,
    .op = "binary",
    .dtypes = INTEGERS | OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64),
    .features =
        (OPD_FEATURE_FUNCTIONS_TO(OPD_FMOD) & ~OPD_FEATURE_FUNCTION(OPD_POW)) | OPD_FEATURE_BIAS,
    .query = query_binary,
    .execute = execute_binary};
const opd_kernel compare_kernel = {TYPED,
                                   .op = "compare",
                                   .dtypes = WIDENED,
                                   .features = OPD_FEATURE_FUNCTIONS_TO(OPD_LESS_OR_EQUAL),
                                   .query = query,
                                   .execute = execute_compare};
const opd_kernel where_kernel = {TYPED, .op = "where", .dtypes = ALL_DTYPES, .query = query,
                                 .execute = execute_where};
const opd_kernel cast_kernel = {TYPED,
                                .op = "reorder",
                                .dtypes = WIDENED,
                                .features = OPD_FEATURE_CAST,
                                .query = query_cast,
                                .execute = execute_cast};
