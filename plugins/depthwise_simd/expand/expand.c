/* The first two layers of an inverted bottleneck, as one fused operator. A task takes a band of
 * rows through some of the panels of ring.h. */
#include "../../common/finite.h"
#include "../../common/loops/shorts.h"
#include "../passes.h"
#include "ring.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { INPUT, EXPANSION, EXPANSION_BIAS, FILTER, BIAS };
enum { ACTIVATION, STRIDES, PADDINGS };

/* ---- The operator ---- */

static const char *const names[] = {"none", "relu", "relu6", "swish", "hard_swish", NULL};
static const opd_activation kinds[] = {OPD_IDENTITY, OPD_RELU, OPD_RELU6, OPD_SWISH,
                                       OPD_HARD_SWISH};

/* Axis 0 is down, and axis 1 across. */
static int64_t stride_of(const opd_value *const *attrs, int axis)
{
    return attrs[STRIDES]->ints[attrs[STRIDES]->count == 2 ? axis : 0];
}

static int64_t padding_of(const opd_value *const *attrs, int axis, int end)
{
    const int count = attrs[PADDINGS]->count;
    return attrs[PADDINGS]->ints[count == 4 ? 2 * axis + end : count == 2 ? axis : 0];
}

static bool is_bias(const opd_desc *bias, int64_t channels)
{
    return !bias || (bias->rank == 1 && bias->dims[0] == channels);
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *const *in = problem->inputs;
    const opd_value *const *attrs = problem->attrs;
    const int64_t *expansion = in[EXPANSION]->dims, *filter = in[FILTER]->dims;
    if (in[INPUT]->rank != 4 || in[EXPANSION]->rank != 4 || in[FILTER]->rank != 4 ||
        expansion[1] != in[INPUT]->dims[1] || expansion[2] * expansion[3] != 1 ||
        filter[0] != expansion[0] || filter[1] != 1 || !is_bias(in[BIAS], filter[0]) ||
        !is_bias(in[EXPANSION_BIAS], filter[0]))
        return problem->host->fail(OPD_INVALID_ARGUMENT,
                                   "the expansion must be 1x1, and the filter and each bias must "
                                   "have one entry for each of its outputs");
    if (attrs[STRIDES]->count > 2 || attrs[PADDINGS]->count == 3 || attrs[PADDINGS]->count > 4)
        return problem->host->fail(OPD_INVALID_ARGUMENT,
                                   "it takes 1 or 2 strides, and 1, 2 or 4 paddings");
    opd_desc shape = *in[INPUT];
    shape.dims[1] = filter[0];
    for (int a = 0; a < 2; a++) {
        const int64_t room =
            shape.dims[2 + a] + padding_of(attrs, a, 0) + padding_of(attrs, a, 1) - filter[2 + a];
        if (room < 0)
            return problem->host->fail(OPD_INVALID_ARGUMENT,
                                       "the filter is larger than the padded input");
        shape.dims[2 + a] = room / stride_of(attrs, a) + 1;
    }
    problem->flops = 2.0 * (double)filter[0] * (double)opd_element_count(in[INPUT]) +
                     2.0 * (double)opd_element_count(&shape) * (double)(filter[2] * filter[3]);
    opd_shape_like(problem->outputs[0], &shape);
    return OPD_OK;
}

enum { A_FILTER = OPD_SLOT_FILTER | OPD_SLOT_WEIGHTS };
enum { A_BIAS = OPD_SLOT_OPTIONAL | OPD_SLOT_WEIGHTS };

const opd_schema expand_schema = {
    .size = sizeof(opd_schema),
    .name = "expand_depthwise_chain",
    .help = "a 1x1 convolution and then a depthwise one, each with its bias and the activation",
    .inputs = OPD_LIST(opd_slot, OPD_SLOT("input", OPD_SLOT_IMAGE), OPD_SLOT("expansion", A_FILTER),
                       OPD_SLOT("expansion_bias", A_BIAS), OPD_SLOT("filter", A_FILTER),
                       OPD_SLOT("bias", A_BIAS)),
    .outputs = OPD_LIST(opd_slot, OPD_SLOT("output", OPD_SLOT_IMAGE)),
    .attrs = OPD_LIST(opd_attr,
                      OPD_ATTR("activation", OPD_ATTR_CHOICE, .preset = "none", .choices = names,
                               .help = "after both layers"),
                      OPD_ATTR("strides", OPD_ATTR_INTS, .preset = "1", .min = 1, .max = INT32_MAX,
                               .help = "the depthwise layer's"),
                      OPD_ATTR("paddings", OPD_ATTR_INTS, .preset = "0", .max = INT32_MAX,
                               .help = "the depthwise layer's")),
    .infer = infer,
    .onnx_domain = "opdock",
    .chain = OPD_LIST(opd_link,
                      OPD_LINK("conv2d", "input expansion expansion_bias", "expanded",
                               "groups=1 activation=@activation"),
                      OPD_LINK("depthwise_conv2d", "expanded filter bias", "output",
                               "strides=@strides paddings=@paddings activation=@activation"))};

/* ---- Its kernels. One of them multiplies the expansion in bf16. ---- */

/* A deeper expansion's arithmetic outweighs its output, and dense_simd has less of it. */
enum { DEEPEST = 48, DEEPEST_AGAINST_BF16 = 16 };

struct expand {
    const struct ring_kernels *kernels;
    int64_t lanes, channels, panels;
    int taps, stride;
    int64_t top, left, ring_pixels;
    int64_t bands, shares;
    size_t ring_bytes;
    bool rounds_input; /* A row at a time, into the scratch that follows the ring. */
};

static opd_status query(opd_setup *setup)
{
    enum { WIDEST = 16384 }; /* Its ring takes 12 MB. */
    const int64_t *in = setup->inputs[INPUT]->dims, *filter = setup->inputs[FILTER]->dims;
    const int64_t stride = stride_of(setup->attrs, 0);
    if (filter[2] != filter[3] || (filter[2] != 3 && filter[2] != MOST_RING_TAPS) || stride > 2 ||
        stride != stride_of(setup->attrs, 1))
        return setup->host->fail(OPD_DECLINED, "takes 3x3 and 5x5 filters at stride 1 or 2");
    if (!in[1] || in[1] % DEPTH_TURN || in[1] > DEEPEST ||
        filter[0] < (int64_t)PANEL_VECTORS * blocking_of(setup->backend).lanes)
        return setup->host->fail(
            OPD_DECLINED, "expands up to %d channels, in fours, to two vectors or more", DEEPEST);
    if (rounds_to_bf16(setup) && !has_bf16_code(setup->backend))
        return setup->host->fail(OPD_DECLINED, "needs AVX-512 with bf16");
    if (!rounds_to_bf16(setup) && in[1] > DEEPEST_AGAINST_BF16 &&
        setup->key->precision == OPD_BF16 && !why_bf16_vectors_are_slow(setup->backend))
        return setup->host->fail(OPD_DECLINED, "so deep an expansion is faster apart, in bf16");
    if (max64(in[3], setup->outputs[0]->dims[3]) > WIDEST)
        return setup->host->fail(OPD_DECLINED, "takes rows of up to %d pixels", WIDEST);
    keep_bf16(setup, rounds_to_bf16(setup) ? 1 << INPUT : 0, true);
    bf16_weigh_vectors(setup);
    setup->cost = !rounds_to_bf16(setup); /* Wherever bf16 is willing, it is the faster. */
    if (in[3] < SHORTEST_ROW || setup->outputs[0]->dims[3] < RING_TILE)
        setup->reluctance = "such short rows have to be padded, and are faster apart";
    return OPD_OK;
}

/* The last panel may be a single vector, and ends with the channels even if it then overlaps. */
static struct range panel_of(const struct expand *e, int64_t index)
{
    const int64_t first = index * PANEL_VECTORS * e->lanes;
    const int64_t width = min64(PANEL_VECTORS * e->lanes, round_up(e->channels - first, e->lanes));
    const int64_t begin = min64(first, e->channels - width);
    return (struct range){begin, begin + width};
}

/* Packs the expansion or the filter, as [panel][input channel or tap][column]. */
static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct expand *e = call->data;
    const int64_t rows = opd_element_count(desc) / e->channels;
    for (int64_t i = 0; i < e->panels; i++) {
        const struct range panel = panel_of(e, i);
        float *to = (float *)packed + i * rows * PANEL_VECTORS * e->lanes;
        for (int64_t row = 0; row < rows; row++) {
            int64_t rest = row, at = 0;
            for (int axis = 3; axis > 0; axis--)
                at += take_digit(&rest, desc->dims[axis]) * desc->strides[axis];
            for (int64_t c = panel.begin; c < panel.end; c++)
                *to++ = ((const float *)source)[at + c * desc->strides[0]];
        }
    }
    return OPD_OK;
}

/* The expansion in bf16, as [panel][pair of input channels][column][2]. */
static opd_status pack_pairs(const opd_call *call, const opd_desc *desc, const void *source,
                             void *packed)
{
    const struct expand *e = call->data;
    const int64_t depth = desc->dims[1];
    for (int64_t i = 0; i < e->panels; i++) {
        const struct range panel = panel_of(e, i);
        float pairs[DEEPEST * PANEL_VECTORS * LINE_FLOATS], *to = pairs;
        for (int64_t k = 0; k < depth; k += 2)
            for (int64_t c = 2 * panel.begin; c < 2 * panel.end; c++)
                *to++ = ((const float *)
                             source)[c / 2 * desc->strides[0] + (k + c % 2) * desc->strides[1]];
        e->kernels->round((uint16_t *)packed + i * depth * PANEL_VECTORS * e->lanes, pairs,
                          to - pairs);
    }
    return OPD_OK;
}

static opd_status new_plan(opd_setup *setup)
{
    struct expand *e = setup->data = setup->host->plan_allocate(setup, sizeof *e);
    if (!e)
        return OPD_OUT_OF_MEMORY;
    const int64_t *in = setup->inputs[INPUT]->dims, *out = setup->outputs[0]->dims;
    *e = (struct expand){ISA_PICK(ring_kernels, setup->backend->isa),
                         blocking_of(setup->backend).lanes,
                         out[1],
                         .taps = (int)setup->inputs[FILTER]->dims[2],
                         .stride = (int)stride_of(setup->attrs, 0),
                         .top = padding_of(setup->attrs, 0, 0),
                         .left = padding_of(setup->attrs, 1, 0)};
    const int64_t width = PANEL_VECTORS * e->lanes;
    e->panels = ceil_div(e->channels, width);
    e->ring_pixels = max64(e->left + in[3], (max64(out[3], SHORT_TILE) - 1) * e->stride + e->taps);
    const int64_t threads = useful_threads(
        (double)opd_element_count(setup->inputs[INPUT]) * (double)out[1], setup->backend->threads);
    e->bands = min64(ceil_div(threads, in[0]), ceil_div(out[2] * e->stride, 12));
    e->shares = min64(ceil_div(threads, in[0] * e->bands), e->channels / width);
    e->ring_bytes = (size_t)((e->taps + 1) * e->ring_pixels * width) * sizeof(float);
    setup->tasks = in[0] * e->bands * e->shares;
    /* Each band expands the rows that it shares with the last one again, so bands are tall. */
    *setup->rows = (opd_rows){sizeof(opd_rows),
                              16,
                              1,
                              e->stride,
                              e->taps,
                              .paddings = {e->top, padding_of(setup->attrs, 0, 1), e->left,
                                           padding_of(setup->attrs, 1, 1)}};
    e->rounds_input = rounds_to_bf16(setup) && !is_bf16(setup->inputs[INPUT]);
    setup->worker_scratch_bytes =
        e->ring_bytes + (e->rounds_input ? 2 * (size_t)(in[3] * in[1]) : 0);
    return OPD_OK;
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    (void)prepared;
    return setup->constant[EXPANSION] && setup->constant[FILTER] ? new_plan(setup) : OPD_DECLINED;
}

static opd_status prepare(opd_setup *setup)
{
    TRY(new_plan(setup));
    const struct expand *e = setup->data;
    const int64_t width = PANEL_VECTORS * e->lanes;
    snprintf(setup->detail, sizeof setup->detail, "%" PRId64 " bands x %" PRId64 " shares",
             e->bands, e->shares);
    for (int slot = EXPANSION; slot <= FILTER; slot += FILTER - EXPANSION) {
        const int64_t rows = opd_element_count(setup->inputs[slot]) / e->channels;
        const bool pairs = slot == EXPANSION && rounds_to_bf16(setup);
        char format[64];
        snprintf(format, sizeof format, "ring panels of %" PRId64 "%s", width,
                 pairs ? " in bf16" : "");
        TRY(setup->host->pack(setup, slot, format,
                              (size_t)(e->panels * width * rows) * (pairs ? 2 : 4),
                              pairs ? pack_pairs : pack));
    }
    return OPD_OK;
}

static struct ring_row row_of(const opd_call *call, int slot, int64_t panel, const opd_desc *image)
{
    static const float zeros[PANEL_VECTORS * LINE_FLOATS];
    const struct expand *e = call->data;
    const struct range channels = panel_of(e, panel);
    const bool is_short = slot == FILTER ? is_bf16(image) : rounds_to_bf16(call->setup);
    const int64_t rows = slot == FILTER ? (int64_t)e->taps * e->taps : image->dims[1] >> is_short;
    const float *weights = call->inputs[slot], *bias = call->inputs[slot + 1];
    return (struct ring_row){(int)(range_size(channels) / e->lanes),
                             kinds[call->setup->attrs[ACTIVATION]->ints[0]],
                             weights + panel * rows * PANEL_VECTORS * e->lanes,
                             bias ? bias + channels.begin : zeros,
                             image->dims[3],
                             image->dims[1],
                             is_short};
}

/* The bytes of one channel in the pixels that are not in the ring. */
static int64_t bytes_in(const struct ring_row *row)
{
    return row->is_short ? 2 : 4;
}

/* Computes the outputs of row `y` whose windows lie partly on padding again, without it. */
static void redo_border(const opd_call *call, const struct ring_row *row, const float *const *lines,
                        int64_t y, char *output)
{
    const struct expand *e = call->data;
    const int64_t *in = call->setup->inputs[INPUT]->dims;
    struct ring_taps taps = {e->taps,
                             .rows = range_inside(y * e->stride - e->top, 1, e->taps, in[2])};
    for (int64_t x = 0; x < row->pixels; x++) {
        taps.columns = range_inside(x * e->stride - e->left, 1, e->taps, in[3]);
        if (range_size(taps.rows) < e->taps || range_size(taps.columns) < e->taps)
            e->kernels->filter_part(row, lines, x * e->stride, &taps,
                                    output + x * row->pitch * bytes_in(row));
    }
}

/* A row that is too short for the tiles is padded with zeros. */
static void expand_row(const struct expand *e, struct ring_row row, const void *input, float *line)
{
    const int64_t pixels = row.pixels, depth = row.pitch;
    const int64_t tile = SHORTEST_ROW / 2 / row.vectors;
    if (pixels >= 2 * tile || pixels == tile) {
        e->kernels->expand[row.is_short](&row, input, depth, line);
        return;
    }
    float padded[SHORTEST_ROW * DEEPEST], expanded[SHORTEST_ROW * PANEL_VECTORS * LINE_FLOATS];
    row.pixels = round_up(max64(pixels, 1), tile);
    memset(padded, 0, (size_t)(row.pixels * depth) * sizeof(float));
    if (pixels)
        memcpy(padded, input, (size_t)(pixels * depth * bytes_in(&row)));
    e->kernels->expand[row.is_short](&row, padded, depth, expanded);
    memcpy(line, expanded, (size_t)(pixels * row.vectors * e->lanes) * sizeof(float));
}

/* The ring has room for a whole tile, even if the row has not. */
static void filter_row(const struct expand *e, const struct ring_row *row,
                       const float *const *lines, char *output)
{
    if (row->pixels >= SHORT_TILE) {
        e->kernels->filter(row, lines, e->taps, e->stride, output);
        return;
    }
    float tile[SHORT_TILE * PANEL_VECTORS * LINE_FLOATS];
    struct ring_row whole = *row;
    whole.pixels = SHORT_TILE;
    whole.pitch = row->vectors * e->lanes;
    e->kernels->filter(&whole, lines, e->taps, e->stride, tile);
    for (int64_t x = 0; x < row->pixels; x++)
        memcpy(output + x * row->pitch * bytes_in(row),
               (char *)tile + x * whole.pitch * bytes_in(row),
               (size_t)(whole.pitch * bytes_in(row)));
}

/* A row of the input, in the type that the expansion multiplies. */
static const void *input_row(const opd_call *call, int64_t row, void *scratch)
{
    const struct expand *e = call->data;
    const opd_desc *in = call->setup->inputs[INPUT];
    const int64_t length = in->dims[3] * in->dims[1];
    const void *values = (const char *)call->inputs[INPUT] + opd_bytes_for(in->dtype, row * length);
    if (!e->rounds_input)
        return values;
    e->kernels->round((char *)scratch + e->ring_bytes, values, length);
    return (char *)scratch + e->ring_bytes;
}

/* Takes some output rows through one panel. A row of zeros, for the padding, follows the ring. */
static void run_panel(const opd_call *call, int64_t image, struct range rows, int64_t panel,
                      float *ring)
{
    const struct expand *e = call->data;
    const opd_desc *in = call->setup->inputs[INPUT], *out = call->setup->outputs[0];
    const struct ring_row wide = row_of(call, EXPANSION, panel, in);
    const struct ring_row deep = row_of(call, FILTER, panel, out);
    const int64_t width = wide.vectors * e->lanes, pitch = e->ring_pixels * width;
    const int64_t height = in->dims[2];
    char *output = (char *)call->outputs[0] + panel_of(e, panel).begin * bytes_in(&deep);
    const bool is_finite = all_below(deep.weights, width * e->taps * e->taps, INFINITY);
    for (int64_t y = rows.begin, expanded = 0; y < rows.end; y++) {
        const float *lines[MOST_RING_TAPS];
        for (int64_t k = 0, from = y * e->stride - e->top; k < e->taps; k++, from++) {
            const bool is_real = from >= 0 && from < height;
            float *line = ring + (is_real ? from % e->taps : e->taps) * pitch;
            if (is_real && from >= expanded) {
                expand_row(e, wide, input_row(call, image * height + from, ring),
                           line + e->left * width);
                expanded = from + 1;
            }
            lines[k] = line;
        }
        char *outputs =
            output + (image * out->dims[2] + y) * out->dims[3] * e->channels * bytes_in(&deep);
        filter_row(e, &deep, lines, outputs);
        if (!is_finite)
            redo_border(call, &deep, lines, y, outputs);
    }
}

/* A panel that overlaps the one before goes to the same task. */
static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct expand *e = call->data;
    const int64_t whole = e->channels / (PANEL_VECTORS * e->lanes);
    struct range share = split_evenly(whole, e->shares, take_digit(&task, e->shares));
    const struct range rows =
        split_evenly(call->setup->outputs[0]->dims[2], e->bands, take_digit(&task, e->bands));
    share.end = share.end == whole ? e->panels : share.end;
    for (int64_t panel = share.begin, width = 0; panel < share.end; panel++) {
        if (width != range_size(panel_of(e, panel)))
            memset(scratch, 0, e->ring_bytes);
        width = range_size(panel_of(e, panel));
        run_panel(call, task, rows, panel, scratch);
    }
}

static opd_status execute(const opd_call *call)
{
    const struct expand *e = call->data;
    call->host->parallel_for(call, call->setup->inputs[INPUT]->dims[0] * e->bands * e->shares,
                             run_task, call);
    return OPD_OK;
}

#define RINGS                                                                                      \
    .size = sizeof(opd_kernel), .op = "expand_depthwise_chain", .layout = OPD_NHWC,                \
    .keeps_nan = true, .query = query, .prepare = prepare, .reshape = reshape, .execute = execute, \
    STORES_BF16

const opd_kernel expand_kernel = {RINGS, .name = "rings"};
const opd_kernel bf16_expand_kernel = {RINGS, .name = "bf16_rings", .accuracy = OPD_ACCURACY_BF16};
