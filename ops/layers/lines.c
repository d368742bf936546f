/* softmax, log_softmax and normalize. */
#include "../common/checks.h"
#include "../common/int8.h"

enum { AXIS, EPSILON, RMS };
static const opd_attr *const softmax_attrs[] = {
    OPD_ATTR("axis", OPD_ATTR_INT, .preset = "-1", .help = "along which it sums"), NULL};
static const opd_attr *const normalize_attrs[] = {
    OPD_ATTR("axis", OPD_ATTR_INT, .preset = "-1", .help = "the first of the axes that it covers"),
    OPD_ATTR("epsilon", OPD_ATTR_FLOAT, .preset = "1e-5", .help = "added to the variance"),
    OPD_ATTR("rms", OPD_ATTR_BOOL, .preset = "false", .help = "takes the mean to be 0"), NULL};

static opd_status read_lines(opd_problem *problem, bool to_last_axis)
{
    const opd_desc *input = problem->inputs[0];
    opd_line_params *p = problem->params;
    p->size = sizeof *p;
    TRY(read_axis_of(input, problem->attrs[AXIS]->ints[0], &p->first_axis));
    p->last_axis = to_last_axis ? input->rank - 1 : p->first_axis;
    p->outer = opd_span(input, 0, p->first_axis);
    p->length = opd_span(input, p->first_axis, p->last_axis + 1);
    p->inner = opd_span(input, p->last_axis + 1, input->rank);
    return OPD_OK;
}

static opd_status infer_softmax(opd_problem *problem)
{
    opd_desc result = *problem->inputs[0];
    TRY(read_lines(problem, false));
    if (!opd_is_int8(result.dtype) || !result.quant_count)
        return infer_like_input(problem);
    TRY(check_bytes(&result, "input", PER_TENSOR));
    TRY(check_byte_output(problem));
    result.dtype = problem->outputs[0]->dtype;
    opd_shape_like(problem->outputs[0], &result);
    problem->flops = (double)opd_element_count(&result);
    return OPD_OK;
}

static opd_status infer_log_softmax(opd_problem *problem)
{
    TRY(read_lines(problem, false));
    return infer_like_input(problem);
}

static opd_status infer_normalize(opd_problem *problem)
{
    opd_line_params *p = problem->params;
    p->epsilon = problem->attrs[EPSILON]->floats[0];
    if (!(p->epsilon >= 0))
        return invalid("epsilon is %g, but must be 0 or more", p->epsilon);
    TRY(read_lines(problem, true));
    problem->features = problem->attrs[RMS]->ints[0] ? OPD_FEATURE_RMS : 0;
    return infer_like_input(problem);
}

static const char *normalize_feature(int bit)
{
    return UINT64_C(1) << bit == OPD_FEATURE_RMS ? "rms" : NULL;
}

#define LINES .inputs = plain_input, .outputs = plain_output, .params_size = sizeof(opd_line_params)

const opd_schema line_ops[] = {
    SCHEMA("softmax", "exp(x) over the sum of those along an axis", LINES, .attrs = softmax_attrs,
           .infer = infer_softmax, .get_expected_kernel_type = int8_kernel_type),
    SCHEMA("log_softmax", "the logarithm of softmax", LINES, .attrs = softmax_attrs,
           .infer = infer_log_softmax),
    SCHEMA("normalize", "a mean of 0 and a variance of 1 over the last axes", LINES,
           .attrs = normalize_attrs, .infer = infer_normalize, .feature_name = normalize_feature),
    {0}};
