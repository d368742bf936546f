#include "standard.h"

#include "families.h"

#include <string.h>

/* The convolutions and pools, and these. */
static bool is_of_first_release(const char *op)
{
    static const char names[] = " matmul lrn lrn_grad activation activation_grad sum unary softmax "
                                "normalize binary resize gather reorder transpose ";
    return strstr(op, "2d") || strstr(op, "3d") || strstr(names, label(" %s ", op).text);
}

opd_status add_builtin_ops(struct registry *registry)
{
    static opd_status (*const families[])(struct registry * registry) = {
        add_conv_ops,  add_conv_grad_ops,   add_matmul_op,      add_pool_ops,
        add_lrn_ops,   add_elementwise_ops, add_arithmetic_ops, add_line_ops,
        add_resize_op, add_gather_ops,      add_logic_ops,      add_reduce_ops,
        add_find_ops,  add_sample_ops,      add_recurrent_op,   add_random_op,
        add_byte_ops,  add_reorder_op,      add_transpose_op,   add_batch_norm_ops};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        TRY(families[i](registry));
    FOR_EACH (struct op_type, type, &registry->ops) {
        type->schema.onnx_domain = "opdock";
        type->rules.yields_name = !is_of_first_release(type->schema.name);
    }
    return OPD_OK;
}
