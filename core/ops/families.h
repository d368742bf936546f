/* Each family of built-in operators adds its schemas. */
#ifndef OPS_FAMILIES_H
#define OPS_FAMILIES_H

#include "../registry.h"

opd_status add_conv_ops(opd_context *context);
opd_status add_conv_grad_ops(opd_context *context);
opd_status add_matmul_op(opd_context *context);
opd_status add_pool_ops(opd_context *context);
opd_status add_lrn_ops(opd_context *context);
opd_status add_elementwise_ops(opd_context *context);
opd_status add_arithmetic_ops(opd_context *context);
opd_status add_line_ops(opd_context *context);
opd_status add_resize_op(opd_context *context);
opd_status add_gather_op(opd_context *context);
opd_status add_reorder_op(opd_context *context);
opd_status add_transpose_op(opd_context *context);

#endif
