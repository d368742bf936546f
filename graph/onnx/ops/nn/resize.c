#include "../../importer.h"

#include <math.h>
#include <string.h>

static struct value *unless_empty(const struct site *s, int input)
{
    return known(s, input) && count_of(s->in[input]) ? s->in[input] : NULL;
}

static int64_t whole_size(double size)
{
    if (!(size >= 0 && size <= (double)OPD_MAX_ELEMENTS))
        refuse("an axis would have the size %g", size);
    return (int64_t)size;
}

struct fitting {
    bool shrinks;
    int count, given[OPD_MAX_RANK], asked[OPD_MAX_RANK]; /* Slots. */
};

/* Gives the bits of the one f64 scale, and then the sizes. */
static void fit_slots(const void *user, const int64_t *sizes, int64_t *results)
{
    const struct fitting *f = user;
    double common = NAN;
    for (int i = 0; i < f->count; i++) {
        const double scale = (double)sizes[f->asked[i]] / (double)sizes[f->given[i]];
        common = f->shrinks ? fmin(common, scale) : fmax(common, scale);
    }
    results[0] = bits_of_double(common);
    for (int i = 0; i < f->count; i++)
        results[1 + i] = whole_size(common ? common * (double)sizes[f->given[i]] + 0.5
                                           : (double)sizes[f->asked[i]]);
}

/* For a policy that keeps the aspect ratio. `result` has the sizes that were asked for. */
static struct size fit_sizes(const struct site *s, struct ints axes, struct shape *result)
{
    struct graph *g = s->g;
    struct fitting f = {strcmp(text_attr(s, "keep_aspect_ratio_policy", ""), "not_larger") == 0,
                        .count = (int)axes.count};
    bool is_open = false;
    for (int i = 0; i < f.count; i++) {
        const struct size given = s->in[0]->shape.dims[axes.at[i]],
                          asked = result->dims[axes.at[i]];
        f.given[i] = size_slot(g->sizes, given);
        f.asked[i] = size_slot(g->sizes, asked);
        is_open |= !is_fixed(given) || !is_fixed(asked);
    }
    struct size fitted[1 + OPD_MAX_RANK] = {{0}};
    int64_t numbers[1 + OPD_MAX_RANK];
    if (is_open)
        size_call(g->sizes, fit_slots, KEEP(g->home, f), 1 + f.count, fitted);
    else
        fit_slots(&f, sizes_now(g->sizes), numbers);
    for (int i = 0; !is_open && i <= f.count; i++)
        fitted[i] = SIZE(numbers[i]);
    for (int i = 0; i < f.count; i++)
        result->dims[axes.at[i]] = fitted[1 + i];
    return fitted[0];
}

/* In floats, 10 times 0.7 is 7, as the exporter meant. */
static int64_t scaled(int64_t size, int64_t scale_bits)
{
    return whole_size((float)((double)size * float_of_bits(scale_bits)));
}

static void scale_slots(const void *slots, const int64_t *sizes, int64_t *result)
{
    *result = scaled(sizes[((const int *)slots)[0]], sizes[((const int *)slots)[1]]);
}

/* `scale` has the bits of an f32. */
static struct size scaled_size(struct graph *g, struct size size, struct size scale)
{
    enum { EXACT_IN_F32 = 1 << 24 };
    if (is_fixed(size) && is_fixed(scale))
        return SIZE(scaled(pinned(size), pinned(scale)));
    const float factor = is_fixed(scale) ? float_of_bits(pinned(scale)) : 0;
    if (factor >= 1 && factor <= EXACT_IN_F32 && factor == truncf(factor) &&
        !is_less(EXACT_IN_F32 / (int64_t)factor, size))
        return times(size, (int64_t)factor);
    const int slots[] = {size_slot(g->sizes, size), size_slot(g->sizes, scale)};
    size_call(g->sizes, scale_slots, KEEP(g->home, slots), 1, &size);
    return size;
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

/* A `resize` with no scales yet. */
static struct node *resampling(const struct site *s, struct value *x, const struct shape *result,
                               const char *sampling)
{
    struct node *node = node_of(s->g, "resize", x);
    set_sizes(s->g, node, "sizes", result->rank, result->dims);
    set_text(s->g, node, "sampling", sampling);
    set_text(s->g, node, "coordinates",
             text_attr(s, "coordinate_transformation_mode",
                       s->opset < 11 ? "asymmetric" : "half_pixel"));
    if (int_attr(s, "antialias", 0) || strcmp(sampling, "cubic") == 0) {
        set_int(s->g, node, "antialias", int_attr(s, "antialias", 0) != 0);
        set_int(s->g, node, "exclude_outside", int_attr(s, "exclude_outside", 0) != 0);
        set_float(s->g, node, "cubic_slope", float_attr(s, "cubic_coeff_a", -0.75));
    }
    return node;
}

/* Whether each output is its own input, as when a detector is given the size that it scales to. */
static bool keeps_all(const struct site *s, const struct shape *from, const struct shape *to)
{
    bool keeps =
        strcmp(text_attr(s, "coordinate_transformation_mode", ""), "tf_half_pixel_for_nn") != 0 &&
        strcmp(sampling_of(s), "cubic") != 0;
    for (int i = 0; i < from->rank; i++)
        keeps &= is_surely(from->dims[i], to->dims[i]);
    return keeps;
}

static struct value *resample_by(const struct site *s, struct value *x, const struct shape *result,
                                 const struct size *scales, const char *sampling)
{
    struct node *node = resampling(s, x, result, sampling);
    set_sizes(s->g, node, "scales", result->rank, scales)->bits_of = OPD_F32;
    return node_emit(s->g, node, result);
}

/* Opset 10 rounds up along the axes that shrink, and down along those that grow. Floats that are
 * not negative compare as their bits do. */
static struct value *nearest_of_opset_10(const struct site *s, const struct shape *result,
                                         const struct size *scales)
{
    const struct size one = SIZE(bits_of_float(1));
    struct value *x = s->in[0];
    for (int grows = 0; grows < 2; grows++) {
        struct shape step = x->shape;
        struct size part[OPD_MAX_RANK];
        bool changes = false;
        for (int i = 0; i < step.rank; i++) {
            const bool in_part = grows ? is_less(one, scales[i]) : is_less(scales[i], one);
            part[i] = in_part ? scales[i] : one;
            step.dims[i] = in_part ? result->dims[i] : step.dims[i];
            changes |= in_part;
        }
        x = changes ? resample_by(s, x, &step, part, grows ? "floor" : "ceil") : x;
    }
    return x;
}

/* The filters have fast kernels for floats and bytes, so wider integers go through f64. */
static opd_dtype working_type(const struct site *s)
{
    const opd_dtype dtype = s->in[0]->shape.dtype;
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
    for (int64_t i = 0; i < count_of(scales); i++)
        ((float *)data)[i] = list.given ? list.at[i] : image[i];
    return scales;
}

static bool crops(const struct site *s)
{
    return strcmp(text_attr(s, "coordinate_transformation_mode", ""), "tf_crop_and_resize") == 0;
}

static struct value *to_scales(const struct site *s, struct value *x, struct ints axes,
                               struct value *given)
{
    struct shape result = x->shape;
    struct size scales[OPD_MAX_RANK];
    given = converted(s->g, given, OPD_F32);
    for (int i = 0; i < OPD_MAX_RANK; i++)
        scales[i] = SIZE(bits_of_float(1));
    for (int64_t i = 0; i < axes.count; i++) {
        const int64_t axis = axes.at[i];
        scales[axis] = element_at(given, i);
        result.dims[axis] = scaled_size(s->g, result.dims[axis], scales[axis]);
    }
    if (crops(s))
        return crop_and_resize(s, axes, &result, sampling_of(s));
    if (s->opset < 11 && strcmp(sampling_of(s), "floor") == 0)
        return nearest_of_opset_10(s, &result, scales);
    return resample_by(s, x, &result, scales, sampling_of(s));
}

static struct value *to_sizes(const struct site *s, struct value *x, struct ints axes)
{
    const bool stretches =
        strcmp(text_attr(s, "keep_aspect_ratio_policy", "stretch"), "stretch") == 0;
    struct shape result = x->shape;
    for (int64_t i = 0; i < axes.count; i++)
        result.dims[axes.at[i]] = element_at(cast(s->g, s->in[3], OPD_S64), i);
    const struct size scale = stretches || !axes.count ? SIZE(0) : fit_sizes(s, axes, &result);
    if (crops(s))
        return crop_and_resize(s, axes, &result, sampling_of(s));
    if (stretches && keeps_all(s, &x->shape, &result))
        return x;
    struct node *node = resampling(s, x, &result, sampling_of(s));
    if (!is_equal(scale, 0)) {
        struct size scales[OPD_MAX_RANK];
        for (int i = 0; i < result.rank; i++)
            scales[i] = axis_bits(axes) >> i & 1 ? scale : SIZE(bits_of_double(1));
        set_sizes(s->g, node, "scales", result.rank, scales)->bits_of = OPD_F64;
    }
    return node_emit(s->g, node, &result);
}

static struct value *resize(struct site *s)
{
    const int rank = s->in[0]->shape.rank;
    s->opset = s->ours ? 10 : s->opset; /* Upsample is the Resize of that opset. */
    struct value *by_scales =
        s->ours && !s->in[1] ? scales_attr(s) : unless_empty(s, s->opset < 11 ? 1 : 2);
    const struct value *by_sizes = unless_empty(s, 3), *given = by_sizes ? by_sizes : by_scales;
    const struct ints axes = axes_in(s, ints_attr(s, "axes"), rank, rank);
    if (!given || (by_sizes && by_scales) || count_of(given) != axes.count)
        refuse("it needs either scales or sizes, with one for each of %d axes", (int)axes.count);
    struct value *x = cast(s->g, s->in[0], working_type(s));
    x = by_scales ? to_scales(s, x, axes, by_scales) : to_sizes(s, x, axes);
    return converted(s->g, x, s->in[0]->shape.dtype);
}

const struct importer resize_importers[] = {
    {"Resize", resize, 1, 4,
     "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
     "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
     "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
     .fixed_inputs = FROM_INPUT(1), .spare_inputs = 1 << 1},
    {"Upsample", resize, 1, 2, "mode=nearest|linear|bilinear scales height_scale width_scale",
     "upsample", .fixed_inputs = FROM_INPUT(1)},
    {0}};
