#include "builtin.h"

#include "families.h"

opd_status add_builtin_ops(struct registry *registry)
{
    TRY(add_conv_ops(registry));
    TRY(add_conv_grad_ops(registry));
    TRY(add_matmul_op(registry));
    TRY(add_pool_ops(registry));
    TRY(add_lrn_ops(registry));
    TRY(add_elementwise_ops(registry));
    TRY(add_arithmetic_ops(registry));
    TRY(add_line_ops(registry));
    TRY(add_resize_op(registry));
    TRY(add_gather_op(registry));
    TRY(add_reorder_op(registry));
    TRY(add_transpose_op(registry));
    FOR_EACH (struct op_type, type, &registry->ops)
        type->schema.onnx_domain = "opdock";
    return OPD_OK;
}
