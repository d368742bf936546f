#include "../common/checks.h"

static const char *const distributions[] = {"uniform", "normal", NULL};
FUNCTION_FEATURES(distribution_name, distributions)

static const opd_slot *const inputs[] = {OPD_SLOT("key", 0), NULL};

enum { COUNT, DISTRIBUTION, STREAM };
static const opd_attr *const attrs[] = {
    OPD_ATTR("count", OPD_ATTR_INT, .max = OPD_MAX_ELEMENTS, .required = true,
             .help = "of the numbers"),
    OPD_ATTR("distribution", OPD_ATTR_CHOICE, .preset = "uniform", .choices = distributions,
             .help = "from 0 up to 1, or with a mean of 0 and a variance of 1"),
    OPD_ATTR("stream", OPD_ATTR_INT, .preset = "0", .help = "tells apart those that share a key"),
    NULL};

static opd_status infer(opd_problem *problem)
{
    const opd_value *const *given = problem->attrs;
    opd_random_params *p = problem->params;
    *p = (opd_random_params){sizeof *p, (opd_distribution)given[DISTRIBUTION]->ints[0],
                             given[STREAM]->ints[0]};
    TRY(check_is(problem->inputs[0], "key", OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 2)));
    opd_shape_like(problem->outputs[0], OPD_DESC(OPD_F32, OPD_ROW_MAJOR, given[COUNT]->ints[0]));
    problem->features = OPD_FEATURE_FUNCTION(p->distribution);
    return check_unquantized(problem);
}

const opd_schema random_ops[] = {
    SCHEMA("random", "uniform or normal numbers that follow from a key", .inputs = inputs,
           .outputs = plain_output, .attrs = attrs, .params_size = sizeof(opd_random_params),
           .infer = infer, .feature_name = distribution_name),
    {0}};
