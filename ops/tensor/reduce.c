/* reduce, cumsum and top_k: lines of any type. */
#include "../common/checks.h"

#include <inttypes.h>

static const char *const reductions[] = {"sum", "sum_of_squares", "product", "max", "min", NULL};
FUNCTION_FEATURES(reduction_name, reductions)

#define AXIS_ATTR(text) OPD_ATTR("axis", OPD_ATTR_INT, .preset = "-1", .help = (text))

enum { AXIS, LAST_AXIS, FUNCTION };
static const opd_attr *const reduce_attrs[] = {
    AXIS_ATTR("the first of the axes that it covers"),
    OPD_ATTR("last_axis", OPD_ATTR_INT, .help = "the last of them, if there are several"),
    OPD_ATTR("function", OPD_ATTR_CHOICE, .preset = "sum", .choices = reductions,
             .help = "of each line's elements"),
    NULL};
enum { MULTIPLIES = AXIS + 1 };
static const opd_attr *const cumsum_attrs[] = {
    AXIS_ATTR("along which it sums"),
    OPD_ATTR("product", OPD_ATTR_BOOL, .preset = "false", .help = "multiplies instead"), NULL};
enum { K = AXIS + 1, SMALLEST };
static const opd_attr *const top_attrs[] = {
    AXIS_ATTR("along which it ranks"),
    OPD_ATTR("k", OPD_ATTR_INT, .preset = "1", .max = OPD_MAX_ELEMENTS,
             .help = "how many it keeps"),
    OPD_ATTR("smallest", OPD_ATTR_BOOL, .preset = "false", .help = "false keeps the largest"),
    NULL};

static const opd_slot *const inputs[] = {OPD_SLOT("input", 0), NULL};
static const opd_slot *const top_outputs[] = {
    [OPD_TOP_VALUES] = OPD_SLOT("values", 0), [OPD_TOP_INDICES] = OPD_SLOT("indices", 0), NULL};

struct reduce_storage {
    opd_reduce_params params;
    opd_line_params lines;
};

struct top_storage {
    opd_top_params params;
    opd_line_params lines;
};

/* Reads the axes that a line covers, and gives the first output the input's shape. */
static opd_status read_lines(opd_problem *problem, const opd_value *last, opd_line_params *p)
{
    const opd_desc *input = problem->inputs[0];
    if (input->dtype == OPD_BOOL)
        return invalid("input is bool, but must be a number");
    p->size = sizeof *p;
    TRY(read_axis_of(input, problem->attrs[AXIS]->ints[0], &p->first_axis));
    TRY(read_axis_of(input, last->count ? last->ints[0] : p->first_axis, &p->last_axis));
    if (p->last_axis < p->first_axis)
        return invalid("last_axis is %d, which is before axis %d", p->last_axis, p->first_axis);
    p->outer = opd_span(input, 0, p->first_axis);
    p->length = opd_span(input, p->first_axis, p->last_axis + 1);
    p->inner = opd_span(input, p->last_axis + 1, input->rank);
    opd_shape_like(problem->outputs[0], input);
    problem->flops = (double)opd_element_count(input);
    return check_unquantized(problem);
}

static opd_status infer_reduce(opd_problem *problem)
{
    struct reduce_storage *s = problem->params;
    TRY(read_lines(problem, problem->attrs[LAST_AXIS], &s->lines));
    if (!s->lines.length)
        return invalid("input has shape %s, so its lines are empty",
                       opd_shape_text(problem->inputs[0]).text);
    for (int axis = s->lines.first_axis; axis <= s->lines.last_axis; axis++)
        problem->outputs[0]->dims[axis] = 1;
    s->params = (opd_reduce_params){sizeof s->params,
                                    (opd_reduction)problem->attrs[FUNCTION]->ints[0], &s->lines};
    problem->features = OPD_FEATURE_FUNCTION(s->params.function);
    return OPD_OK;
}

static const char *cumsum_feature(int bit)
{
    return UINT64_C(1) << bit == OPD_FEATURE_PRODUCT ? "product" : NULL;
}

static opd_status infer_cumsum(opd_problem *problem)
{
    problem->features = problem->attrs[MULTIPLIES]->ints[0] ? OPD_FEATURE_PRODUCT : 0;
    return read_lines(problem, problem->attrs[AXIS], problem->params);
}

static opd_status infer_top(opd_problem *problem)
{
    struct top_storage *s = problem->params;
    s->params = (opd_top_params){sizeof s->params, problem->attrs[K]->ints[0],
                                 problem->attrs[SMALLEST]->ints[0], &s->lines};
    TRY(read_lines(problem, problem->attrs[AXIS], &s->lines));
    if (s->params.k > s->lines.length)
        return invalid("k is %" PRId64 ", but axis %d has the size %" PRId64, s->params.k,
                       s->lines.first_axis, s->lines.length);
    problem->outputs[OPD_TOP_VALUES]->dims[s->lines.first_axis] = s->params.k;
    opd_shape_like(problem->outputs[OPD_TOP_INDICES], problem->outputs[OPD_TOP_VALUES]);
    problem->outputs[OPD_TOP_INDICES]->dtype = OPD_S64;
    return OPD_OK;
}

const opd_schema reduce_ops[] = {
    SCHEMA("reduce", "the sum, product, largest or smallest over neighbouring axes",
           .inputs = inputs, .outputs = plain_output, .attrs = reduce_attrs,
           .params_size = sizeof(struct reduce_storage), .infer = infer_reduce,
           .feature_name = reduction_name),
    SCHEMA("cumsum", "running sums along an axis", .inputs = plain_input, .outputs = plain_output,
           .attrs = cumsum_attrs, .params_size = sizeof(opd_line_params), .infer = infer_cumsum,
           .feature_name = cumsum_feature),
    SCHEMA("top_k", "the largest or smallest along an axis, in order, and their places",
           .inputs = inputs, .outputs = top_outputs, .attrs = top_attrs,
           .params_size = sizeof(struct top_storage), .infer = infer_top),
    {0}};
