/* Convolutions and pools. Padding is always made explicit, so that passes can add to it. */
#include "../../importer.h"

#include <inttypes.h>
#include <opdock/ops.h>
#include <string.h>

enum { MOST_AXES = 3 };

/* A window's geometry. One spatial axis becomes two, the first of size 1. */
struct window {
    int axes, first; /* Our spatial axes, and the first of them that the file has too. */
    int64_t kernel[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES];
    struct size pads[MOST_AXES][2];
    const char *auto_pad;
    struct shape result;
};

static struct value *with_height(struct graph *g, struct value *x)
{
    const struct size *dims = x->shape.dims;
    return x->shape.rank == 3 ? RESHAPE_TO(g, x, dims[0], dims[1], 1, dims[2]) : x;
}

struct value *like_rank_of(struct graph *g, struct value *result, const struct value *x)
{
    const struct size *dims = result->shape.dims;
    return x->shape.rank == 3 ? RESHAPE_TO(g, result, dims[0], dims[1], dims[3]) : result;
}

int64_t bounded(int64_t value, const char *name, int64_t lowest)
{
    if (value < lowest || value > INT32_MAX)
        refuse("%s has %" PRId64 ", but takes %" PRId64 " to 2^31 - 1", name, value, lowest);
    return value;
}

struct size bounded_size(struct size size)
{
    if (is_less(size, 1) || is_less(INT32_MAX, size))
        bounded(pinned(size), "the input's shape", 1);
    return size;
}

/* Reads an attribute with a value for each axis. `lowest` is also the default. */
static void read_list(const struct site *s, const struct window *w, const char *name,
                      int64_t lowest, int64_t *values)
{
    const struct ints list = ints_attr(s, name);
    if (list.count)
        need_count(list, name, w->axes - w->first);
    for (int a = 0; a < w->axes; a++)
        values[a] =
            list.count && a >= w->first ? bounded(list.at[a - w->first], name, lowest) : lowest;
}

static struct window read_window(const struct site *s, struct value *x)
{
    need_rank(x, 3, 5);
    struct window w = {.first = x->shape.rank == 3,
                       .strides = {1, 1, 1},
                       .auto_pad = text_attr(s, "auto_pad", "NOTSET"),
                       .result = with_height(s->g, x)->shape};
    w.axes = w.result.rank == 5 ? 3 : 2;
    read_list(s, &w, "kernel_shape", 1, w.kernel);
    read_list(s, &w, "strides", 1, w.strides);
    read_list(s, &w, "dilations", 1, w.dilations);
    const struct ints pads = ints_attr(s, "pads");
    const int64_t listed = x->shape.rank == 3 ? 1 : w.axes;
    if (pads.count)
        need_count(pads, "pads", 2 * listed);
    for (int64_t i = 0; strcmp(w.auto_pad, "NOTSET") == 0 && i < pads.count; i++)
        w.pads[w.first + i % listed][i / listed] = SIZE(bounded(pads.at[i], "pads", 0));
    return w;
}

static bool is_same(const struct window *w)
{
    return strncmp(w->auto_pad, "SAME", 4) == 0;
}

static int64_t span_of(const struct window *w, int a)
{
    return (w->kernel[a] - 1) * w->dilations[a] + 1;
}

static void share_padding(struct window *w, int a, struct size total)
{
    total = most(total, 0);
    w->pads[a][0] = over(plus(total, strcmp(w->auto_pad, "SAME_UPPER") != 0), 2);
    w->pads[a][1] = minus(total, w->pads[a][0]);
}

enum rounding { DOWN, UP, DOWN_TO_ONE /* An axis that is a little too short gets one window. */ };

/* Returns whether DOWN_TO_ONE has made a difference. */
static bool slide(struct window *w, enum rounding rounding)
{
    const bool rounds_up = rounding == UP;
    bool overhangs = false;
    for (int a = 0; a < w->axes; a++) {
        const struct size in = w->result.dims[2 + a];
        const int64_t stride = w->strides[a] > 1 ? w->strides[a] : 1;
        if (is_same(w)) {
            const struct size last_start = times(over(minus(in, 1), stride), stride);
            share_padding(w, a, minus(plus(last_start, span_of(w, a)), in));
        }
        const struct size end = plus(in, w->pads[a][0]), padded = plus(end, w->pads[a][1]);
        const struct size room = plus(padded, (rounds_up ? stride - 1 : 0) - span_of(w, a));
        const bool is_short = is_less(room, 0);
        overhangs |= is_short;
        if (is_short && !(rounding == DOWN_TO_ONE && is_less(-stride, room) && is_less(0, in)))
            refuse("the window spans %" PRId64 " along axis %d, but the padded input has %" PRId64,
                   span_of(w, a), 2 + a - w->first, padded.now);
        const struct size steps = over(room, stride);
        /* A last window that rounding up has added counts only if it starts before the end. */
        const struct size last =
            rounds_up ? most(least(minus(end, times(steps, stride)), 1), 0) : SIZE(1);
        w->result.dims[2 + a] = plus(steps, last);
    }
    return overhangs;
}

static void spread(const struct site *s, struct window *w, struct node *node)
{
    int64_t given[MOST_AXES] = {0};
    struct size extra[MOST_AXES] = {{0}};
    read_list(s, w, "output_padding", 0, given);
    const struct ints wanted = ints_attr(s, "output_shape");
    if (wanted.count && wanted.count != w->axes - w->first + 2)
        need_count(wanted, "output_shape", w->axes - w->first);
    for (int a = w->first; a < w->axes; a++) {
        const struct size strides = times(bounded_size(w->result.dims[2 + a]), w->strides[a]);
        const struct size reach = plus(strides, span_of(w, a) + given[a] - w->strides[a]);
        struct size out = is_same(w) ? strides : minus(reach, plus(w->pads[a][0], w->pads[a][1]));
        if (wanted.count)
            out = SIZE(bounded(wanted.at[wanted.count - w->axes + a], "output_shape", 1));
        if (wanted.count || is_same(w))
            share_padding(w, a, minus(reach, out));
        extra[a] = plus(most(minus(out, reach), 0), given[a]);
        w->result.dims[2 + a] = out;
    }
    set_sizes(s->g, node, "output_padding", w->axes, extra);
}

static void set_window(struct graph *g, struct node *node, const struct window *w)
{
    set_ints(g, node, "strides", w->axes, w->strides);
    set_ints(g, node, "dilations", w->axes, w->dilations);
    set_sizes(g, node, "paddings", 2 * w->axes, (const struct size *)w->pads);
}

struct node *convolution(const struct site *s, struct value *x, struct value *filter,
                         struct value *bias, struct shape *shape)
{
    static const char *const ops[2][2] = {{"conv2d", "conv3d"},
                                          {"conv2d_transpose", "conv3d_transpose"}};
    const bool transposed = s->ours != NULL;
    const int64_t groups = bounded(int_attr(s, "group", 1), "group", 1);
    struct window w = read_window(s, x);
    need_rank(filter, x->shape.rank, x->shape.rank);
    filter = with_height(s->g, filter);
    for (int a = 0; a < w.axes; a++) {
        if (ints_attr(s, "kernel_shape").count && !is_equal(w.kernel[a], filter->shape.dims[2 + a]))
            refuse("kernel_shape is not that of the filter, %s", shape_text(&filter->shape).text);
        w.kernel[a] = bounded(pinned(filter->shape.dims[2 + a]), "the filter's shape", 1);
    }
    w.result.dims[1] =
        transposed ? SIZE(groups * bounded(pinned(filter->shape.dims[1]), "the filter's shape", 1))
                   : filter->shape.dims[0];
    if (bias && (bias->shape.rank != 1 || !is_equal(bias->shape.dims[0], w.result.dims[1])))
        refuse("the bias is %s, but there are %" PRId64 " output channels",
               shape_text(&bias->shape).text, w.result.dims[1].now);

    struct node *node =
        node_of(s->g, ops[transposed][w.axes == 3], with_height(s->g, x), filter, bias);
    if (transposed)
        spread(s, &w, node);
    else
        slide(&w, DOWN);
    set_window(s->g, node, &w);
    set_int(s->g, node, "groups", groups);
    *shape = w.result;
    return node;
}

static struct value *conv(struct site *s)
{
    struct shape result;
    need_type(s->in[0], opd_is_float(s->in[0]->shape.dtype) ? s->in[0]->shape.dtype : OPD_F32);
    struct node *node = convolution(s, s->in[0], s->in[1], s->in[2], &result);
    return like_rank_of(s->g, node_emit(s->g, node, &result), s->in[0]);
}

/* Where each window along axis `a` reads, as [tap][window]. A tap in the padding moves to the
 * nearest that is not, or to the edge if there is none. */
static struct value *tap_places(struct graph *g, const struct window *w, int a, struct size size)
{
    struct value *step = constant_scalar(g, OPD_S64, (double)w->dilations[a]),
                 *last = scalar_of(g, OPD_S64, minus(size, 1));
    struct value *starts =
        with_size(g, "sub", steps_of(g, w->result.dims[2 + a], w->strides[a]), w->pads[a][0]);
    struct value *lowest = binary(g, "mod", starts, step);
    struct value *highest =
        binary(g, "sub", last, binary(g, "mod", binary(g, "sub", last, starts), step));
    struct value *places =
        binary(g, "add", with_axis(g, steps_of(g, w->kernel[a], w->dilations[a]), 1), starts);
    places = binary(g, "min", binary(g, "max", places, lowest), highest);
    return with_scalar(g, "max", places, 0);
}

/* The same for the axes from `first` up to `end` together: sums of places times strides. */
static struct value *tap_table(struct graph *g, const struct window *w, const struct shape *in,
                               int first, int end, const struct size *strides)
{
    struct value *table = RESHAPE_TO(g, constant_scalar(g, OPD_S64, 0), 1, 1);
    for (int a = first; a < end; a++) {
        const struct size taps = table->shape.dims[0], windows = table->shape.dims[1],
                          more = w->result.dims[2 + a];
        struct value *places =
            RESHAPE_TO(g, tap_places(g, w, a, in->dims[2 + a]), w->kernel[a], 1, more);
        table = binary_with_bias(g, "mul", places, scalar_of(g, OPD_S64, strides[a]),
                                 RESHAPE_TO(g, table, taps, 1, windows, 1));
        table = RESHAPE_TO(g, table, times(taps, w->kernel[a]), times(windows, more));
    }
    return table;
}

/* Maxima over the last axes so far, and their indices within a plane, which are NULL at first. */
struct maxima {
    struct value *values, *indices;
};

/* Takes in the axes from `first` up to `end`: each window's taps are gathered and ranked. */
static struct maxima rank_taps(const struct site *s, const struct window *w, const struct shape *in,
                               struct maxima so_far, int first, int end)
{
    struct graph *g = s->g;
    struct size strides[MOST_AXES] = {{0}}, index_strides[MOST_AXES] = {{0}};
    for (int a = first; a < end; a++) {
        strides[a] = span(in, 3 + a, 2 + end);
        index_strides[a] =
            int_attr(s, "storage_order", 0) ? span(in, 2, 2 + a) : span(in, 3 + a, in->rank);
    }
    struct value *places = tap_table(g, w, in, first, end, strides), *best = NULL;
    const struct size outer = span(in, 0, 2 + first), size = span(in, 2 + first, 2 + end),
                      inner = span(&w->result, 2 + end, in->rank), windows = places->shape.dims[1];
    struct value *taps = gather(g, RESHAPE_TO(g, so_far.values, outer, size, inner), places, 1);
    struct maxima next = {.values = top_k(g, taps, 1, SIZE(1), false, &best)};
    best =
        binary_with_bias(g, "mul", RESHAPE_TO(g, best, outer, windows, inner),
                         scalar_of(g, OPD_S64, windows), with_axis(g, steps_of(g, windows, 1), 1));
    next.indices = gather(g, flattened(g, tap_table(g, w, in, first, end, index_strides)), best, 0);
    if (so_far.indices) {
        struct value *winners = numbers_along(g, gather(g, flattened(g, places), best, 0), size);
        next.indices =
            binary(g, "add", next.indices, gather(g, flattened(g, so_far.indices), winners, 0));
    }
    return next;
}

/* MaxPool's indices. If a plane's windows have too many taps to list, the axes go one at a time.
 * They go from the last, so that the first of equals in row-major order still wins. */
static struct value *places_of_maxima(const struct site *s, const struct window *w)
{
    enum { MOST_LISTED_TAPS = 1 << 20 };
    struct graph *g = s->g;
    struct maxima found = {.values = with_height(g, s->in[0])};
    const struct shape in = found.values->shape;
    const struct size planes = span(&in, 0, 2), windows = span(&w->result, 2, in.rank);
    int64_t most_windows = MOST_LISTED_TAPS;
    for (int a = 0; a < w->axes; a++)
        most_windows /= w->kernel[a];
    for (int end = w->axes, first = 0; end > w->first; end = first) {
        first = is_less(most_windows, windows) ? end - 1 : w->first;
        found = rank_taps(s, w, &in, found, first, end);
    }
    struct value *indices = binary(g, "add", RESHAPE_TO(g, found.indices, planes, windows),
                                   with_axis(g, steps_of(g, planes, span(&in, 2, in.rank)), 1));
    return like_rank_of(g, reshape(g, indices, in.rank, w->result.dims), s->in[0]);
}

/* The indices count the elements of the result, whichever way its shape is given. */
static struct value *unpool(struct site *s)
{
    const struct window w = read_window(s, s->in[0]);
    const struct size_list asked = sizes_of(s, 2, NULL);
    struct shape result = s->in[0]->shape;
    need_count(ints_attr(s, "kernel_shape"), "kernel_shape", w.axes - w.first);
    for (int a = w.first; a < w.axes; a++)
        result.dims[2 + a - w.first] =
            minus(times(bounded_size(w.result.dims[2 + a]), w.strides[a]),
                  plus(plus(w.pads[a][0], w.pads[a][1]), w.strides[a] - w.kernel[a]));
    result = shape_of(result.dtype, asked.given ? asked.count : result.rank,
                      asked.given ? asked.at : result.dims);
    struct value *zeros = filled(s->g, SHAPE(result.dtype, element_count(&result)), 0);
    return reshape_like(s->g, scatter(s->g, "replace", zeros, s->in[1], s->in[0]), &result);
}

static struct value *pool(struct site *s)
{
    struct window w = read_window(s, s->in[0]);
    need_count(ints_attr(s, "kernel_shape"), "kernel_shape", w.axes - w.first);
    const bool rounds_up = int_attr(s, "ceil_mode", 0) && strcmp(w.auto_pad, "NOTSET") == 0;
    struct window asked = w;
    const bool overhangs = slide(&asked, rounds_up ? UP : DOWN_TO_ONE);
    if (is_wanted(s, 1) && strcmp(s->ours, "max") == 0)
        s->out[1] = places_of_maxima(s, &asked);
    /* The operator has a window overhang only by rounding up, which may add one on other axes. */
    slide(&w, rounds_up || overhangs ? UP : DOWN);
    struct node *node =
        node_of(s->g, w.axes == 2 ? "pool2d" : "pool3d", with_height(s->g, s->in[0]));
    set_window(s->g, node, &w);
    set_text(s->g, node, "mode", s->ours);
    set_ints(s->g, node, "kernel", w.axes, w.kernel);
    set_int(s->g, node, "ceil_mode", rounds_up || overhangs);
    set_int(s->g, node, "count_include_pad", int_attr(s, "count_include_pad", 0) != 0);
    struct value *result = node_emit(s->g, node, &w.result);
    for (int a = 0; overhangs && a < w.axes; a++)
        result = slice(s->g, result, 2 + a, 0, 1, asked.result.dims[2 + a]);
    return like_rank_of(s->g, result, s->in[0]);
}

static struct value *global_pool(struct site *s)
{
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    return reduce(s->g, s->ours, s->in[0], (1U << s->in[0]->shape.rank) - 4);
}

static struct value *to_power(struct graph *g, struct value *x, double p)
{
    return p == 1     ? x
           : p == 2   ? binary(g, "mul", x, x)
           : p == 0.5 ? unary(g, "sqrt", x)
                      : with_scalar(g, "pow", x, p);
}

static double power_of(const struct site *s)
{
    return (double)bounded(int_attr(s, "p", 2), "p", 1);
}

/* An average that counts the padding is a sum, once all that a window overhangs is padding too. */
static struct value *lp_pool(struct site *s)
{
    struct graph *g = s->g;
    struct window w = read_window(s, s->in[0]);
    const struct shape in = w.result;
    need_count(ints_attr(s, "kernel_shape"), "kernel_shape", w.axes - w.first);
    slide(&w, int_attr(s, "ceil_mode", 0) && strcmp(w.auto_pad, "NOTSET") == 0 ? UP : DOWN);
    double taps = 1;
    for (int a = 0; a < w.axes; a++) {
        const struct size reach =
            plus(times(minus(w.result.dims[2 + a], 1), w.strides[a]), span_of(&w, a));
        w.pads[a][1] = most(minus(reach, plus(in.dims[2 + a], w.pads[a][0])), 0);
        taps *= (double)w.kernel[a];
    }
    struct node *node = node_of(g, w.axes == 2 ? "pool2d" : "pool3d",
                                to_power(g, magnitude(g, with_height(g, s->in[0])), power_of(s)));
    set_window(g, node, &w);
    set_text(g, node, "mode", "avg");
    set_ints(g, node, "kernel", w.axes, w.kernel);
    set_int(g, node, "count_include_pad", true);
    struct value *sums = with_scalar(g, "mul", node_emit(g, node, &w.result), taps);
    return like_rank_of(g, to_power(g, sums, 1 / power_of(s)), s->in[0]);
}

static struct value *global_lp_pool(struct site *s)
{
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    struct value *powers = to_power(s->g, magnitude(s->g, s->in[0]), power_of(s));
    return to_power(s->g, reduce(s->g, "sum", powers, (1U << powers->shape.rank) - 4),
                    1 / power_of(s));
}

static struct value *deform_conv(struct site *s)
{
    enum { INPUT, FILTER, OFFSETS, BIAS, MASK };
    struct shape result;
    if (s->in[INPUT]->shape.rank != 4)
        decline("it has %d axes, and only images of 4 are supported", s->in[INPUT]->shape.rank);
    struct node *node = convolution(s, s->in[INPUT], s->in[FILTER], s->in[BIAS], &result);
    const int64_t sets = bounded(int_attr(s, "offset_group", 1), "offset_group", 1);
    need_rank(s->in[OFFSETS], 4, 4);
    if (!is_equal(s->in[OFFSETS]->shape.dims[1],
                  times(span(&s->in[FILTER]->shape, 2, 4), 2 * sets)))
        refuse("its offsets are %s, which does not suit offset_group and the filter",
               shape_text(&s->in[OFFSETS]->shape).text);
    node->op = "deform_conv2d";
    set_input(s->g, node, OPD_DEFORM_MASK, s->in[MASK]);
    set_input(s->g, node, OPD_DEFORM_OFFSETS, s->in[OFFSETS]);
    return node_emit(s->g, node, &result);
}

const struct importer window_importers[] = {
    {"DeformConv", deform_conv, 3, 5,
     .attrs = "dilations group kernel_shape offset_group pads strides"},
    {"LpPool", lp_pool, 1, 1, .attrs = WINDOW_ATTRS " ceil_mode p"},
    {"GlobalLpPool", global_lp_pool, 1, 1, .attrs = "p"},
    {"Conv", conv, 2, 3, .attrs = WINDOW_ATTRS " group"},
    {"ConvTranspose", conv, 2, 3, WINDOW_ATTRS " group output_padding output_shape",
     .ours = "transposed"},
    {"MaxPool", pool, 1, 1, WINDOW_ATTRS " ceil_mode storage_order", .ours = "max"},
    {"MaxUnpool", unpool, 2, 3, "kernel_shape pads strides", .fixed_inputs = FROM_INPUT(2)},
    {"AveragePool", pool, 1, 1, WINDOW_ATTRS " ceil_mode count_include_pad", .ours = "avg"},
    {"GlobalAveragePool", global_pool, 1, 1, .ours = "avg"},
    {"GlobalMaxPool", global_pool, 1, 1, .ours = "max"},
    {0}};
