/* nonzero and suppress, whose results have a length that depends on the values. */
#include "../common/checks.h"

#include <math.h>

static const opd_slot *const nonzero_inputs[] = {OPD_SLOT("input", 0), NULL};
static const opd_slot *const suppress_inputs[] = {[OPD_SUPPRESS_BOXES] = OPD_SLOT("boxes", 0),
                                                  [OPD_SUPPRESS_SCORES] = OPD_SLOT("scores", 0),
                                                  NULL};
static const opd_slot *const outputs[] = {
    [OPD_FOUND] = OPD_SLOT("found", 0), [OPD_FOUND_COUNT] = OPD_SLOT("count", 0), NULL};

enum { LIMIT, IOU_THRESHOLD, SCORE_THRESHOLD };
static const opd_attr *const suppress_attrs[] = {
    OPD_ATTR("limit", OPD_ATTR_INT, .max = INT64_MAX,
             .help = "on the boxes kept for an image and class"),
    OPD_ATTR("iou_threshold", OPD_ATTR_FLOAT, .preset = "0.5",
             .help = "the most that two kept boxes overlap"),
    OPD_ATTR("score_threshold", OPD_ATTR_FLOAT, .help = "a box needs a score above this"), NULL};

static opd_status give_outputs(opd_problem *problem, const opd_desc *found)
{
    opd_shape_like(problem->outputs[OPD_FOUND], found);
    opd_shape_like(problem->outputs[OPD_FOUND_COUNT], OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 1));
    return check_unquantized(problem);
}

static opd_status infer_nonzero(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[0];
    if (input->dtype != OPD_BOOL)
        return invalid("input is %s, but must be bool", opd_dtype_name(input->dtype));
    return give_outputs(problem, OPD_DESC(OPD_S64, OPD_ROW_MAJOR, opd_element_count(input)));
}

static opd_status infer_suppress(opd_problem *problem)
{
    const opd_desc *scores = problem->inputs[OPD_SUPPRESS_SCORES];
    const opd_value *limit = problem->attrs[LIMIT], *least = problem->attrs[SCORE_THRESHOLD];
    if (scores->rank != 3)
        return invalid("scores has shape %s, but needs images, classes and boxes",
                       opd_shape_text(scores).text);
    TRY(check_float(scores, "scores"));
    opd_suppress_params *p = problem->params;
    *p = (opd_suppress_params){sizeof *p,
                               scores->dims[0],
                               scores->dims[1],
                               scores->dims[2],
                               .iou_threshold = problem->attrs[IOU_THRESHOLD]->number,
                               .score_threshold = least->count ? least->number : -INFINITY};
    p->limit = limit->count && limit->ints[0] < p->boxes ? limit->ints[0] : p->boxes;
    if (!(p->iou_threshold >= 0 && p->iou_threshold <= 1))
        return invalid("iou_threshold is %g, but must be from 0 to 1", p->iou_threshold);
    TRY(check_is(problem->inputs[OPD_SUPPRESS_BOXES], "boxes",
                 OPD_DESC(scores->dtype, OPD_ROW_MAJOR, p->images, p->boxes, 4)));
    return give_outputs(problem,
                        OPD_DESC(OPD_S64, OPD_ROW_MAJOR, p->limit * p->images * p->classes, 3));
}

const opd_schema find_ops[] = {
    SCHEMA("nonzero", "the numbers of the true elements, and their count", .inputs = nonzero_inputs,
           .outputs = outputs, .infer = infer_nonzero),
    SCHEMA("suppress", "non-maximum suppression: the best boxes that do not overlap",
           .inputs = suppress_inputs, .outputs = outputs, .attrs = suppress_attrs,
           .params_size = sizeof(opd_suppress_params), .infer = infer_suppress),
    {0}};
