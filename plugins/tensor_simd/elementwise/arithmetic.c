/* binary and unary. */
#include "../../common/epilogue/epilogue.h"
#include "../../common/loops/nest.h"
#include "../kernels.h"
#include "../micro.h"
#include "unary.h"

struct block patch_block(const opd_call *call, const struct patch *patch)
{
    const struct nest *nest = call->data;
    const int inputs = call->setup->input_count;
    struct block block = {patch->rows, patch->columns,
                          .out = (float *)nest_row(call, patch, inputs, 0),
                          .out_stride = nest->loops[1].strides[inputs],
                          .short_out = is_bf16(call->setup->outputs[0])};
    for (int i = 0; i < inputs; i++)
        block.in[i] =
            (struct rows){(const float *)nest_row(call, patch, i, 0), nest->loops[1].strides[i],
                          nest->loops[0].strides[i] == 0, is_bf16(call->setup->inputs[i])};
    return block;
}

static void binary_patch(const opd_call *call, const struct patch *patch)
{
    const opd_binary_params *p = call->params;
    const opd_isa isa = call->setup->backend->isa;
    const struct block b = patch_block(call, patch);
    ISA_PICK(arithmetic, isa)->binary(&b, p->function);
    if (p->activation->kind == OPD_IDENTITY)
        return;
    ISA_PICK(epilogue_f32, isa)
        ->run(&(struct epilogue_block){b.rows, b.columns, b.out, b.out, .out_stride = b.out_stride,
                                       .in_stride = b.out_stride, .activation = p->activation,
                                       .short_in = b.short_out, .short_out = b.short_out});
}

static void unary_patch(const opd_call *call, const struct patch *patch)
{
    const opd_unary_params *p = call->params;
    const struct block block = patch_block(call, patch);
    ISA_PICK(arithmetic, call->setup->backend->isa)->unary(&block, p->function);
}

/* The activation works on the stored output, so in bf16 it must be one that rounding commutes with.
 */
static opd_status query_binary(opd_setup *setup)
{
    const opd_activation kind = ((const opd_binary_params *)setup->params)->activation->kind;
    keep_bf16(setup, UINT64_MAX, kind == OPD_IDENTITY || kind == OPD_RELU || kind == OPD_RELU6);
    return nest_query(setup);
}

#define ROWS .prepare = nest_prepare

const opd_kernel arithmetic_list[] = {
    VECTOR_KERNEL("binary", "rows", ROWS, .query = query_binary, ON_PATCHES(binary_patch),
                  STORES_BF16,
                  .features = OPD_FEATURE_FUNCTIONS_TO(OPD_PRELU) | OPD_FEATURE_BIAS |
                              OPD_FEATURE_ACTIVATIONS),
    VECTOR_KERNEL("unary", "rows", ROWS, .query = nest_query, ON_PATCHES(unary_patch),
                  .features = OPD_FEATURE_FUNCTIONS_TO(LAST_UNARY)),
    {0}};
