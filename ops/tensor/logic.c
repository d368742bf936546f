/* compare and where. */
#include "../common/checks.h"

static const char *const comparisons[] = {"equal", "unequal", "less", "less_or_equal", NULL};
FUNCTION_FEATURES(comparison_name, comparisons)

static const opd_slot *const compare_inputs[] = {OPD_SLOT("a", 0), OPD_SLOT("b", 0), NULL};
static const opd_attr *const compare_attrs[] = {OPD_ATTR("function", OPD_ATTR_CHOICE,
                                                         .preset = "equal", .choices = comparisons,
                                                         .help = "with a NaN, only unequal holds"),
                                                NULL};
static const opd_slot *const where_inputs[] = {[OPD_WHERE_YES] = OPD_SLOT("yes", OPD_SLOT_IN_PLACE),
                                               [OPD_WHERE_NO] = OPD_SLOT("no", OPD_SLOT_IN_PLACE),
                                               [OPD_WHERE_CONDITION] =
                                                   OPD_SLOT("condition", OPD_SLOT_OWN_DTYPE),
                                               NULL};

static opd_status infer_broadcast(opd_problem *problem)
{
    opd_desc shape = *problem->inputs[0];
    TRY(broadcast_inputs(problem, &shape));
    opd_shape_like(problem->outputs[0], &shape);
    problem->flops = (double)opd_element_count(&shape);
    return check_unquantized(problem);
}

static opd_status infer_compare(opd_problem *problem)
{
    opd_compare_params *p = problem->params;
    *p = (opd_compare_params){sizeof *p, (opd_comparison)problem->attrs[0]->ints[0]};
    problem->features = OPD_FEATURE_FUNCTION(p->function);
    TRY(infer_broadcast(problem));
    problem->outputs[0]->dtype = OPD_BOOL;
    return OPD_OK;
}

static opd_status infer_where(opd_problem *problem)
{
    const opd_dtype dtype = problem->inputs[OPD_WHERE_CONDITION]->dtype;
    if (dtype != OPD_BOOL)
        return invalid("condition is %s, but must be bool", opd_dtype_name(dtype));
    return infer_broadcast(problem);
}

const opd_schema logic_ops[] = {
    SCHEMA("compare", "whether a relation holds between a and b, with broadcasting",
           .inputs = compare_inputs, .outputs = plain_output, .attrs = compare_attrs,
           .params_size = sizeof(opd_compare_params), .infer = infer_compare,
           .feature_name = comparison_name),
    SCHEMA("where", "yes where the condition holds and no elsewhere, with broadcasting",
           .inputs = where_inputs, .outputs = plain_output, .infer = infer_where),
    {0}};
