/* Each family of built-in operators adds its schemas. */
#ifndef OPS_FAMILIES_H
#define OPS_FAMILIES_H

#include "../core/registry.h"

opd_status add_conv_ops(struct registry *registry);
opd_status add_conv_grad_ops(struct registry *registry);
opd_status add_matmul_op(struct registry *registry);
opd_status add_pool_ops(struct registry *registry);
opd_status add_lrn_ops(struct registry *registry);
opd_status add_batch_norm_ops(struct registry *registry);
opd_status add_elementwise_ops(struct registry *registry);
opd_status add_arithmetic_ops(struct registry *registry);
opd_status add_line_ops(struct registry *registry);
opd_status add_resize_op(struct registry *registry);
opd_status add_gather_ops(struct registry *registry);
opd_status add_logic_ops(struct registry *registry);
opd_status add_reduce_ops(struct registry *registry);
opd_status add_find_ops(struct registry *registry);
opd_status add_sample_ops(struct registry *registry);
opd_status add_recurrent_op(struct registry *registry);
opd_status add_random_op(struct registry *registry);
opd_status add_byte_ops(struct registry *registry);
opd_status add_reorder_op(struct registry *registry);
opd_status add_transpose_op(struct registry *registry);

#endif
