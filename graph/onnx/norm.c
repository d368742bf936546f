/* Normalizations. */
#include "importer.h"

#include <inttypes.h>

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
        s->out[2] = binary(g, "div", constant_scalar(g, x->desc.dtype, 1), deviation(s, variance));
        s->out[1] = cast(g, s->out[1], OPD_F32);
        s->out[2] = cast(g, s->out[2], OPD_F32);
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

static struct value *log_softmax(struct site *s)
{
    struct graph *g = s->g;
    const int rank = s->in[0]->desc.rank,
              axis = axis_in(int_attr(s, "axis", s->opset < 13 ? 1 : -1), rank);
    const unsigned axes = (s->opset < 13 ? 1U << rank : 2U << axis) - (1U << axis);
    struct value *x = binary(g, "sub", s->in[0], reduce(g, "max", s->in[0], axes));
    return binary(g, "sub", x, unary(g, "log", reduce(g, "sum", unary(g, "exp", x), axes)));
}

/* A line of zeros stays so. */
static struct value *lp_norm(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    const unsigned axes = 1U << axis_in(int_attr(s, "axis", -1), x->desc.rank);
    struct value *norm = int_attr(s, "p", 2) == 1
                             ? reduce(g, "sum", unary(g, "abs", x), axes)
                             : unary(g, "sqrt", reduce(g, "sum_of_squares", x, axes));
    return binary(
        g, "div", x,
        where(g, compare_scalar(g, "equal", norm, 0), constant_scalar(g, x->desc.dtype, 1), norm));
}

static struct value *rms_norm(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    const int rank = x->desc.rank, axis = axis_in(int_attr(s, "axis", -1), rank);
    struct value *squares = reduce(g, "sum_of_squares", x, (1U << rank) - (1U << axis));
    x = binary(
        g, "div", x,
        deviation(s, with_scalar(g, "div", squares, (double)shape_span(&x->desc, axis, rank))));
    return scale_and_shift(g, cast(g, x, s->in[1]->desc.dtype), s->in[1], NULL);
}

/* Before opset 21, the scale and the bias are by group. */
static struct value *group_norm(struct site *s)
{
    struct graph *g = s->g;
    const opd_desc *shape = &s->in[0]->desc;
    const int64_t groups = int_attr(s, "num_groups", 0);
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    if (groups < 1 || shape->dims[1] % groups)
        refuse("the channels of %s do not make %" PRId64 " groups", shape_text(shape).chars,
               groups);
    struct value *x =
        RESHAPE_TO(g, s->in[0], shape->dims[0], groups, shape_span(shape, 1, shape->rank) / groups);
    x = along_axis(g, "normalize", x, 2, &(double){epsilon_of(s)});
    if (s->opset < 21)
        return reshape(g, by_channel(g, x, s->in[1], s->in[2]), shape->rank, shape->dims);
    return by_channel(g, reshape(g, x, shape->rank, shape->dims), s->in[1], s->in[2]);
}

const struct importer norm_importers[] = {
    {"BatchNormalization", batch_norm, 5, 5, "epsilon momentum spatial is_test=1 training_mode=0",
     .left_out = "training outputs"},
    {"InstanceNormalization", instance_norm, 3, 3, .attrs = "epsilon"},
    {"LayerNormalization", layer_norm, 2, 3, .attrs = "axis epsilon stash_type=1"},
    {"Softmax", softmax, 1, 1, .attrs = "axis"},
    {"LRN", lrn, 1, 1, .attrs = "alpha beta bias size"},
    {"LogSoftmax", log_softmax, 1, 1, .attrs = "axis"},
    {"LpNormalization", lp_norm, 1, 1, .attrs = "axis p=1|2"},
    {"RMSNormalization", rms_norm, 2, 2, .attrs = "axis epsilon stash_type"},
    {"GroupNormalization", group_norm, 3, 3, .attrs = "epsilon num_groups stash_type"},
    {0}};
