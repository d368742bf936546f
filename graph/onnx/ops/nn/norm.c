/* Normalizations. */
#include "../../importer.h"

#include <inttypes.h>
#include <math.h>
#include <opdock/ops.h>

static struct value *along_axis(struct graph *g, const char *op, struct value *x, int axis,
                                const double *epsilon)
{
    struct node *node = node_of(g, op, x);
    set_int(g, node, "axis", axis);
    if (epsilon)
        set_float(g, node, "epsilon", *epsilon);
    return node_emit(g, node, &x->shape);
}

static double epsilon_of(const struct site *s)
{
    return float_attr(s, "epsilon", 1e-5);
}

static struct value *deviation(const struct site *s, struct value *variance)
{
    return unary(s->g, "sqrt", with_scalar(s->g, "add", variance, epsilon_of(s)));
}

struct value *scale_and_shift(struct graph *g, struct value *x, struct value *scale,
                              struct value *shift)
{
    struct value *result = binary_with_bias(g, "mul", x, scale, shift);
    if (!is_equal_shape(&result->shape, &x->shape))
        refuse("the scale %s or the bias does not fit the input %s", shape_text(&scale->shape).text,
               shape_text(&x->shape).text);
    return result;
}

static struct value *by_channel(struct graph *g, struct value *x, struct value *scale,
                                struct value *shift)
{
    const int rank = x->shape.rank, axis = rank > 1;
    return scale_and_shift(g, x, align_at(g, scale, rank, axis), align_at(g, shift, rank, axis));
}

/* Before opset 14, a node asks for training's form by naming more than one output, whether or not
 * anything reads them. */
static bool is_training(const struct site *s)
{
    bool names_statistics = false;
    for (int i = 1; i < s->output_count; i++)
        names_statistics |= names_output(s, i);
    return int_attr(s, "training_mode",
                    s->opset < 14 && !int_attr(s, "is_test", !names_statistics));
}

/* The stored statistic in input `input`, moved toward the batch's. */
static struct value *running_average(const struct site *s, int input, struct value *batch)
{
    const double momentum = float_attr(s, "momentum", 0.9);
    const struct shape *stored = &s->in[input]->shape;
    batch = cast(s->g, reshape_like(s->g, batch, stored), stored->dtype);
    return binary(s->g, "add", with_scalar(s->g, "mul", s->in[input], momentum),
                  with_scalar(s->g, "mul", batch, 1 - momentum));
}

/* With `spatial` at 0, each pixel of each channel has statistics of its own. */
static struct value *as_image(const struct site *s, struct value *x)
{
    const struct shape *shape = &x->shape;
    need_rank(x, 1, OPD_MAX_RANK);
    const int first_pixel = shape->rank > 1 && int_attr(s, "spatial", 1) ? 2 : shape->rank;
    if (shape->rank == 4 && first_pixel == 2)
        return x;
    return RESHAPE_TO(s->g, x, shape->dims[0], span(shape, 1, first_pixel), 1,
                      span(shape, first_pixel, shape->rank));
}

static struct value *by_batch_statistics(struct site *s)
{
    enum { RUNNING_MEAN = 1, RUNNING_VARIANCE, SAVED_MEAN, SAVED_INVERSE_DEVIATION };
    struct graph *g = s->g;
    struct value *x = as_image(s, s->in[0]);
    const struct shape *vector = SHAPE(x->shape.dtype, x->shape.dims[1]);
    struct value *mean = filled(g, vector, NAN), *variance = mean;
    if (!is_empty(&x->shape)) {
        struct node *node = node_of(g, "batch_norm", x);
        for (int i = 1; i <= 2; i++)
            node->inputs[i] = cast(g, flattened(g, s->in[i]), vector->dtype);
        set_float(g, node, "epsilon", epsilon_of(s));
        add_outputs(g, node, 2, (const struct shape *[]){vector, vector});
        x = node_emit(g, node, &x->shape);
        mean = node->outputs[OPD_BATCH_MEAN];
        variance = node->outputs[OPD_BATCH_VARIANCE];
    }
    s->out[RUNNING_MEAN] = running_average(s, 3, mean);
    s->out[RUNNING_VARIANCE] = running_average(s, 4, variance);
    s->out[SAVED_MEAN] = mean;
    s->out[SAVED_INVERSE_DEVIATION] =
        binary(g, "div", constant_scalar(g, vector->dtype, 1), deviation(s, variance));
    return reshape_like(g, x, &s->in[0]->shape);
}

static struct value *batch_norm(struct site *s)
{
    if (is_training(s))
        return by_batch_statistics(s);
    struct graph *g = s->g;
    struct value *in[5];
    for (int i = 0; i < 5; i++)
        in[i] = cast(g, s->in[i], s->in[0]->shape.dtype);
    struct value *scale = binary(g, "div", in[1], deviation(s, in[4]));
    return by_channel(g, in[0], scale, binary(g, "sub", in[2], binary(g, "mul", in[3], scale)));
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
    const int axis = axis_in(int_attr(s, "axis", -1), x->shape.rank);
    if (s->output_count > 1) {
        const unsigned axes = (1U << x->shape.rank) - (1U << axis);
        s->out[1] = reduce(g, "avg", x, axes);
        struct value *offset = binary(g, "sub", x, s->out[1]);
        struct value *variance = reduce(g, "avg", binary(g, "mul", offset, offset), axes);
        s->out[2] = binary(g, "div", constant_scalar(g, x->shape.dtype, 1), deviation(s, variance));
        s->out[1] = cast(g, s->out[1], OPD_F32);
        s->out[2] = cast(g, s->out[2], OPD_F32);
    }
    x = along_axis(g, "normalize", x, axis, &(double){epsilon_of(s)});
    return scale_and_shift(g, x, s->in[1], s->in[2]);
}

/* Before opset 13, it covers all the axes from `axis` on. */
static struct value *softmax(struct site *s)
{
    const struct shape *shape = &s->in[0]->shape;
    const int axis = axis_in(int_attr(s, "axis", s->opset < 13 ? 1 : -1), shape->rank);
    if (s->opset >= 13 || is_surely(span(shape, axis + 1, shape->rank), 1))
        return along_axis(s->g, s->ours, s->in[0], axis, NULL);
    struct value *rows =
        RESHAPE_TO(s->g, s->in[0], span(shape, 0, axis), span(shape, axis, shape->rank));
    return reshape_like(s->g, along_axis(s->g, s->ours, rows, 1, NULL), shape);
}

static struct value *lrn(struct site *s)
{
    const struct shape *shape = &s->in[0]->shape;
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    struct value *x = as_image(s, s->in[0]);
    struct node *node = node_of(s->g, "lrn", x);
    set_int(s->g, node, "size", int_attr(s, "size", 0));
    set_float(s->g, node, "alpha", float_attr(s, "alpha", 1e-4));
    set_float(s->g, node, "beta", float_attr(s, "beta", 0.75));
    set_float(s->g, node, "k", float_attr(s, "bias", 1));
    return reshape_like(s->g, node_emit(s->g, node, &x->shape), shape);
}

/* A line of zeros is divided by 1, so it stays zeros. */
static struct value *lp_norm(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    const unsigned axes = 1U << axis_in(int_attr(s, "axis", -1), x->shape.rank);
    struct value *norm = int_attr(s, "p", 2) == 1
                             ? reduce(g, "sum", unary(g, "abs", x), axes)
                             : unary(g, "sqrt", reduce(g, "sum_of_squares", x, axes));
    return binary(
        g, "div", x,
        where(g, compare_scalar(g, "equal", norm, 0), constant_scalar(g, x->shape.dtype, 1), norm));
}

static struct value *rms_norm(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    struct node *node = node_of(g, "normalize", x);
    set_int(g, node, "axis", axis_in(int_attr(s, "axis", -1), x->shape.rank));
    set_float(g, node, "epsilon", epsilon_of(s));
    set_text(g, node, "rms", "true");
    x = node_emit(g, node, &x->shape);
    return scale_and_shift(g, cast(g, x, s->in[1]->shape.dtype), s->in[1], NULL);
}

/* Before opset 21, the scale and the bias are by group. */
static struct value *group_norm(struct site *s)
{
    struct graph *g = s->g;
    const struct shape *shape = &s->in[0]->shape;
    const int64_t groups = int_attr(s, "num_groups", 0);
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    if (groups < 1 || pinned(shape->dims[1]) % groups)
        refuse("the channels of %s do not make %" PRId64 " groups", shape_text(shape).text, groups);
    struct value *x = RESHAPE_TO(g, s->in[0], shape->dims[0], groups,
                                 times(over(shape->dims[1], groups), span(shape, 2, shape->rank)));
    x = along_axis(g, "normalize", x, 2, &(double){epsilon_of(s)});
    if (s->opset < 21)
        return reshape_like(g, by_channel(g, x, s->in[1], s->in[2]), shape);
    return by_channel(g, reshape_like(g, x, shape), s->in[1], s->in[2]);
}

const struct importer norm_importers[] = {
    {"BatchNormalization", batch_norm, 5, 5,
     .attrs = "epsilon momentum spatial is_test training_mode"},
    {"InstanceNormalization", instance_norm, 3, 3, .attrs = "epsilon"},
    {"LayerNormalization", layer_norm, 2, 3, .attrs = "axis epsilon stash_type=1"},
    {"Softmax", softmax, 1, 1, "axis", .ours = "softmax"},
    {"LRN", lrn, 1, 1, .attrs = "alpha beta bias size"},
    {"LogSoftmax", softmax, 1, 1, "axis", .ours = "log_softmax"},
    {"LpNormalization", lp_norm, 1, 1, .attrs = "axis p=1|2"},
    {"RMSNormalization", rms_norm, 2, 2, .attrs = "axis epsilon stash_type"},
    /* ONNX Runtime's name for it, which it puts in ONNX's own domain. */
    {"SimplifiedLayerNormalization", rms_norm, 2, 2, "axis epsilon stash_type",
     .lacked_outputs = 1 << 1},
    {"GroupNormalization", group_norm, 3, 3, .attrs = "epsilon num_groups stash_type"},
    {0}};
