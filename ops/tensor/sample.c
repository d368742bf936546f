/* grid_sample and roi_align, which read an image at positions that are data too. */
#include "../common/checks.h"

static const char *const interpolations[] = {"linear", "nearest", "cubic", NULL};
static const char *const outsides[] = {"zeros", "border", "reflection", NULL};
static const char *const modes[] = {"avg", "max", NULL};
FUNCTION_FEATURES(interpolation_name, interpolations)

static const opd_slot *const grid_inputs[] = {[OPD_SAMPLED_INPUT] =
                                                  OPD_SLOT("input", OPD_SLOT_IMAGE),
                                              [OPD_SAMPLED_AT] = OPD_SLOT("grid", 0),
                                              NULL};
static const opd_slot *const roi_inputs[] = {
    [OPD_SAMPLED_INPUT] = OPD_SLOT("input", OPD_SLOT_IMAGE),
    [OPD_SAMPLED_AT] = OPD_SLOT("boxes", 0),
    [OPD_SAMPLED_IMAGES] = OPD_SLOT("images", OPD_SLOT_OWN_DTYPE),
    NULL};
static const opd_slot *const outputs[] = {OPD_SLOT("output", OPD_SLOT_IMAGE), NULL};

enum { INTERPOLATION, OUTSIDE, ALIGN_CORNERS };
static const opd_attr *const grid_attrs[] = {
    OPD_ATTR("interpolation", OPD_ATTR_CHOICE, .preset = "linear", .choices = interpolations,
             .help = "between the pixels"),
    OPD_ATTR("outside", OPD_ATTR_CHOICE, .preset = "zeros", .choices = outsides,
             .help = "what lies beyond the edges"),
    OPD_ATTR("align_corners", OPD_ATTR_BOOL, .preset = "false",
             .help = "-1 and 1 are the outer pixels' centres"),
    NULL};

enum { SIZES, MODE, SCALE, SAMPLES, HALF_PIXEL };
static const opd_attr *const roi_attrs[] = {
    OPD_ATTR("sizes", OPD_ATTR_INTS, .preset = "1,1", .min = 1, .max = INT32_MAX,
             .help = "the output's height and width"),
    OPD_ATTR("mode", OPD_ATTR_CHOICE, .preset = "avg", .choices = modes,
             .help = "of a bin's samples"),
    OPD_ATTR("scale", OPD_ATTR_FLOAT, .preset = "1", .help = "from the boxes' units to pixels"),
    OPD_ATTR("samples", OPD_ATTR_INT, .preset = "0", .max = OPD_MOST_SAMPLES,
             .help = "along a bin's side; 0 follows its length"),
    OPD_ATTR("half_pixel", OPD_ATTR_BOOL, .preset = "true", .help = "a pixel's centre is at 0.5"),
    NULL};

static opd_status check_image(const opd_problem *problem, int axes)
{
    TRY(check_rank(problem->inputs[OPD_SAMPLED_INPUT], "input", axes, 2));
    TRY(check_float(problem->inputs[OPD_SAMPLED_INPUT], "input"));
    return check_unquantized(problem);
}

static opd_status infer_grid(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_SAMPLED_INPUT],
                   *grid = problem->inputs[OPD_SAMPLED_AT];
    const int axes = input->rank < 3 || input->rank > 2 + OPD_AXES ? 2 : input->rank - 2;
    TRY(check_image(problem, axes));
    opd_desc wanted = *input, *output = problem->outputs[0];
    opd_shape_like(output, input);
    for (int a = 0; a < axes; a++)
        output->dims[2 + a] = wanted.dims[1 + a] = grid->dims[1 + a];
    wanted.dims[1 + axes] = axes;
    TRY(check_is(grid, "grid", &wanted));
    TRY(check_shape(output));
    opd_grid_params *p = problem->params;
    *p = (opd_grid_params){sizeof *p, (opd_interpolation)problem->attrs[INTERPOLATION]->ints[0],
                           (opd_outside)problem->attrs[OUTSIDE]->ints[0],
                           problem->attrs[ALIGN_CORNERS]->ints[0]};
    problem->features = OPD_FEATURE_FUNCTION(p->interpolation);
    problem->flops = (double)opd_element_count(output) * (2 << axes);
    return OPD_OK;
}

static opd_status infer_roi(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_SAMPLED_INPUT],
                   *boxes = problem->inputs[OPD_SAMPLED_AT];
    const opd_value *const *attrs = problem->attrs;
    const int64_t count = boxes->dims[0];
    TRY(check_image(problem, 2));
    TRY(check_is(boxes, "boxes", OPD_DESC(input->dtype, OPD_ROW_MAJOR, count, 4)));
    TRY(check_is(problem->inputs[OPD_SAMPLED_IMAGES], "images",
                 OPD_DESC(OPD_S64, OPD_ROW_MAJOR, count)));
    if (attrs[SIZES]->count != 2)
        return invalid("there are %d sizes, but it needs a height and a width",
                       attrs[SIZES]->count);
    opd_shape_like(problem->outputs[0], OPD_DESC(input->dtype, OPD_ROW_MAJOR, count, input->dims[1],
                                                 attrs[SIZES]->ints[0], attrs[SIZES]->ints[1]));
    TRY(check_shape(problem->outputs[0]));
    opd_roi_params *p = problem->params;
    *p = (opd_roi_params){sizeof *p, attrs[SCALE]->number, attrs[SAMPLES]->ints[0],
                          attrs[HALF_PIXEL]->ints[0]};
    problem->features = attrs[MODE]->ints[0] ? OPD_FEATURE_MAX : OPD_FEATURE_AVERAGE;
    /* Two samples along each side are usual, and each has four pixels. */
    problem->flops = (double)opd_element_count(problem->outputs[0]) * 2 * 4 * 4;
    return OPD_OK;
}

static const char *mode_name(int bit)
{
    const uint64_t feature = UINT64_C(1) << bit;
    return feature == OPD_FEATURE_AVERAGE ? modes[0] : feature == OPD_FEATURE_MAX ? modes[1] : NULL;
}

const opd_schema sample_ops[] = {
    SCHEMA("grid_sample", "an image, read at the positions in a grid", .inputs = grid_inputs,
           .outputs = outputs, .attrs = grid_attrs, .params_size = sizeof(opd_grid_params),
           .infer = infer_grid, .feature_name = interpolation_name),
    SCHEMA("roi_align", "boxes of an image, each pooled to one size", .inputs = roi_inputs,
           .outputs = outputs, .attrs = roi_attrs, .params_size = sizeof(opd_roi_params),
           .infer = infer_roi, .feature_name = mode_name),
    {0}};
