#include "activation.h"

#include <math.h>

const char *const activation_names[] = {
    "none", "relu", "leaky_relu", "relu6", "clip",         "sigmoid",    "tanh",
    "elu",  "gelu", "gelu_tanh",  "swish", "hard_sigmoid", "hard_swish", NULL};

const opd_activation_params identity_params = {sizeof identity_params, .kind = OPD_IDENTITY};
const opd_activation_params relu_params = {sizeof relu_params, .kind = OPD_RELU};

opd_status activation_read(const opd_value *const *attrs, opd_activation_params *params)
{
    /* The defaults of alpha and beta. An activation that has 0 here takes no such parameter. */
    static const double defaults[OPD_HARD_SWISH + 1][2] = {[OPD_LEAKY_RELU] = {0.01},
                                                           [OPD_CLIP] = {-INFINITY, INFINITY},
                                                           [OPD_ELU] = {1},
                                                           [OPD_HARD_SIGMOID] = {1.0 / 6, 0.5}};
    const opd_activation kind = (opd_activation)attrs[0]->ints[0];
    for (int i = 0; i < 2; i++)
        if (attrs[1 + i]->count && defaults[kind][i] == 0)
            return invalid("activation=%s takes no %s", activation_names[kind],
                           i ? "beta" : "alpha");
    *params =
        (opd_activation_params){.size = sizeof(opd_activation_params),
                                .kind = kind,
                                .alpha = attrs[1]->count ? attrs[1]->floats[0] : defaults[kind][0],
                                .beta = attrs[2]->count ? attrs[2]->floats[0] : defaults[kind][1]};
    return OPD_OK;
}

uint64_t activation_feature(opd_activation kind)
{
    return kind == OPD_IDENTITY ? 0 : OPD_FEATURE_ACTIVATION(kind);
}

const char *activation_feature_name(int bit)
{
    const int kind = bit - __builtin_ctzll(OPD_FEATURE_ACTIVATION(OPD_IDENTITY));
    return kind > OPD_IDENTITY && kind <= OPD_HARD_SWISH ? activation_names[kind] : NULL;
}
