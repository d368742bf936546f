#include "steps.h"

#include <string.h>

bool is_rounded(const opd_planner *planner, const opd_tensor *tensor)
{
    const opd_dtype dtype = opd_tensor_desc(tensor)->dtype;
    return planner->key->dtype == OPD_F32 && (dtype == OPD_BF16 || dtype == OPD_F16);
}

opd_tensor *temporary_like(opd_planner *planner, const opd_tensor *like)
{
    opd_desc desc = opd_on_host(opd_tensor_desc(like), OPD_ANY);
    if (is_rounded(planner, like))
        desc.dtype = OPD_F32;
    return planner->temporary(planner, &desc);
}

opd_status add_activation_step(opd_planner *planner, const opd_activation_params *params,
                               opd_tensor *input, opd_tensor *output, const char *purpose)
{
    const opd_step step = {sizeof step,
                           "activation",
                           purpose,
                           {input},
                           {output},
                           .params = params,
                           .features = activation_feature(params->kind)};
    return planner->add_step(planner, &step);
}

opd_status add_activation_grad_step(opd_planner *planner, const opd_activation_params *params,
                                    opd_tensor *input, opd_tensor *output_grad,
                                    opd_tensor *input_grad, const char *purpose)
{
    const opd_step step = {sizeof step,
                           "activation_grad",
                           purpose,
                           {input, output_grad},
                           {input_grad},
                           .params = params,
                           .features = activation_feature(params->kind)};
    return planner->add_step(planner, &step);
}

opd_status add_sum_step(opd_planner *planner, struct terms terms, opd_tensor *output,
                        const char *purpose)
{
    const opd_sum_params params = {sizeof params,
                                   planner->keep(planner, terms.scales, sizeof terms.scales)};
    opd_step step = {sizeof step, "sum", purpose, .outputs = {output},
                     .params = planner->keep(planner, &params, sizeof params)};
    memcpy(step.inputs, terms.tensors, sizeof terms.tensors);
    return planner->add_step(planner, &step);
}

opd_status add_zero_step(opd_planner *planner, opd_tensor *output, const char *purpose)
{
    const int64_t zero = 0; /* In any element type. */
    opd_desc everywhere = opd_on_host(opd_tensor_desc(output), OPD_STRIDED);
    memset(everywhere.strides, 0, sizeof everywhere.strides);
    const opd_step step = {sizeof step,
                           "reorder",
                           purpose,
                           {planner->constant(planner, &everywhere, &zero)},
                           .outputs = {output}};
    return planner->add_step(planner, &step);
}
