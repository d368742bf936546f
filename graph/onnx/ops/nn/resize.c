#include "../../importer.h"

#include <math.h>
#include <string.h>

static const struct value *unless_empty(const struct value *value)
{
    return value && opd_element_count(&value->desc) ? value : NULL;
}

static int64_t whole_size(double size)
{
    if (!(size >= 0 && size <= (double)OPD_MAX_ELEMENTS))
        refuse("an axis would have the size %g", size);
    return (int64_t)size;
}

/* The one scale of all the axes, or 0 if each has its own. */
static double common_scale(const struct site *s, struct ints axes, const struct value *sizes)
{
    const char *policy = text_attr(s, "keep_aspect_ratio_policy", "stretch");
    double common = NAN;
    for (int64_t i = 0; i < axes.count; i++) {
        const double scale = constant_float(sizes, i) / (double)s->in[0]->desc.dims[axes.at[i]];
        common = strcmp(policy, "not_larger") == 0 ? fmin(common, scale) : fmax(common, scale);
    }
    return strcmp(policy, "stretch") == 0 ? 0 : common;
}

static const char *sampling_of(const struct site *s)
{
    if (strstr(text_attr(s, "mode", "nearest"), "linear"))
        return "linear";
    if (strcmp(text_attr(s, "mode", "nearest"), "cubic") == 0)
        return "cubic";
    const char *mode = text_attr(s, "nearest_mode", s->opset < 11 ? "floor" : "round_prefer_floor");
    return strcmp(mode, "round_prefer_floor") == 0  ? "nearest"
           : strcmp(mode, "round_prefer_ceil") == 0 ? "nearest_up"
                                                    : mode;
}

/* `scales` may be NULL. */
static struct value *resample(const struct site *s, struct value *x, const opd_desc *result,
                              const double *scales, const char *sampling)
{
    struct node *node = node_of(s->g, "resize", x);
    set_ints(s->g, node, "sizes", result->rank, result->dims);
    if (scales)
        set_floats(s->g, node, "scales", result->rank, scales);
    set_text(s->g, node, "sampling", sampling);
    set_text(s->g, node, "coordinates",
             text_attr(s, "coordinate_transformation_mode",
                       s->opset < 11 ? "asymmetric" : "half_pixel"));
    if (int_attr(s, "antialias", 0) || strcmp(sampling, "cubic") == 0) {
        set_int(s->g, node, "antialias", int_attr(s, "antialias", 0) != 0);
        set_int(s->g, node, "exclude_outside", int_attr(s, "exclude_outside", 0) != 0);
        set_float(s->g, node, "cubic_slope", float_attr(s, "cubic_coeff_a", -0.75));
    }
    return node_emit(s->g, node, result);
}

/* Opset 10 rounds up along the axes that shrink, and down along those that grow. */
static struct value *nearest_of_opset_10(const struct site *s, const opd_desc *result,
                                         const double *scales)
{
    struct value *x = s->in[0];
    for (int grows = 0; grows < 2; grows++) {
        opd_desc step = x->desc;
        double part[OPD_MAX_RANK];
        bool changes = false;
        for (int i = 0; i < step.rank; i++) {
            const bool in_part = grows ? scales[i] > 1 : scales[i] < 1;
            part[i] = in_part ? scales[i] : 1;
            step.dims[i] = in_part ? result->dims[i] : step.dims[i];
            changes |= in_part;
        }
        x = changes ? resample(s, x, &step, part, grows ? "floor" : "ceil") : x;
    }
    return x;
}

/* The filters have fast kernels for floats and bytes, so wider integers go through f64. */
static opd_dtype working_type(const struct site *s)
{
    const opd_dtype dtype = s->in[0]->desc.dtype;
    const bool filters = strcmp(sampling_of(s), "cubic") == 0 ||
                         (strcmp(sampling_of(s), "linear") == 0 && int_attr(s, "antialias", 0));
    return filters && (dtype == OPD_S32 || dtype == OPD_S64) ? OPD_F64 : dtype;
}

/* Upsample has its scales as an attribute before opset 9, and two of them before opset 7. */
static struct value *scales_attr(const struct site *s)
{
    const struct floats list = floats_attr(s, "scales");
    const float image[] = {1, 1, (float)float_attr(s, "height_scale", 1),
                           (float)float_attr(s, "width_scale", 1)};
    void *data = NULL;
    struct value *scales = constant_table(
        s->g, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, list.given ? list.count : (int64_t)COUNT(image)),
        &data);
    for (int64_t i = 0; i < scales->desc.dims[0]; i++)
        ((float *)data)[i] = list.given ? list.at[i] : image[i];
    return scales;
}

static struct value *resize(struct site *s)
{
    opd_desc result = s->in[0]->desc;
    s->opset = s->ours ? 10 : s->opset; /* Upsample is the Resize of that opset. */
    const struct value *by_scales =
        s->ours && !s->in[1] ? scales_attr(s) : unless_empty(fixed(s, s->opset < 11 ? 1 : 2));
    const struct value *by_sizes = unless_empty(fixed(s, 3));
    const struct value *given = by_sizes ? by_sizes : by_scales;
    const struct ints axes = axes_in(s, ints_attr(s, "axes"), result.rank, result.rank);
    if (!given || (by_sizes && by_scales) || opd_element_count(&given->desc) != axes.count)
        refuse("it needs either scales or sizes, with one for each of %d axes", (int)axes.count);

    const double common = by_sizes ? common_scale(s, axes, by_sizes) : 0;
    double scales[OPD_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    for (int64_t i = 0; i < axes.count; i++) {
        const int64_t axis = axes.at[i];
        const double in = (double)result.dims[axis], number = constant_float(given, i);
        scales[axis] = by_scales ? number : common;
        /* In floats, 10 times 0.7 is 7, as the exporter meant. */
        result.dims[axis] = whole_size(by_scales ? (float)(in * number)
                                       : common  ? common * in + 0.5
                                                 : number);
    }
    if (s->opset < 11 && by_scales && strcmp(sampling_of(s), "floor") == 0)
        return nearest_of_opset_10(s, &result, scales);
    result.dtype = working_type(s);
    struct value *x = resample(s, cast(s->g, s->in[0], result.dtype), &result,
                               by_scales || common ? scales : NULL, sampling_of(s));
    return converted(s->g, x, s->in[0]->desc.dtype);
}

const struct importer resize_importers[] = {
    {"Resize", resize, 1, 4,
     "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
     "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
     "align_corners|asymmetric|tf_half_pixel_for_nn "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
     .fixed_inputs = FROM_INPUT(1), .spare_inputs = 1 << 1},
    {"Upsample", resize, 1, 2, "mode=nearest|linear|bilinear scales height_scale width_scale",
     "upsample", .fixed_inputs = FROM_INPUT(1)},
    {0}};
