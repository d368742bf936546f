/* lrn, local response normalization across channels, and its gradient. */
#include "../common/checks.h"
#include "saved_state.h"

enum { SIZE, ALPHA, BETA, K };
static const opd_attr *const attrs[] = {
    [SIZE] = OPD_ATTR("size", OPD_ATTR_INT, .min = 1, .max = INT32_MAX, .required = true,
                      .help = "the channels in a window"),
    [ALPHA] = OPD_ATTR("alpha", OPD_ATTR_FLOAT, .preset = "1e-4", .help = "scales the mean square"),
    [BETA] = OPD_ATTR("beta", OPD_ATTR_FLOAT, .preset = "0.75", .help = "the exponent"),
    [K] = OPD_ATTR("k", OPD_ATTR_FLOAT, .preset = "1", .help = "the offset"),
    NULL};

static opd_status infer(opd_problem *problem)
{
    const opd_value *const *values = problem->attrs;
    const opd_desc *input = problem->inputs[0];
    TRY(check_float(input, "input"));
    TRY(check_unquantized(problem));
    if (input->rank < 2)
        return invalid("input has shape %s, but needs a batch and channels",
                       opd_shape_text(input).text);
    if (problem->input_count > 1)
        TRY(check_like(problem->inputs[OPD_GRAD_OUTPUT_GRAD], "output_grad", input, "input"));
    opd_lrn_params *p = problem->params;
    *p = (opd_lrn_params){sizeof *p, values[SIZE]->ints[0], values[ALPHA]->floats[0],
                          values[BETA]->floats[0], values[K]->floats[0]};
    problem->flops = 2.0 * (double)p->window * (double)opd_element_count(input);
    opd_shape_like(problem->outputs[0], input);
    return infer_state(problem, input, 2 * (int64_t)opd_element_bytes(input->dtype));
}

static const char *feature_name(int bit)
{
    return UINT64_C(1) << bit == OPD_FEATURE_STATE ? "state" : NULL;
}

const opd_schema lrn_ops[] = {
    SCHEMA("lrn", "x / (k + alpha * mean square of the nearby channels)^beta", SAVES_STATE,
           .attrs = attrs, .params_size = sizeof(opd_lrn_params), .infer = infer,
           .feature_name = feature_name),
    SCHEMA("lrn_grad", "lrn's gradient", READS_STATE, .attrs = attrs,
           .params_size = sizeof(opd_lrn_params), .infer = infer, .feature_name = feature_name,
           .gradient_of = "lrn"),
    {0}};
