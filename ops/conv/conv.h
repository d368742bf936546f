/* What the files of the convolution family share. */
#pragma once

#include "../common/fusion.h"

/* Which of the five forward operators a schema is, or is a gradient of. It is the schema's `user`.
 */
struct conv_kind {
    int axes;
    bool depthwise, transposed;
};

extern const struct conv_kind plain_2d, plain_3d, depthwise_2d, transposed_2d, transposed_3d;

/* The parameters, followed by what they point to. */
struct conv_storage {
    opd_conv_params params;
    opd_activation_params activation;
};

/* What the schemas of the whole family have in common. */
#define CONV_SCHEMA(name, help, kind, ...)                                                  \
    SCHEMA(name, help, .user = &(kind), .params_size = sizeof(struct conv_storage),         \
           .get_expected_kernel_type = conv_kernel_type, .feature_name = conv_feature_name, \
           .describe = conv_describe, __VA_ARGS__)
/* Any kernel takes more filters than groups, and a depthwise one takes groups, by definition. */
#define DENSE .implied_features = OPD_FEATURE_MULTIPLIER
#define DEPTHWISE .implied_features = OPD_FEATURE_GROUPS

/* ---- shape.c ---- */

extern const opd_attr *const conv_attrs[], *const conv_grad_attrs[];
extern const opd_attr *const transposed_attrs[], *const transposed_grad_attrs[];

void conv_kernel_type(const opd_problem *problem, opd_kernel_type *key);
const char *conv_feature_name(int bit);
void conv_describe(const void *params, opd_text *words);

/* Reads the attributes, the input and the filter into the problem's parameters, and gives the
 * forward output's shape, in the input's type. */
opd_status conv_read(opd_problem *problem, opd_desc *output);
/* The features that follow from the geometry, and relu_before. */
uint64_t conv_features(const opd_conv_params *p);
double conv_flops(const opd_conv_params *p);
bool conv_is_depthwise(const opd_conv_params *p, int axes);

/* ---- split.c: for kernels that cannot fuse everything ---- */

void conv_unfuse(opd_planner *planner, opd_step *part, uint64_t missing);
opd_status conv_add_unfused(opd_planner *planner, const opd_step *whole, opd_step *part);
opd_status conv_add_unfused_pass(opd_planner *planner, const opd_step *whole, opd_step *part);

/* ---- lower.c: gradients as single passes ---- */

enum { GRAD_OUTPUT = OPD_CONV_OUTPUT_GRAD + 1, GRAD_INPUTS };
enum { RESIDUAL_GRAD = OPD_BIAS_GRAD + 1, GRAD_OUTPUTS };
enum { INPUT_GRAD_GRAD = OPD_CONV_OUTPUT_GRAD + 1, FILTER_GRAD_GRAD };
enum { OUTPUT_GRAD_GRAD, SECOND_INPUT_GRAD, SECOND_FILTER_GRAD };

opd_status conv_grad_lower(opd_planner *planner, opd_step *whole);
opd_status conv_grad_grad_lower(opd_planner *planner, opd_step *whole);
