/* Reductions, running sums and rankings. */
#include "../../importer.h"

#include <float.h>
#include <string.h>

static struct value *without_axes(const struct site *s, struct value *x, unsigned axes)
{
    struct size dims[OPD_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->shape.rank; i++)
        if (int_attr(s, "keepdims", 1) || !(axes >> i & 1))
            dims[rank++] = x->shape.dims[i];
    return reshape(s->g, x, rank, dims);
}

/* The largest is taken out first, unless it is infinite, so that no exponential overflows. */
static struct value *log_sum_exp(struct graph *g, struct value *x, unsigned axes)
{
    const double bound = x->shape.dtype == OPD_F32 ? FLT_MAX : DBL_MAX;
    struct value *top =
        with_scalar(g, "min", with_scalar(g, "max", reduce(g, "max", x, axes), -bound), bound);
    struct value *sum = reduce(g, "sum", unary(g, "exp", binary(g, "sub", x, top)), axes);
    return binary(g, "add", unary(g, "log", sum), top);
}

/* Of s64, rounded toward 0. It sums quotients and remainders apart, so nothing overflows. */
static struct value *integer_mean(struct graph *g, struct value *x, unsigned axes)
{
    struct size count = SIZE(1);
    for (int i = 0; i < x->shape.rank; i++)
        count = axes >> i & 1 ? times(count, x->shape.dims[i]) : count;
    struct value *n = scalar_of(g, OPD_S64, count);
    struct value *rest = reduce(g, "sum", binary(g, "fmod", x, n), axes);
    struct value *mean =
        binary_with_bias(g, "div", rest, n, reduce(g, "sum", binary(g, "div", x, n), axes));
    /* A last remainder of the other sign takes the mean one step toward 0. */
    struct value *sign = with_scalar(g, "min", with_scalar(g, "max", mean, -1), 1);
    rest = binary_with_bias(g, "mul", sign, n, binary(g, "fmod", rest, n));
    return binary_with_bias(g, "div", rest, n, binary(g, "sub", mean, sign));
}

/* The reductions that take more than one `reduce`. Integers are summed in s64, and need f64 only
 * for a root or a logarithm. */
static struct value *derived(struct graph *g, const char *kind, struct value *x, unsigned axes)
{
    const bool floats = opd_is_float(x->shape.dtype);
    if (strcmp(kind, "l1") == 0)
        return reduce(g, "sum", magnitude(g, floats ? x : cast(g, x, OPD_S64)), axes);
    if (strcmp(kind, "avg") == 0)
        return floats ? reduce(g, kind, x, axes) : integer_mean(g, cast(g, x, OPD_S64), axes);
    x = floats ? x : cast(g, x, OPD_F64);
    if (strcmp(kind, "l2") == 0)
        return unary(g, "sqrt", reduce(g, "sum_of_squares", x, axes));
    if (strcmp(kind, "log_sum") == 0)
        return unary(g, "log", reduce(g, "sum", x, axes));
    return log_sum_exp(g, x, axes);
}

static unsigned axes_of(const struct site *s)
{
    const int rank = s->in[0]->shape.rank;
    struct ints listed = ints_of(s, 1, "axes");
    listed.given = listed.count > 0;
    return axis_bits(axes_in(s, listed, rank, int_attr(s, "noop_with_empty_axes", 0) ? 0 : rank));
}

static struct value *plain_reduction(struct site *s)
{
    return without_axes(s, reduce(s->g, s->ours, s->in[0], axes_of(s)), axes_of(s));
}

static struct value *derived_reduction(struct site *s)
{
    const opd_dtype dtype = s->in[0]->shape.dtype;
    const unsigned axes = axes_of(s);
    if (!axes && strcmp(s->ours, "avg") == 0)
        return s->in[0];
    return without_axes(s, cast(s->g, derived(s->g, s->ours, s->in[0], axes), dtype), axes);
}

/* For select_last_index, the axis is reversed, and top_k then finds the last of equal values. */
static struct value *place_of_best(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0], *place = NULL;
    const int axis = axis_in(int_attr(s, "axis", 0), x->shape.rank);
    const bool takes_last = int_attr(s, "select_last_index", 0);
    top_k(g, takes_last ? reverse(g, x, axis) : x, axis, SIZE(1), strcmp(s->ours, "min") == 0,
          &place);
    if (takes_last)
        place = binary(g, "sub", scalar_of(g, OPD_S64, minus(x->shape.dims[axis], 1)), place);
    return without_axes(s, place, 1U << axis);
}

/* Before opset 13, it covers all the axes from `axis` on. */
static struct value *hardmax(struct site *s)
{
    struct graph *g = s->g;
    const struct shape *shape = &s->in[0]->shape;
    const int axis = axis_in(int_attr(s, "axis", s->opset < 13 ? 1 : -1), shape->rank),
              end = s->opset < 13 ? shape->rank : axis + 1;
    if (is_empty(shape))
        return s->in[0];
    struct value *x = RESHAPE_TO(g, s->in[0], span(shape, 0, axis), span(shape, axis, end),
                                 span(shape, end, shape->rank)),
                 *place = NULL;
    top_k(g, x, 1, SIZE(1), false, &place);
    x = compare(g, "equal", place, with_axis(g, steps_of(g, x->shape.dims[1], 1), 1));
    return reshape_like(g, cast(g, x, shape->dtype), shape);
}

static struct value *standardize(struct site *s)
{
    struct graph *g = s->g;
    const int rank = s->in[0]->shape.rank;
    struct ints listed = has_attr(s, "axes") ? ints_attr(s, "axes")
                                             : (struct ints){true, 3, (const int64_t[]){0, 2, 3}};
    listed.given = listed.count > 0;
    const unsigned axes = axis_bits(axes_in(s, listed, rank, rank));
    struct value *x = binary(g, "sub", s->in[0], reduce(g, "avg", s->in[0], axes));
    return binary(g, "div", x,
                  with_scalar(g, "add",
                              unary(g, "sqrt", reduce(g, "avg", binary(g, "mul", x, x), axes)),
                              float_attr(s, "epsilon", 1e-9)));
}

static struct value *best_few(struct site *s)
{
    const int axis = axis_in(int_attr(s, "axis", -1), s->in[0]->shape.rank);
    return top_k(s->g, s->in[0], axis, size_of(s, 1, int_attr(s, "k", -1)),
                 !int_attr(s, "largest", 1), &s->out[1]);
}

static struct value *running_sum(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    const int axis = axis_in(pinned(size_of(s, 1, 0)), x->shape.rank);
    const struct size size = x->shape.dims[axis];
    const bool reverses = int_attr(s, "reverse", 0);
    x = reverses ? reverse(g, x, axis) : x;
    if (int_attr(s, "exclusive", 0) && !is_equal(size, 0)) {
        struct shape first = x->shape;
        first.dims[axis] = SIZE(1);
        x = concat(g,
                   (struct value *[]){filled(g, &first, s->ours != NULL),
                                      slice(g, x, axis, 0, 1, minus(size, 1))},
                   2, axis);
    }
    struct node *node = node_of(g, "cumsum", x);
    set_int(g, node, "axis", axis);
    set_int(g, node, "product", s->ours != NULL);
    x = node_emit(g, node, &x->shape);
    return reverses ? reverse(g, x, axis) : x;
}

#define REDUCTION(name, lower, kind)                                   \
    {                                                                  \
        name, lower, 1, 2, "axes keepdims noop_with_empty_axes", kind, \
            .fixed_inputs = FROM_INPUT(1)                              \
    }

const struct importer reduce_importers[] = {
    REDUCTION("ReduceSum", plain_reduction, "sum"),
    REDUCTION("ReduceSumSquare", plain_reduction, "sum_of_squares"),
    REDUCTION("ReduceProd", plain_reduction, "product"),
    REDUCTION("ReduceMax", plain_reduction, "max"),
    REDUCTION("ReduceMin", plain_reduction, "min"),
    REDUCTION("ReduceMean", derived_reduction, "avg"),
    REDUCTION("ReduceL1", derived_reduction, "l1"),
    REDUCTION("ReduceL2", derived_reduction, "l2"),
    REDUCTION("ReduceLogSum", derived_reduction, "log_sum"),
    REDUCTION("ReduceLogSumExp", derived_reduction, "log_sum_exp"),
    {"ArgMax", place_of_best, 1, 1, "axis keepdims select_last_index", .ours = "max"},
    {"ArgMin", place_of_best, 1, 1, "axis keepdims select_last_index", .ours = "min"},
    {"TopK", best_few, 1, 2, "axis k largest sorted", .fixed_inputs = FROM_INPUT(1)},
    {"Hardmax", hardmax, 1, 1, .attrs = "axis"},
    {"MeanVarianceNormalization", standardize, 1, 1, .attrs = "axes epsilon"},
    {"CumProd", running_sum, 2, 2, "exclusive reverse", "product", .fixed_inputs = FROM_INPUT(1)},
    {"CumSum", running_sum, 2, 2, "exclusive reverse", .fixed_inputs = FROM_INPUT(1)},
    {0}};
