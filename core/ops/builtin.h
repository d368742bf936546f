/* The built-in operators: what the context, the planner and the families need of each other. */
#ifndef CORE_OPS_BUILTIN_H
#define CORE_OPS_BUILTIN_H

#include "../select.h"
#include "../util/value.h"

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

/* ---- checks.c: what many schemas need ---- */

/* An image or filter with this many spatial axes, and no size 0 from `first_nonempty` on. */
opd_status check_rank(const opd_desc *desc, const char *name, int axes, int first_nonempty);
opd_status check_float(const opd_desc *desc, const char *name);
/* For operators on floats, which would ignore a scale or zero point. */
opd_status check_unquantized(const opd_problem *problem);
/* That `desc`, unless it is NULL, has the type and shape of `model`. */
opd_status check_like(const opd_desc *desc, const char *name, const opd_desc *model,
                      const char *model_name);
/* For an operator on floats whose output is like its first input. */
opd_status infer_like_input(opd_problem *problem);
/* Widens `shape` to what it and `other` broadcast to, by NumPy's rule. False if they do not. */
bool broadcast_shapes(opd_desc *shape, const opd_desc *other);
/* An attribute that counts from the end if it is negative. */
opd_status read_axis_of(const opd_desc *desc, int64_t value, int *axis);
/* For OPD_FEATURE_FUNCTION bits. `names` ends with NULL. */
const char *function_feature_name(const char *const *names, int bit);

/* Lists of one slot that is no image: `input`, which may be the output's memory, and `output`. */
extern const opd_slot *const plain_input[], *const plain_output[];

/* ---- fusion.c: for operators with a convolution's four inputs, and kernels that fuse less ---- */

extern const opd_attr residual_weight_attr;

struct fusion {
    const opd_activation_params *activation;
    double residual_weight;
    int bias_axis;
};

/* Takes the `missing` bias, residual and activation out of `part`, and whatever has to come after
 * them. `activation` is the member of the part's own parameters. */
void fusion_narrow(struct problem *part, uint64_t missing,
                   const opd_activation_params **activation);
/* Adds the offer's kernel, and then steps for what it was spared. */
opd_status fusion_surround(struct builder *builder, struct problem *whole, struct offer *offer,
                           struct fusion fusion);

/* ---- saved_state.c: the `state` slot of pooling and LRN ---- */

/* Gives the schema its size and slots, which are a gradient's if it has `gradient_of`. */
opd_status add_stateful_op(opd_context *context, opd_schema schema);
/* Infers or checks it, if it is there. It has `bytes` for each element of `image`. */
opd_status infer_state(opd_problem *problem, const opd_desc *image, int64_t bytes);

/* ---- elementwise.c ---- */

/* Lists of one slot: input, output and input_grad. */
extern const opd_slot *const image_input[], *const image_output[], *const image_input_grad[];

/* An operator that fuses an activation lists these three attributes together, in this order. */
extern const opd_attr activation_attr, alpha_attr, beta_attr;
extern const opd_activation_params identity_params, relu_params;
opd_status activation_read(const opd_value *const *attrs, opd_activation_params *params);
uint64_t activation_feature(opd_activation kind);
const char *activation_feature_name(int bit);

/* These add a step to a plan, and settle `output`. Parameters must last as long as the plan. */
opd_status add_activation_step(struct builder *builder, const opd_activation_params *params,
                               const struct tensor *input, struct tensor *output,
                               const char *purpose);
opd_status add_activation_grad_step(struct builder *builder, const opd_activation_params *params,
                                    const struct tensor *input, const struct tensor *output_grad,
                                    struct tensor *input_grad, const char *purpose);
/* `tensors` has room for the output after its `count` inputs. The scales are copied. */
opd_status add_sum_step(struct builder *builder, const double *scales, struct tensor *tensors,
                        int count, struct tensor *output, const char *purpose);

/* ---- reorder.c ---- */

/* From ends[0] to ends[1]. */
struct problem reorder_problem(const opd_context *context, struct tensor *ends);
opd_status add_zero_step(struct builder *builder, struct tensor *output, const char *purpose);

#endif
