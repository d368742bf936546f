/* A layer of a few input channels, in bf16. Pairing the channels of a pixel would leave units half
 * empty, and take a copy for each tap. So two lines of the input are paired, element by element,
 * and all the windows along them read that one copy:
 *
 *     in NCHW, a line is a row of one channel     r0 r1 r2 ...      r0 g0 | r1 g1 | r2 g2 ...
 *                                                 g0 g1 g2 ...  ->
 *     in NHWC, it is a row of them all
 *
 * A task takes a segment of some output rows. Padding is no term: a pixel near the sides skips
 * steps, and a row near the top or bottom gets a copy of the weights with zeros.
 *
 * Tiles need a step's units side by side, so for them the pairs are turned into columns. */
#include "../../common/loops/transpose.h"
#include "../cost/cost.h"
#include "../kernels.h"
#include "../product/panels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_CHANNELS = 4, MOST_LINES = 64, MOST_SEGMENT = 192, WIDEST = 64 };

struct stem {
    struct layer layer;
    struct panels panels;
    int64_t planes, inner; /* Channels: those with lines of their own, and those within a line. */
    int64_t lines, pairs;  /* Under one row of windows. */
    int64_t run, units;    /* A window's units in one pair, and in all. */
    int64_t column;        /* On tiles, the pairs in whole steps. Otherwise 0. */
    int64_t segments, segment, pitch, rows, bands;
    struct range inside; /* The outputs along a row that touch no padding. */
};

static bool is_planar(const opd_desc *input)
{
    return input->strides[3] == 1 || input->dims[3] == 1;
}

static struct stem plan(const opd_setup *setup)
{
    struct stem s = {.layer = layer_of(setup)};
    const opd_conv_params *p = &s.layer.p;
    const int64_t reach = (p->kernel[OPD_W] - 1) * p->dilation[OPD_W];
    s.panels = panels_of(&s.layer);
    s.planes = is_planar(setup->inputs[OPD_CONV_INPUT]) ? p->in_channels : 1;
    s.inner = p->in_channels / s.planes;
    s.lines = p->kernel[OPD_H] * s.planes;
    s.pairs = ceil_div(s.lines, 2);
    s.run = p->kernel[OPD_W] * s.inner;
    s.column = s.layer.format->takes_whole_tiles ? round_up(s.pairs, s.layer.format->step) : 0;
    s.units = max64(s.pairs, s.column) * s.run;
    s.segments = ceil_div(p->out[OPD_W], MOST_SEGMENT);
    s.segment = ceil_div(p->out[OPD_W], s.segments);
    s.pitch = odd_lines(((s.segment - 1) * p->stride[OPD_W] + reach + 1) * s.inner);
    s.rows = p->batch * p->out[OPD_H];
    s.bands = min64(s.rows, s.layer.threads > 1 ? 4L * s.layer.threads : 1);
    s.inside =
        range_inside(-p->pad_before[OPD_W], p->stride[OPD_W], p->out[OPD_W], p->in[OPD_W] - reach);
    return s;
}

static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    opd_desc *input = setup->inputs[OPD_CONV_INPUT];
    if (p->in_channels > MOST_CHANNELS || p->kernel[OPD_H] * p->in_channels > MOST_LINES ||
        volume(p->kernel) * p->in_channels > LONGEST_SUM ||
        max64(p->stride[OPD_W], p->dilation[OPD_W]) > 8)
        return setup->host->fail(OPD_DECLINED, "takes small windows on up to 4 channels");
    const struct format *format = format_for(setup->backend, IN_BF16);
    if (format->step > 1 && !format->takes_whole_tiles)
        return setup->host->fail(OPD_DECLINED, "is not for Arm's matrix product");
    if (!is_planar(input) && (format->takes_whole_tiles || input->strides[1] != 1 ||
                              input->strides[3] != p->in_channels))
        opd_set_layout(input, OPD_NCHW);
    layer_settle_layouts(setup, true);
    settle_types(setup, OPD_CONV_INPUT, false, true);

    const struct stem s = plan(setup);
    const struct layer *l = &s.layer;
    format_weigh(setup, l->format);
    layer_declare(l, setup, s.bands, 1);
    const double vectors = (double)s.panels.width / l->blocking.lanes;
    const double cycles = format_cycles(l, (double)s.segment, vectors, (double)s.units) +
                          staging_cycles(l, (double)(s.pairs + 2 * s.column), (double)s.pitch);
    const double PRODUCT = 60; /* To list the steps of one, and to start on it. */
    /* A pixel near the sides has a product to itself, and on tiles that is a whole one. */
    const double edges = (double)(p->out[OPD_W] - range_size(s.inside));
    const double edge = PRODUCT + (s.column ? format_cycles(l, 1, vectors, (double)s.units) : 0);
    setup->cost = nanoseconds((double)s.rows * makespan((struct split){s.bands, 1}, l->threads) *
                              ((double)s.segments * (cycles + PRODUCT) + edges * edge));
    return OPD_OK;
}

/* The number of the unit of weights at that place along a pair. */
static int64_t unit_at(const struct stem *s, int64_t pair, int64_t along)
{
    return s->column ? along * s->column + pair : pair * s->run + along;
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct stem *s = call->data;
    const float *filter = source;
    for (const struct panel *panel = s->panels.at; panel < s->panels.at + s->panels.count; panel++)
        for (int64_t unit = 0; unit < s->units; unit++) {
            float both[2 * WIDEST] = {0};
            const int64_t first = unit / s->run * 2, along = unit % s->run;
            for (int64_t line = first; line < min64(first + 2, s->lines); line++) {
                const int64_t tap[OPD_AXES] = {0, line / s->planes, along / s->inner};
                const int64_t channel = line % s->planes + along % s->inner;
                for (int64_t c = 0; c < panel->columns; c++)
                    both[(line - first) * WIDEST + c] =
                        filter[image_offset(desc, panel->first + c, channel, tap)];
            }
            s->layer.format->round_across(
                (struct rows){2, panel->width, both, (const ptrdiff_t[]){0, WIDEST}},
                (float *)packed + panel->before * s->units +
                    unit_at(s, unit / s->run, along) * panel->width,
                panel->width);
        }
    return OPD_OK;
}

/* A worker's scratch has the pairs, any columns with room for a last tile, and a copy of a panel.
 */
static ptrdiff_t columns_at(const struct stem *s)
{
    return max64(s->pairs, s->column) * s->pitch;
}

static ptrdiff_t panel_at(const struct stem *s)
{
    const struct layer *l = &s->layer;
    return columns_at(s) + s->column * (s->pitch + l->format->tile_rows * l->p.stride[OPD_W]);
}

static opd_status make_plan(opd_setup *setup)
{
    struct stem *s = setup->data = setup->host->plan_allocate(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    *s = plan(setup);
    setup->worker_scratch_bytes = (size_t)(panel_at(s) + s->units * WIDEST) * sizeof(float);
    return panels_list(&s->panels, &s->layer, setup);
}

static opd_status prepare(opd_setup *setup)
{
    TRY(make_plan(setup));
    const struct stem *s = setup->data;
    snprintf(setup->detail, sizeof setup->detail, "%s, %" PRId64 " pairs of lines",
             s->layer.format->name, s->pairs);
    return panels_request_packing(&s->layer, setup, OPD_CONV_FILTER,
                                  s->inner > 1 ? "lines of pixels" : "lines of planes",
                                  s->panels.width * s->units, pack);
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    TRY(make_plan(setup));
    return ((const struct stem *)setup->data)->inner == ((const struct stem *)prepared->data)->inner
               ? OPD_OK
               : OPD_DECLINED;
}

/* A segment of one output row. */
struct segment {
    struct range outputs, inputs; /* Along the row. */
    ptrdiff_t lines[MOST_LINES + 1];
    bool has_padded_lines;
    ptrdiff_t out; /* Where the row starts. */
};

static struct segment segment_at(const struct stem *s, int64_t row, int64_t index)
{
    const struct layer *l = &s->layer;
    const opd_conv_params *p = &l->p;
    const int64_t y = take_digit(&row, p->out[OPD_H]);
    struct segment at = {split_evenly(p->out[OPD_W], s->segments, index),
                         .out = row * l->out.image + y * l->out.axis[OPD_H]};
    at.inputs.begin =
        clamp64(at.outputs.begin * p->stride[OPD_W] - p->pad_before[OPD_W], 0, p->in[OPD_W]);
    at.inputs.end = clamp64((at.outputs.end - 1) * p->stride[OPD_W] - p->pad_before[OPD_W] +
                                (p->kernel[OPD_W] - 1) * p->dilation[OPD_W] + 1,
                            0, p->in[OPD_W]);
    for (int64_t tap = 0, line = 0; tap < p->kernel[OPD_H]; tap++) {
        const int64_t in = y * p->stride[OPD_H] + tap * p->dilation[OPD_H] - p->pad_before[OPD_H];
        const bool is_padding = in < 0 || in >= p->in[OPD_H];
        at.has_padded_lines |= is_padding;
        for (int64_t c = 0; c < s->planes; c++)
            at.lines[line++] = is_padding ? ZERO_ROW
                                          : row * l->in.image + c * l->in.channel +
                                                in * l->in.axis[OPD_H] + at.inputs.begin * s->inner;
    }
    return at;
}

static const float *without_padded_lines(const struct stem *s, const struct segment *at,
                                         const float *weights, int64_t width, void *to)
{
    typedef uint32_t unit __attribute__((may_alias));
    if (s->column) /* For the pairs that only fill a step. */
        memset(to, 0, (size_t)(s->units * width) * sizeof(unit));
    for (int64_t pair = 0; pair < s->pairs; pair++) {
        const uint32_t kept = (at->lines[2 * pair] == ZERO_ROW ? 0 : 0xffff) |
                              (at->lines[2 * pair + 1] == ZERO_ROW ? 0 : 0xffff0000);
        for (int64_t along = 0; along < s->run; along++)
            for (int64_t i = unit_at(s, pair, along) * width, end = i + width; i < end; i++)
                ((unit *)to)[i] = ((const unit *)weights)[i] & kept;
    }
    return to;
}

/* For outputs that all have the same taps inside the input as the first. */
static void multiply(const struct stem *s, const struct segment *at, struct range outputs,
                     struct product product)
{
    const struct layer *l = &s->layer;
    const int64_t first = outputs.begin * l->p.stride[OPD_W] - l->p.pad_before[OPD_W],
                  dilation = l->p.dilation[OPD_W];
    const struct range taps = range_inside(first, dilation, l->p.kernel[OPD_W], l->p.in[OPD_W]);
    const int64_t origin = first - at->inputs.begin;
    union {
        struct span steps[LONGEST_SUM];
        struct run runs[LONGEST_SUM];
    } list;
    if (s->column) {
        product.runs = list.runs;
        for (int64_t tap = taps.begin; tap < taps.end; tap++)
            list.runs[product.count++] =
                (struct run){{(origin + tap * dilation) * s->column, tap * s->column},
                             .depth = (int32_t)s->column};
    } else {
        product.steps = list.steps;
        for (int64_t pair = 0; pair < s->pairs; pair++)
            for (int64_t tap = taps.begin; tap < taps.end; tap++)
                for (int64_t c = 0; c < s->inner; c++)
                    list.steps[product.count++] =
                        (struct span){pair * s->pitch + (origin + tap * dilation) * s->inner + c,
                                      pair * s->run + tap * s->inner + c};
    }
    const ptrdiff_t out = at->out + outputs.begin * l->out.axis[OPD_W];
    product.rows = range_size(outputs);
    product.out = element_at(product.out, out, product.fusion.out_is_short);
    if (product.fusion.addend)
        product.fusion.addend =
            element_at(product.fusion.addend, out, product.fusion.addend_is_short);
    l->format->multiply(&product);
    l->tiles->activate(&product);
}

/* The lines that the next row adds. A picture usually comes from memory. */
static void prefetch_below(const struct stem *s, const struct segment *at, const float *in)
{
    const int64_t stride = s->layer.p.stride[OPD_H], length = range_size(at->inputs) * s->inner;
    for (int64_t line = max64(0, s->lines - stride * s->planes); line < s->lines; line++)
        for (int64_t i = 0; at->lines[line] != ZERO_ROW && i < length; i += LINE_FLOATS)
            __builtin_prefetch(in + (at->lines[line] + stride * s->layer.in.axis[OPD_H] + i), 0, 2);
}

static void run_segment(const opd_call *call, const struct segment *at, struct product product,
                        float *scratch)
{
    const struct stem *s = call->data;
    const float *in = call->inputs[OPD_CONV_INPUT];
    const int64_t length = range_size(at->inputs) * s->inner;
    const struct fusion fusion = product.fusion;
    s->layer.format->round_across((struct rows){s->lines, length, in, at->lines}, scratch,
                                  s->pitch);
    prefetch_below(s, at, in);
    if (s->column)
        ISA_PICK(transposer, s->layer.isa)
            ->run(&(struct transposition){length, s->column, scratch + columns_at(s), scratch,
                                          s->column, s->pitch});
    for (const struct panel *panel = s->panels.at; panel < s->panels.at + s->panels.count;
         panel++) {
        product.columns = panel->columns;
        product.weights = (const float *)call->inputs[OPD_CONV_FILTER] + panel->before * s->units;
        if (at->has_padded_lines)
            product.weights =
                without_padded_lines(s, at, product.weights, panel->width, scratch + panel_at(s));
        product.out = element_at(call->outputs[0], panel->first, fusion.out_is_short);
        product.fusion = fusion_at(fusion, panel->first);
        for (struct range some = {.end = at->outputs.begin}; some.end < at->outputs.end;) {
            some.begin = some.end++;
            if (some.begin >= s->inside.begin && some.begin < s->inside.end)
                some.end = min64(s->inside.end, at->outputs.end);
            multiply(s, at, some, product);
        }
    }
}

static void run_band(const void *arg, int64_t band, void *scratch)
{
    const opd_call *call = arg;
    const struct stem *s = call->data;
    const struct layer *l = &s->layer;
    ptrdiff_t in_at[MOST_SEGMENT], out_at[MOST_SEGMENT];
    const ptrdiff_t pitch = l->p.stride[OPD_W] * max64(s->inner, s->column);
    for (int64_t i = 0; i < s->segment; i++) {
        in_at[i] = i * pitch;
        out_at[i] = i * l->out.axis[OPD_W];
    }
    const struct product product = {.in = (float *)scratch + (s->column ? columns_at(s) : 0),
                                    .in_at = in_at,
                                    .out_at = out_at,
                                    .fusion = layer_fusion(l, call),
                                    .pitch = pitch};
    memset((float *)scratch + s->pairs * s->pitch, 0,
           (size_t)(columns_at(s) - s->pairs * s->pitch) * sizeof(float));
    format_enter(l->format);
    const struct range rows = split_evenly(s->rows, s->bands, band);
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t i = 0; i < s->segments; i++) {
            const struct segment at = segment_at(s, row, i);
            run_segment(call, &at, product, scratch);
        }
    format_leave(l->format);
}

static opd_status execute(const opd_call *call)
{
    call->host->parallel_for(call, ((const struct stem *)call->data)->bands, run_band, call);
    return OPD_OK;
}

const opd_kernel bf16_stem_kernel = {.size = sizeof(opd_kernel),
                                     .op = "conv2d",
                                     .name = "bf16_stem",
                                     .layout = OPD_STRIDED,
                                     .features =
                                         (OPD_FEATURE_ANY_GEOMETRY & ~OPD_FEATURE_GROUPS) | FUSED,
                                     .accuracy = OPD_ACCURACY_BF16,
                                     .stored_dtypes = OPD_DTYPE_BIT(OPD_BF16),
                                     .keeps_nan = true,
                                     .user = &(const struct method){.type = IN_BF16},
                                     .query = query,
                                     .prepare = prepare,
                                     .reshape = reshape,
                                     .execute = execute};
