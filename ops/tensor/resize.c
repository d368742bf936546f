/* resize, whose ways of placing the output over the input are ONNX's. */
#include "../common/checks.h"

#include <inttypes.h>
#include <math.h>

static const char *const samplings[] = {"linear", "nearest", "nearest_up", "floor",
                                        "ceil",   "cubic",   NULL};

enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TENSORFLOW };
static const char *const placings[] = {"half_pixel",
                                       "half_pixel_symmetric",
                                       "pytorch_half_pixel",
                                       "align_corners",
                                       "asymmetric",
                                       "tf_half_pixel_for_nn",
                                       NULL};

enum { SIZES, SCALES, SAMPLING, COORDINATES, ANTIALIAS, CUBIC_SLOPE, EXCLUDE_OUTSIDE };
static const opd_attr *const attrs[] = {
    OPD_ATTR("sizes", OPD_ATTR_INTS, .max = OPD_MAX_ELEMENTS,
             .help = "the output's, one for each axis"),
    OPD_ATTR("scales", OPD_ATTR_FLOATS,
             .help = "one for each axis, if positions are not to follow from the sizes"),
    OPD_ATTR("sampling", OPD_ATTR_CHOICE, .preset = "nearest", .choices = samplings,
             .help = "nearest takes the lower of two that tie"),
    OPD_ATTR("coordinates", OPD_ATTR_CHOICE, .preset = "half_pixel", .choices = placings,
             .help = "where each output lies in the input"),
    OPD_ATTR("antialias", OPD_ATTR_BOOL, .preset = "false",
             .help = "widens a linear or cubic filter along the axes that shrink"),
    OPD_ATTR("cubic_slope", OPD_ATTR_FLOAT, .preset = "-0.75", .help = "at a distance of 1"),
    OPD_ATTR("exclude_outside", OPD_ATTR_BOOL, .preset = "false",
             .help = "a cubic or widened filter gives no weight to places past the ends"),
    NULL};
static const opd_slot *const inputs[] = {OPD_SLOT("input", 0), NULL};

/* A scale comes from a float, which holds 0.6 only roughly, and the error would move a position
 * that is whole, or half-way, to its neighbour. So it stands for the simplest fraction that rounds
 * to the same float. Returns that one's denominator, or 1 if it is not simple. */
static double denominator_of(double *scale)
{
    enum { LARGEST_DENOMINATOR = 1000 };
    for (int q = 1; q <= LARGEST_DENOMINATOR; q++)
        if ((float)(round(*scale * q) / q) == (float)*scale) {
            *scale = round(*scale * q);
            return q;
        }
    return 1;
}

/* `scale` is 0 if the sizes give it. */
static void place_axis(opd_resize_params *p, int a, int64_t placing, double in, double out,
                       double scale)
{
    p->numerator[a] = scale > 0 ? denominator_of(&scale) : in;
    p->denominator[a] = scale > 0 ? scale : out;
    p->stretch[a] = out > 0 ? fmax(p->numerator[a] / p->denominator[a], 1) : 1;
    const double length = scale > 0 ? in * scale / p->numerator[a] : out;
    p->offset[a] = placing == ALIGN_CORNERS || placing == ASYMMETRIC ? 0 : 0.5;
    p->shift[a] = placing == TENSORFLOW ? 0 : -p->offset[a];
    if (placing == SYMMETRIC)
        p->shift[a] += in / 2 * (1 - out / length);
    if (placing == ALIGN_CORNERS) {
        p->numerator[a] = in - 1;
        p->denominator[a] = out - 1;
    }
    const bool stays = in == out && length == out;
    if (stays || (out <= 1 && (placing == PYTORCH || placing == ALIGN_CORNERS))) {
        p->numerator[a] = stays;
        p->denominator[a] = 1;
        p->offset[a] = p->shift[a] = 0;
    }
}

/* Keeps the stretches only where they antialias. A filter's time grows with its stretch, which is
 * so held to what would leave one output. */
static opd_status read_filter(opd_problem *problem, opd_resize_params *p)
{
    const opd_desc *input = problem->inputs[0];
    const bool antialiases = problem->attrs[ANTIALIAS]->ints[0] &&
                             (p->sampling == OPD_LINEAR || p->sampling == OPD_CUBIC);
    p->cubic_slope = problem->attrs[CUBIC_SLOPE]->number;
    p->excludes_outside = problem->attrs[EXCLUDE_OUTSIDE]->ints[0];
    for (int a = 0; a < input->rank; a++) {
        p->stretch[a] = antialiases ? p->stretch[a] : 1;
        if (p->stretch[a] > 2 * (double)input->dims[a] + 1)
            return invalid("the scale of axis %d would leave less than one of its %" PRId64
                           " elements",
                           a, input->dims[a]);
        problem->features |= p->stretch[a] > 1 ? OPD_FEATURE_ANTIALIAS : 0;
    }
    return OPD_OK;
}

static opd_status infer(opd_problem *problem)
{
    const opd_value *sizes = problem->attrs[SIZES], *scales = problem->attrs[SCALES];
    const opd_desc *input = problem->inputs[0];
    opd_desc *output = problem->outputs[0];
    opd_resize_params *p = problem->params;
    if (sizes->count != input->rank || (scales->count && scales->count != input->rank))
        return invalid("input has shape %s, but there are %d sizes and %d scales",
                       opd_shape_text(input).text, sizes->count, scales->count);
    TRY(check_unquantized(problem));
    *p =
        (opd_resize_params){sizeof *p, .sampling = (opd_sampling)problem->attrs[SAMPLING]->ints[0]};
    opd_shape_like(output, input);
    for (int a = 0; a < input->rank; a++) {
        const double scale = scales->count ? scales->floats[a] : 0;
        if (scales->count && !(scale > 1e-30 && scale < 1e30))
            return invalid("scales has %g, but each must be positive and finite", scale);
        if (sizes->ints[a] && !input->dims[a])
            return invalid("axis %d is empty, and cannot grow to %" PRId64, a, sizes->ints[a]);
        output->dims[a] = sizes->ints[a];
        place_axis(p, a, problem->attrs[COORDINATES]->ints[0], (double)input->dims[a],
                   (double)output->dims[a], scale);
    }
    TRY(check_shape(output));
    problem->features = OPD_FEATURE_FUNCTION(p->sampling);
    problem->flops = (double)opd_element_count(output);
    return read_filter(problem, p);
}

static const char *feature_name(int bit)
{
    return UINT64_C(1) << bit == OPD_FEATURE_ANTIALIAS ? "antialias"
                                                       : function_feature_name(samplings, bit);
}

const opd_schema resize_ops[] = {SCHEMA("resize", "samples the input on another grid",
                                        .inputs = inputs, .outputs = plain_output, .attrs = attrs,
                                        .params_size = sizeof(opd_resize_params), .infer = infer,
                                        .feature_name = feature_name),
                                 {0}};
