/* Activations, for the operators that apply or fuse one. */
#pragma once

#include "checks.h"

#define ACTIVATION_ATTRS                                                                   \
    OPD_ATTR("activation", OPD_ATTR_CHOICE, .preset = "none", .choices = activation_names, \
             .help = "applied to each element"),                                           \
        OPD_ATTR("alpha", OPD_ATTR_FLOAT,                                                  \
                 .help = "leaky_relu's slope (0.01), clip's floor, elu's scale (1), "      \
                         "hard_sigmoid's slope (1/6)"),                                    \
        OPD_ATTR("beta", OPD_ATTR_FLOAT, .help = "clip's ceiling, hard_sigmoid's offset (0.5)")

extern const char *const activation_names[];
extern const opd_activation_params identity_params, relu_params;

/* `attrs` starts with the values of ACTIVATION_ATTRS. */
opd_status activation_read(const opd_value *const *attrs, opd_activation_params *params);
uint64_t activation_feature(opd_activation kind);
const char *activation_feature_name(int bit);
