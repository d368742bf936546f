/* binary and unary. */
#include "../../common/epilogue/epilogue.h"
#include "../../common/loops/nest.h"
#include "../kernels.h"
#include "../micro.h"
#include "unary.h"

static struct block block_of(const opd_call *call, const struct patch *patch)
{
    const struct nest *nest = call->data;
    const int inputs = call->setup->input_count;
    struct block block = {patch->rows, patch->columns,
                          .out = (float *)nest_row(call, patch, inputs, 0),
                          .out_stride = nest->loops[1].strides[inputs]};
    for (int i = 0; i < inputs; i++)
        block.in[i] = (struct rows){(const float *)nest_row(call, patch, i, 0),
                                    nest->loops[1].strides[i], nest->loops[0].strides[i] == 0};
    return block;
}

static void binary_patch(const opd_call *call, const struct patch *patch)
{
    const opd_binary_params *p = call->params;
    const opd_isa isa = call->setup->backend->isa;
    const struct block b = block_of(call, patch);
    ISA_PICK(arithmetic, isa)->binary(&b, p->function);
    if (p->activation->kind == OPD_IDENTITY)
        return;
    ISA_PICK(epilogue_f32, isa)
        ->run(&(struct epilogue_block){b.rows, b.columns, b.out, b.out, .out_stride = b.out_stride,
                                       .in_stride = b.out_stride, .activation = p->activation});
}

static void unary_patch(const opd_call *call, const struct patch *patch)
{
    const opd_unary_params *p = call->params;
    const struct block block = block_of(call, patch);
    ISA_PICK(arithmetic, call->setup->backend->isa)->unary(&block, p->function);
}

#define ROWS .query = nest_query, .prepare = nest_prepare

const opd_kernel arithmetic_list[] = {
    VECTOR_KERNEL("binary", "rows", ROWS, ON_PATCHES(binary_patch),
                  .features = OPD_FEATURE_FUNCTIONS_TO(OPD_PRELU) | OPD_FEATURE_BIAS |
                              OPD_FEATURE_ACTIVATIONS),
    VECTOR_KERNEL("unary", "rows", ROWS, ON_PATCHES(unary_patch),
                  .features = OPD_FEATURE_FUNCTIONS_TO(LAST_UNARY)),
    {0}};
