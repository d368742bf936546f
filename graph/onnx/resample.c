/* Resize with a cubic or an antialiasing filter. Along an axis, each output is a weighted sum of a
 * few inputs: a gather, a product with a table, and a sum. */
#include "importer.h"

#include <math.h>
#include <string.h>

struct filter {
    bool is_cubic, excludes_outside;
    double a;      /* The cubic's slope at 1. */
    double shrink; /* 1, or the scale if the filter widens to antialias. */
};

static double position_of(const struct site *s, double out, double in_size, double out_size,
                          double scale)
{
    const char *mode = text_attr(s, "coordinate_transformation_mode", "half_pixel");
    const double centred = (out + 0.5) / scale - 0.5;
    if (strcmp(mode, "align_corners") == 0)
        return out_size > 1 ? out * (in_size - 1) / (out_size - 1) : 0;
    if (strcmp(mode, "asymmetric") == 0)
        return out / scale;
    if (strcmp(mode, "half_pixel_symmetric") == 0)
        return centred + (in_size - out_size / scale) / 2;
    if (strcmp(mode, "tf_half_pixel_for_nn") == 0)
        return centred + 0.5;
    return strcmp(mode, "pytorch_half_pixel") == 0 && out_size == 1 ? 0 : centred;
}

/* Keys's cubic, or a triangle. */
static double weight_of(const struct filter *f, double distance)
{
    const double d = fabs(distance) * f->shrink;
    if (!f->is_cubic)
        return fmax(1 - d, 0);
    return d < 1   ? ((f->a + 2) * d - f->a - 3) * d * d + 1
           : d < 2 ? f->a * (d - 1) * (d - 2) * (d - 2)
                   : 0;
}

/* The tables are [taps][outputs], and these point at one output's column. */
static void fill_taps(const struct filter *f, double at, double last, const opd_desc *table,
                      int64_t *indices, double *weights)
{
    const int64_t taps = table->dims[0], stride = table->dims[1];
    const double first = floor(at) + 1 - (double)taps / 2;
    double total = 0;
    for (int64_t t = 0; t < taps; t++) {
        const double in = first + (double)t, inside = fmin(fmax(in, 0), last);
        indices[t * stride] = (int64_t)inside;
        total += weights[t * stride] =
            f->excludes_outside && in != inside ? 0 : weight_of(f, in - at);
    }
    for (int64_t t = 0; total != 0 && t < taps; t++)
        weights[t * stride] /= total;
}

struct value *filter_axis(const struct site *s, struct value *x, int axis, int64_t size,
                          double scale)
{
    struct graph *g = s->g;
    const double in_size = (double)x->desc.dims[axis];
    const struct filter f = {
        strcmp(text_attr(s, "mode", ""), "cubic") == 0, int_attr(s, "exclude_outside", 0),
        float_attr(s, "cubic_coeff_a", -0.75), int_attr(s, "antialias", 0) ? fmin(scale, 1) : 1};
    if (!(scale > 1e-12 && scale < 1e12))
        refuse("axis %d would have the scale %g", axis, scale);
    const opd_desc *table =
        OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 2 * (int64_t)ceil((1 + f.is_cubic) / f.shrink), size);
    void *index_data = NULL, *weight_data = NULL;
    struct value *indices = constant_table(g, table, &index_data);
    struct value *weights =
        constant_table(g, OPD_DESC(OPD_F64, OPD_ROW_MAJOR, table->dims[0], size), &weight_data);
    for (int64_t out = 0; out < size; out++)
        fill_taps(&f, position_of(s, (double)out, in_size, (double)size, scale), in_size - 1, table,
                  (int64_t *)index_data + out, (double *)weight_data + out);
    opd_desc result = x->desc;
    result.dims[axis] = size;
    weights = align_at(g, cast(g, weights, result.dtype), result.rank + 1, axis);
    x = reduce(g, "sum", binary(g, "mul", gather(g, x, indices, axis), weights), 1U << axis);
    return reshape(g, x, result.rank, result.dims);
}
