/* What the files of the convolution family share. */
#ifndef CORE_OPS_CONV_H
#define CORE_OPS_CONV_H

#include "../../runtime/plan/builder.h"

/* One of the five forward operators. */
struct conv_kind {
    int axes;
    bool depthwise, transposed;
};

/* The parameters, followed by what they point to and what the gradients' lowering needs. */
struct conv_storage {
    opd_conv_params params;
    opd_activation_params activation;
    struct conv_kind kind;
};

/* ---- conv_shape.c ---- */

/* Adds an operator of the family, given its name, help, slots and relations. */
opd_status conv_add_op(struct registry *registry, opd_schema schema, struct conv_kind kind,
                       struct op_rules rules);

/* Reads the attributes, the input and the filter into the problem's parameters, and gives the
 * forward output's shape, in the input's type. */
opd_status conv_read(opd_problem *problem, opd_desc *output);
/* Those of the geometry, and relu_before. */
uint64_t conv_features(const opd_conv_params *p);
double conv_flops(const opd_conv_params *p);
bool conv_is_depthwise(const opd_conv_params *p, int axes);

/* ---- conv_split.c: for kernels that cannot fuse everything ---- */

extern const struct op_rules conv_rules, conv_pass_rules;

/* ---- conv_lower.c: gradients as single passes ---- */

enum { GRAD_OUTPUT = OPD_CONV_OUTPUT_GRAD + 1, GRAD_INPUTS };
enum { RESIDUAL_GRAD = OPD_BIAS_GRAD + 1, GRAD_OUTPUTS };
enum { INPUT_GRAD_GRAD = OPD_CONV_OUTPUT_GRAD + 1, FILTER_GRAD_GRAD };
enum { OUTPUT_GRAD_GRAD, SECOND_INPUT_GRAD, SECOND_FILTER_GRAD };

opd_status conv_grad_lower(struct builder *builder, struct problem *whole, const char *purpose);
opd_status conv_grad_grad_lower(struct builder *builder, struct problem *whole,
                                const char *purpose);

#endif
