/* Convolutions and pools. Padding is always made explicit, so that passes can add to it. */
#include "../../importer.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_AXES = 3 };

/* A window's geometry. One spatial axis becomes two, the first of size 1. */
struct window {
    int axes, first; /* Our spatial axes, and the first of them that the file has too. */
    int64_t kernel[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES], pads[MOST_AXES][2];
    const char *auto_pad;
    opd_desc result;
};

static struct value *with_height(struct graph *g, struct value *x)
{
    const int64_t *dims = x->desc.dims;
    return x->desc.rank == 3 ? RESHAPE_TO(g, x, dims[0], dims[1], 1, dims[2]) : x;
}

struct value *like_rank_of(struct graph *g, struct value *result, const struct value *x)
{
    const int64_t *dims = result->desc.dims;
    return x->desc.rank == 3 ? RESHAPE_TO(g, result, dims[0], dims[1], dims[3]) : result;
}

static int64_t bounded(int64_t value, const char *name, int64_t least)
{
    if (value < least || value > INT32_MAX)
        refuse("%s has %" PRId64 ", but takes %" PRId64 " to 2^31 - 1", name, value, least);
    return value;
}

/* Reads an attribute with a value for each axis. `least` is also the default. */
static void read_list(const struct site *s, const struct window *w, const char *name, int64_t least,
                      int64_t *values)
{
    const struct ints list = ints_attr(s, name);
    if (list.count)
        need_count(list, name, w->axes - w->first);
    for (int a = 0; a < w->axes; a++)
        values[a] =
            list.count && a >= w->first ? bounded(list.at[a - w->first], name, least) : least;
}

static struct window read_window(const struct site *s, struct value *x)
{
    need_rank(x, 3, 5);
    struct window w = {.first = x->desc.rank == 3,
                       .strides = {1, 1, 1},
                       .auto_pad = text_attr(s, "auto_pad", "NOTSET"),
                       .result = with_height(s->g, x)->desc};
    w.axes = w.result.rank == 5 ? 3 : 2;
    read_list(s, &w, "kernel_shape", 1, w.kernel);
    read_list(s, &w, "strides", 1, w.strides);
    read_list(s, &w, "dilations", 1, w.dilations);
    const struct ints pads = ints_attr(s, "pads");
    const int64_t known = x->desc.rank == 3 ? 1 : w.axes;
    if (pads.count)
        need_count(pads, "pads", 2 * known);
    for (int64_t i = 0; strcmp(w.auto_pad, "NOTSET") == 0 && i < pads.count; i++)
        w.pads[w.first + i % known][i / known] = bounded(pads.at[i], "pads", 0);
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

static void share_padding(struct window *w, int a, int64_t total)
{
    total = total > 0 ? total : 0;
    w->pads[a][0] = (total + (strcmp(w->auto_pad, "SAME_UPPER") != 0)) / 2;
    w->pads[a][1] = total - w->pads[a][0];
}

static void slide(struct window *w, bool rounds_up)
{
    for (int a = 0; a < w->axes; a++) {
        const int64_t in = w->result.dims[2 + a], stride = w->strides[a] > 1 ? w->strides[a] : 1;
        if (is_same(w))
            share_padding(w, a, (in - 1) / stride * stride + span_of(w, a) - in);
        const int64_t padded = in + w->pads[a][0] + w->pads[a][1];
        const int64_t room = padded + (rounds_up ? stride - 1 : 0) - span_of(w, a);
        if (room < 0)
            refuse("the window spans %" PRId64 " along axis %d, but the padded input has %" PRId64,
                   span_of(w, a), 2 + a - w->first, padded);
        const bool last_is_outside = rounds_up && room / stride * stride >= in + w->pads[a][0];
        w->result.dims[2 + a] = room / stride + !last_is_outside;
    }
}

static void spread(const struct site *s, struct window *w, struct node *node)
{
    int64_t extra[MOST_AXES] = {0};
    read_list(s, w, "output_padding", 0, extra);
    const struct ints wanted = ints_attr(s, "output_shape");
    if (wanted.count && wanted.count != w->axes - w->first + 2)
        need_count(wanted, "output_shape", w->axes - w->first);
    for (int a = w->first; a < w->axes; a++) {
        const int64_t in = bounded(w->result.dims[2 + a], "the input's shape", 1);
        const int64_t reach = (in - 1) * w->strides[a] + span_of(w, a) + extra[a];
        int64_t out = is_same(w) ? in * w->strides[a] : reach - w->pads[a][0] - w->pads[a][1];
        if (wanted.count)
            out = bounded(wanted.at[wanted.count - w->axes + a], "output_shape", 1);
        if (wanted.count || is_same(w))
            share_padding(w, a, reach - out);
        extra[a] += out > reach ? out - reach : 0;
        w->result.dims[2 + a] = out;
    }
    set_ints(s->g, node, "output_padding", w->axes, extra);
}

static void set_window(struct graph *g, struct node *node, const struct window *w)
{
    set_ints(g, node, "strides", w->axes, w->strides);
    set_ints(g, node, "dilations", w->axes, w->dilations);
    set_ints(g, node, "paddings", 2 * w->axes, (const int64_t *)w->pads);
}

struct node *convolution(const struct site *s, struct value *x, struct value *filter,
                         struct value *bias, opd_desc *shape)
{
    static const char *const ops[2][2] = {{"conv2d", "conv3d"},
                                          {"conv2d_transpose", "conv3d_transpose"}};
    const bool transposed = s->ours != NULL;
    const int64_t groups = bounded(int_attr(s, "group", 1), "group", 1);
    struct window w = read_window(s, x);
    need_rank(filter, x->desc.rank, x->desc.rank);
    filter = with_height(s->g, filter);
    for (int a = 0; a < w.axes; a++) {
        if (ints_attr(s, "kernel_shape").count && w.kernel[a] != filter->desc.dims[2 + a])
            refuse("kernel_shape is not that of the filter, %s", desc_text(&filter->desc).text);
        w.kernel[a] = bounded(filter->desc.dims[2 + a], "the filter's shape", 1);
    }
    w.result.dims[1] = transposed ? groups * bounded(filter->desc.dims[1], "the filter's shape", 1)
                                  : filter->desc.dims[0];
    if (bias && (bias->desc.rank != 1 || bias->desc.dims[0] != w.result.dims[1]))
        refuse("the bias is %s, but there are %" PRId64 " output channels",
               desc_text(&bias->desc).text, w.result.dims[1]);

    struct node *node =
        node_of(s->g, ops[transposed][w.axes == 3], with_height(s->g, x), filter, bias);
    if (transposed)
        spread(s, &w, node);
    else
        slide(&w, false);
    set_window(s->g, node, &w);
    set_int(s->g, node, "groups", groups);
    *shape = w.result;
    return node;
}

static struct value *conv(struct site *s)
{
    opd_desc result;
    need_type(s->in[0], opd_is_float(s->in[0]->desc.dtype) ? s->in[0]->desc.dtype : OPD_F32);
    struct node *node = convolution(s, s->in[0], s->in[1], s->in[2], &result);
    return like_rank_of(s->g, node_emit(s->g, node, &result), s->in[0]);
}

/* Where each window along axis `a` reads, as [tap][window]. A tap in the padding moves to the
 * nearest that is not, or to the edge if there is none. */
static struct value *tap_places(struct graph *g, const struct window *w, int a, int64_t size)
{
    struct value *step = constant_scalar(g, OPD_S64, (double)w->dilations[a]),
                 *last = constant_scalar(g, OPD_S64, (double)(size - 1));
    struct value *starts = with_scalar(g, "sub", steps_of(g, w->result.dims[2 + a], w->strides[a]),
                                       (double)w->pads[a][0]);
    struct value *lowest = binary(g, "mod", starts, step);
    struct value *highest =
        binary(g, "sub", last, binary(g, "mod", binary(g, "sub", last, starts), step));
    struct value *places =
        binary(g, "add", with_axis(g, steps_of(g, w->kernel[a], w->dilations[a]), 1), starts);
    places = binary(g, "min", binary(g, "max", places, lowest), highest);
    return with_scalar(g, "max", places, 0);
}

/* The same for the axes from `first` up to `end` together: sums of places times strides. */
static struct value *tap_table(struct graph *g, const struct window *w, const opd_desc *in,
                               int first, int end, const int64_t *strides)
{
    struct value *table = RESHAPE_TO(g, constant_scalar(g, OPD_S64, 0), 1, 1);
    for (int a = first; a < end; a++) {
        const int64_t taps = table->desc.dims[0], windows = table->desc.dims[1],
                      more = w->result.dims[2 + a];
        struct value *places =
            RESHAPE_TO(g, tap_places(g, w, a, in->dims[2 + a]), w->kernel[a], 1, more);
        table = binary_with_bias(g, "mul", places, constant_scalar(g, OPD_S64, (double)strides[a]),
                                 RESHAPE_TO(g, table, taps, 1, windows, 1));
        table = RESHAPE_TO(g, table, taps * w->kernel[a], windows * more);
    }
    return table;
}

/* Maxima over the last axes so far, and their indices within a plane, which are NULL at first. */
struct maxima {
    struct value *values, *indices;
};

/* Takes in the axes from `first` up to `end`: each window's taps are gathered and ranked. */
static struct maxima rank_taps(const struct site *s, const struct window *w, const opd_desc *in,
                               struct maxima so_far, int first, int end)
{
    struct graph *g = s->g;
    int64_t strides[MOST_AXES] = {0}, index_strides[MOST_AXES] = {0};
    for (int a = first; a < end; a++) {
        strides[a] = opd_span(in, 3 + a, 2 + end);
        index_strides[a] = int_attr(s, "storage_order", 0) ? opd_span(in, 2, 2 + a)
                                                           : opd_span(in, 3 + a, in->rank);
    }
    struct value *places = tap_table(g, w, in, first, end, strides), *best = NULL;
    const int64_t outer = opd_span(in, 0, 2 + first), size = opd_span(in, 2 + first, 2 + end),
                  inner = opd_span(&w->result, 2 + end, in->rank), windows = places->desc.dims[1];
    struct value *taps = gather(g, RESHAPE_TO(g, so_far.values, outer, size, inner), places, 1);
    struct maxima next = {.values = top_k(g, taps, 1, 1, false, &best)};
    best = binary_with_bias(g, "mul", RESHAPE_TO(g, best, outer, windows, inner),
                            constant_scalar(g, OPD_S64, (double)windows),
                            with_axis(g, steps_of(g, windows, 1), 1));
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
    const opd_desc in = found.values->desc;
    const int64_t planes = opd_span(&in, 0, 2), windows = opd_span(&w->result, 2, in.rank);
    double taps = (double)windows;
    for (int a = 0; a < w->axes; a++)
        taps *= (double)w->kernel[a];
    for (int end = w->axes, first = 0; end > w->first; end = first) {
        first = taps > MOST_LISTED_TAPS ? end - 1 : w->first;
        found = rank_taps(s, w, &in, found, first, end);
    }
    struct value *indices = binary(g, "add", RESHAPE_TO(g, found.indices, planes, windows),
                                   with_axis(g, steps_of(g, planes, opd_span(&in, 2, in.rank)), 1));
    return like_rank_of(g, reshape(g, indices, in.rank, w->result.dims), s->in[0]);
}

/* The indices count the elements of the result, whichever way its shape is given. */
static struct value *unpool(struct site *s)
{
    const struct window w = read_window(s, s->in[0]);
    const struct ints asked = ints_of(s, 2, NULL);
    opd_desc result = s->in[0]->desc;
    need_count(ints_attr(s, "kernel_shape"), "kernel_shape", w.axes - w.first);
    for (int a = w.first; a < w.axes; a++)
        result.dims[2 + a - w.first] =
            (bounded(w.result.dims[2 + a], "the input's shape", 1) - 1) * w.strides[a] +
            w.kernel[a] - w.pads[a][0] - w.pads[a][1];
    result = desc_new(result.dtype, asked.given ? asked.count : result.rank,
                      asked.given ? asked.at : result.dims);
    struct value *zeros =
        filled(s->g, OPD_DESC(result.dtype, OPD_ROW_MAJOR, opd_element_count(&result)), 0);
    return reshape(s->g, scatter(s->g, "replace", zeros, s->in[1], s->in[0]), result.rank,
                   result.dims);
}

static struct value *pool(struct site *s)
{
    struct window w = read_window(s, s->in[0]);
    need_count(ints_attr(s, "kernel_shape"), "kernel_shape", w.axes - w.first);
    const bool rounds_up = int_attr(s, "ceil_mode", 0) && strcmp(w.auto_pad, "NOTSET") == 0;
    slide(&w, rounds_up);
    if (is_wanted(s, 1) && strcmp(s->ours, "max") == 0)
        s->out[1] = places_of_maxima(s, &w);
    struct node *node =
        node_of(s->g, w.axes == 2 ? "pool2d" : "pool3d", with_height(s->g, s->in[0]));
    set_window(s->g, node, &w);
    set_text(s->g, node, "mode", s->ours);
    set_ints(s->g, node, "kernel", w.axes, w.kernel);
    set_int(s->g, node, "ceil_mode", rounds_up);
    set_int(s->g, node, "count_include_pad", int_attr(s, "count_include_pad", 0) != 0);
    return like_rank_of(s->g, node_emit(s->g, node, &w.result), s->in[0]);
}

static struct value *global_pool(struct site *s)
{
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    return reduce(s->g, s->ours, s->in[0], (1U << s->in[0]->desc.rank) - 4);
}

const struct importer window_importers[] = {
    {"Conv", conv, 2, 3, .attrs = WINDOW_ATTRS " group"},
    {"ConvTranspose", conv, 2, 3, WINDOW_ATTRS " group output_padding output_shape",
     .ours = "transposed"},
    {"MaxPool", pool, 1, 1, WINDOW_ATTRS " ceil_mode storage_order", .ours = "max"},
    {"MaxUnpool", unpool, 2, 3, "kernel_shape pads strides", .fixed_inputs = FROM_INPUT(2)},
    {"AveragePool", pool, 1, 1, WINDOW_ATTRS " ceil_mode count_include_pad", .ours = "avg"},
    {"GlobalAveragePool", global_pool, 1, 1, .ours = "avg"},
    {"GlobalMaxPool", global_pool, 1, 1, .ours = "max"},
    {0}};
