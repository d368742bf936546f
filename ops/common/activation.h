/* Activations, for the operators that apply or fuse one. */
#ifndef OPS_COMMON_ACTIVATION_H
#define OPS_COMMON_ACTIVATION_H

#include "checks.h"

/* Such an operator lists these three attributes together, in this order. */
extern const opd_attr activation_attr, alpha_attr, beta_attr;
extern const opd_activation_params identity_params, relu_params;

/* `attrs` starts with the values of those three. */
opd_status activation_read(const opd_value *const *attrs, opd_activation_params *params);
uint64_t activation_feature(opd_activation kind);
const char *activation_feature_name(int bit);

#endif
