/* Activations and sums, for the operators that fuse them. */
#ifndef OPS_ELEMENTWISE_H
#define OPS_ELEMENTWISE_H

#include "../../runtime/plan/builder.h"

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

#endif
