/* binary and unary. */
#include "../../common/epilogue/epilogue.h"
#include "../../common/loops/nest.h"
#include "../kernels.h"
#include "../micro.h"

static opd_status query(opd_setup *setup)
{
    nest_settle_layouts(setup, true);
    return OPD_OK;
}

static struct block block_of(const opd_call *call, int64_t task)
{
    const struct nest *nest = call->data;
    const int inputs = call->setup->input_count;
    struct patch patch;
    nest_patch(nest, task, &patch);
    struct block block = {patch.rows, patch.columns,
                          .out = (float *)nest_row(call, &patch, inputs, 0),
                          .out_stride = nest->loops[1].strides[inputs]};
    for (int i = 0; i < inputs; i++)
        block.in[i] = (struct rows){(const float *)nest_row(call, &patch, i, 0),
                                    nest->loops[1].strides[i], nest->loops[0].strides[i] == 0};
    return block;
}

static void binary_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_binary_params *p = call->params;
    const opd_isa isa = call->setup->backend->isa;
    const struct block b = block_of(call, task);
    ISA_PICK(arithmetic, isa)->binary(&b, p->function);
    if (p->activation->kind == OPD_IDENTITY)
        return;
    ISA_PICK(epilogue_f32, isa)
        ->run(&(struct epilogue_block){b.rows, b.columns, b.out, b.out, .out_stride = b.out_stride,
                                       .in_stride = b.out_stride, .activation = p->activation});
}

static void unary_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_unary_params *p = call->params;
    const struct block block = block_of(call, task);
    ISA_PICK(arithmetic, call->setup->backend->isa)->unary(&block, p->function);
}

static opd_status execute_binary(const opd_call *call)
{
    return nest_run(call, binary_patch);
}

static opd_status execute_unary(const opd_call *call)
{
    return nest_run(call, unary_patch);
}

#define ROWS VECTOR_KERNEL, .name = "rows", .query = query, .prepare = nest_prepare

const opd_kernel binary_kernel = {ROWS, .op = "binary", .execute = execute_binary,
                                  .features = OPD_FEATURE_FUNCTIONS_TO(OPD_PRELU) |
                                              OPD_FEATURE_BIAS | OPD_FEATURE_ACTIVATIONS};
const opd_kernel unary_kernel = {ROWS, .op = "unary", .execute = execute_unary,
                                 .features = OPD_FEATURE_FUNCTIONS_TO(OPD_ATAN)};
