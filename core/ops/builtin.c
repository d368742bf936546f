#include "builtin.h"

#include "families.h"

opd_status add_builtin_ops(opd_context *context)
{
    TRY(add_conv_ops(context));
    TRY(add_conv_grad_ops(context));
    TRY(add_matmul_op(context));
    TRY(add_pool_ops(context));
    TRY(add_lrn_ops(context));
    TRY(add_elementwise_ops(context));
    TRY(add_arithmetic_ops(context));
    TRY(add_line_ops(context));
    TRY(add_resize_op(context));
    TRY(add_gather_op(context));
    TRY(add_reorder_op(context));
    TRY(add_transpose_op(context));
    FOR_EACH (struct op_type, type, &context->ops)
        type->schema.onnx_domain = "opdock";
    return OPD_OK;
}
