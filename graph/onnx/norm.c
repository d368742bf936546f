/* Normalizations and means. */
#include "importer.h"

static struct value *along_axis(struct graph *g, const char *op, struct value *x, int axis,
                                const double *epsilon)
{
    struct node *node = node_of(g, op, x, NULL);
    set_int(g, node, "axis", axis);
    if (epsilon)
        set_float(g, node, "epsilon", *epsilon);
    return node_emit(g, node, &x->desc);
}

static double epsilon_of(const struct site *s)
{
    return float_attr(s, "epsilon", 1e-5);
}

static struct value *deviation(const struct site *s, struct value *variance)
{
    return unary(s->g, "sqrt", with_scalar(s->g, "add", variance, epsilon_of(s)));
}

static struct value *scale_and_shift(struct graph *g, struct value *x, struct value *scale,
                                     struct value *shift)
{
    struct value *result = binary_with_bias(g, "mul", x, scale, shift);
    if (!same_shape(&result->desc, &x->desc))
        refuse("the scale %s or the bias does not fit the input %s", shape_text(&scale->desc).chars,
               shape_text(&x->desc).chars);
    return result;
}

static struct value *by_channel(struct graph *g, struct value *x, struct value *scale,
                                struct value *shift)
{
    const int rank = x->desc.rank, axis = rank > 1;
    return scale_and_shift(g, x, align_at(g, scale, rank, axis), align_at(g, shift, rank, axis));
}

static struct value *batch_norm(struct site *s)
{
    struct value *scale = binary(s->g, "div", s->in[1], deviation(s, s->in[4]));
    struct value *shift = binary(s->g, "sub", s->in[2], binary(s->g, "mul", s->in[3], scale));
    return by_channel(s->g, s->in[0], scale, shift);
}

static struct value *instance_norm(struct site *s)
{
    need_rank(s->in[0], 3, OPD_MAX_RANK);
    struct value *x = along_axis(s->g, "normalize", s->in[0], 2, &(double){epsilon_of(s)});
    return by_channel(s->g, x, s->in[1], s->in[2]);
}

static struct value *layer_norm(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    const int axis = axis_in(int_attr(s, "axis", -1), x->desc.rank);
    if (s->output_count > 1) {
        const unsigned axes = (1U << x->desc.rank) - (1U << axis);
        s->out[1] = reduce(g, "avg", x, axes);
        struct value *offset = binary(g, "sub", x, s->out[1]);
        struct value *variance = reduce(g, "avg", binary(g, "mul", offset, offset), axes);
        s->out[2] = binary(g, "div", constant_scalar(g, OPD_F32, 1), deviation(s, variance));
    }
    x = along_axis(g, "normalize", x, axis, &(double){epsilon_of(s)});
    return scale_and_shift(g, x, s->in[1], s->in[2]);
}

/* Before opset 13, it covers all the axes from `axis` on. */
static struct value *softmax(struct site *s)
{
    const opd_desc *shape = &s->in[0]->desc;
    const int axis = axis_in(int_attr(s, "axis", s->opset < 13 ? 1 : -1), shape->rank);
    if (s->opset >= 13 || shape_span(shape, axis + 1, shape->rank) == 1)
        return along_axis(s->g, "softmax", s->in[0], axis, NULL);
    struct value *rows = RESHAPE_TO(s->g, s->in[0], shape_span(shape, 0, axis),
                                    shape_span(shape, axis, shape->rank));
    return reshape(s->g, along_axis(s->g, "softmax", rows, 1, NULL), shape->rank, shape->dims);
}

static struct value *lrn(struct site *s)
{
    struct value *x = s->in[0];
    const opd_desc *shape = &x->desc;
    need_rank(x, 2, OPD_MAX_RANK);
    if (shape->rank != 4)
        x = RESHAPE_TO(s->g, x, shape->dims[0], shape->dims[1], 1,
                       shape_span(shape, 2, shape->rank));
    struct node *node = node_of(s->g, "lrn", x, NULL);
    set_int(s->g, node, "size", int_attr(s, "size", 0));
    set_float(s->g, node, "alpha", float_attr(s, "alpha", 1e-4));
    set_float(s->g, node, "beta", float_attr(s, "beta", 0.75));
    set_float(s->g, node, "k", float_attr(s, "bias", 1));
    return reshape(s->g, node_emit(s->g, node, &x->desc), shape->rank, shape->dims);
}

static struct value *reduce_mean(struct site *s)
{
    struct value *x = s->in[0];
    const opd_desc *shape = &x->desc;
    struct ints listed = ints_of(s, 1, "axes");
    listed.given = listed.count > 0;
    if (!listed.given && int_attr(s, "noop_with_empty_axes", 0))
        return x;
    const unsigned axes = axis_bits(axes_in(s, listed, shape->rank, shape->rank));
    x = cast(s->g, x, shape->dtype == OPD_F32 ? OPD_F32 : OPD_F64);
    x = cast(s->g, reduce(s->g, "avg", x, axes), shape->dtype);
    int64_t dims[OPD_MAX_RANK], rank = 0;
    for (int i = 0; i < shape->rank; i++)
        if (int_attr(s, "keepdims", 1) || !(axes >> i & 1))
            dims[rank++] = x->desc.dims[i];
    return reshape(s->g, x, rank, dims);
}

const struct importer norm_importers[] = {
    {"BatchNormalization", batch_norm, 5, 5, "epsilon momentum spatial is_test=1 training_mode=0",
     .left_out = "training outputs"},
    {"InstanceNormalization", instance_norm, 3, 3, .attrs = "epsilon"},
    {"LayerNormalization", layer_norm, 2, 3, .attrs = "axis epsilon stash_type=1"},
    {"Softmax", softmax, 1, 1, .attrs = "axis"},
    {"LRN", lrn, 1, 1, .attrs = "alpha beta bias size"},
    {"ReduceMean", reduce_mean, 1, 2, "axes keepdims noop_with_empty_axes",
     .fixed_inputs = FROM_INPUT(1)},
    {0}};
