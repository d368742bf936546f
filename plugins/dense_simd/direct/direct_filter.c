/* The direct filter pass: a tile's rows are input channels at one tap, and its steps are the pixels
 * of a chunk that have this tap inside the input. The input is read where it lies, and output_grad
 * is copied a panel at a time. */
#include "../../common/loops/shorts.h"
#include "../kernels.h"
#include "../product/partial.h"
#include "regions.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /* The most pixels in a chunk. A panel of them fits L1. An input of over WIDE_INPUT channels
     * gets half as many, to leave room there. */
    MOST_CHUNK = 256,
    WIDE_INPUT = 64,
    MOST_STEPS = 1 << 15,  /* In a chunk, over all its taps. Their lists take 512 KB. */
    FEW_CHANNELS = 12,     /* Under two register tiles of rows. */
    BAND = LINE_FLOATS,    /* Channels of a staged pixel that lie together. */
    MOST_STAGED = 1 << 14, /* Channels. A chunk of them takes 8 MB of the scratch. */
    PANELS_WORTH_STAGING = 4
};

struct direct_filter {
    struct partials sums;
    int64_t pixels, chunk;
    /* A few channels make poor tiles. So pixels that have all their taps inside the input take them
     * together, as the rows of one product. */
    bool joins_taps;
    /* With narrow groups, a panel is a vector of them, and a row has all its channels. */
    bool is_narrow;
    /* Pixels that lie a page or so apart evict each other. Those of a pointwise layer are copied to
     * [band of channels][pixel][channel]. */
    bool stages_input;
    /* output_grad is read in place if its pixels are whole panels that do not evict each other.
     * Then a pixel is this many rows of a panel's weights; and otherwise one. */
    int64_t weight_step;
    bool compact_grads, copies_grads;
    int64_t rows;
    ptrdiff_t *in_at;     /* Each row's offset from the start of a window. */
    struct range *inside; /* For each column of the filter, the outputs that have it inside. */
};

static struct layer in_panels(const struct direct_filter *d)
{
    return d->is_narrow ? layer_by_vectors(&d->sums.layer) : d->sums.layer;
}

static int64_t rows_per_tap(const struct direct_filter *d)
{
    return d->is_narrow ? 1 : d->sums.layer.group_in;
}

static struct direct_filter plan(const opd_setup *setup)
{
    struct direct_filter d = {.sums.layer = layer_of(setup)};
    const struct layer *l = &d.sums.layer;
    d.is_narrow = layer_is_narrow(l);
    const struct layer grouped = in_panels(&d);
    d.sums.panels = panels_of(&grouped);
    d.pixels = l->p.batch * volume(l->p.out);
    d.joins_taps = l->group_in < FEW_CHANNELS;
    d.stages_input = l->taps == 1 && l->p.groups == 1 && l->group_in % 128 == 0 &&
                     l->group_in <= MOST_STAGED && !(setup->features & OPD_FEATURE_PADDING) &&
                     d.sums.panels.count >= PANELS_WORTH_STAGING;
    d.rows = rows_per_tap(&d) * (d.joins_taps ? l->taps : 1);
    d.compact_grads = setup->inputs[OPD_CONV_OUTPUT_GRAD]->layout == OPD_NHWC;
    d.copies_grads = !d.compact_grads || d.is_narrow || is_crowded(l->p.out_channels) ||
                     d.sums.panels.count * d.sums.panels.widest != l->p.out_channels;
    d.weight_step = d.copies_grads ? 1 : d.sums.panels.count;
    const int64_t most = min64(l->p.in_channels <= WIDE_INPUT ? MOST_CHUNK : MOST_CHUNK / 2,
                               ceil_div(MOST_STEPS, l->taps));
    d.sums.chunks = ceil_div(d.pixels, most);
    partials_split(&d.sums);
    d.sums.chunks = min64(round_up(d.sums.chunks, d.sums.split.blocks), d.pixels);
    d.chunk = ceil_div(d.pixels, d.sums.chunks);
    return d;
}

opd_status direct_filter_query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    layer_settle_layouts(setup, p->in_channels < FEW_CHANNELS);
    keep_bf16_together(setup, 0, 0);
    const struct direct_filter d = plan(setup);
    const struct layer *l = &d.sums.layer;
    if (l->p.groups > 1 && !d.is_narrow && (l->group_in == 1 || l->group_out <= l->blocking.lanes))
        setup->reluctance = "such small groups would leave most of each tile idle";
    const double chunks = (double)d.sums.chunks, floats = (double)partials_floats(&d.sums);
    const double cycles =
        chunks * product_cycles(estimated_costs, &l->blocking, (double)(l->taps * l->group_in),
                                (double)d.sums.panels.width / l->blocking.lanes,
                                (double)d.pixels / chunks * layer_taps_inside(l));
    const double WITH_LISTS = 1.1; /* An estimate for listing the steps and copying output_grad. */
    setup->cost = nanoseconds((WITH_LISTS * cycles + packing_cycles(&l->blocking, floats, floats)) *
                              makespan(d.sums.split, l->threads));
    return OPD_OK;
}

/* A worker's scratch. */
struct lists {
    float *grads, *staged;
    ptrdiff_t *grad_at, *out_at;
    int64_t pixels;
    /* A list for each tap, `chunk` apart, and then one for the joined taps. */
    struct span *steps;
    int64_t *counts;
    const float *ahead; /* The next chunk of output_grad, if that is worth prefetching. */
};

static struct lists lists_in(const struct direct_filter *d, void *scratch)
{
    const struct layer *l = &d->sums.layer;
    struct lists lists = {.grads = scratch};
    lists.staged = lists.grads + d->chunk * d->sums.panels.widest;
    lists.grad_at = (ptrdiff_t *)(lists.staged + (d->stages_input ? d->chunk * l->group_in : 0));
    lists.out_at = lists.grad_at + d->chunk;
    lists.steps = (struct span *)(lists.out_at + d->rows);
    lists.counts = (int64_t *)(lists.steps + (l->taps + 1) * d->chunk);
    return lists;
}

static size_t lists_bytes(const struct direct_filter *d)
{
    const struct layer *l = &d->sums.layer;
    const int64_t floats = d->sums.panels.widest + (d->stages_input ? l->group_in : 0);
    return (size_t)(d->chunk * floats) * sizeof(float) +
           (size_t)(d->chunk + d->rows) * sizeof(ptrdiff_t) +
           (size_t)(l->taps + 1) * ((size_t)d->chunk * sizeof(struct span) + sizeof(int64_t));
}

static ptrdiff_t row_offset(const struct direct_filter *d, int64_t row)
{
    const struct layer *l = &d->sums.layer;
    if (d->stages_input)
        return row / BAND * BAND * d->chunk + row % BAND;
    ptrdiff_t offset = take_digit(&row, rows_per_tap(d)) * l->in.channel;
    for (int a = OPD_W; a >= 0; a--) /* No window that is larger than the input joins its taps. */
        offset +=
            min64(take_digit(&row, l->p.kernel[a]) * l->p.dilation[a], l->p.in[a]) * l->in.axis[a];
    return offset;
}

opd_status direct_filter_prepare(opd_setup *setup)
{
    struct direct_filter *d = setup->data = setup->host->plan_allocate(setup, sizeof *d);
    if (!d)
        return OPD_OUT_OF_MEMORY;
    *d = plan(setup);
    struct partials *sums = &d->sums;
    const struct layer *l = &sums->layer;
    const opd_conv_params *p = &l->p;
    const struct layer grouped = in_panels(d);
    TRY(panels_list(&sums->panels, &grouped, setup));
    d->in_at = setup->host->plan_allocate(setup, (size_t)d->rows * sizeof *d->in_at);
    d->inside = setup->host->plan_allocate(setup, (size_t)p->kernel[OPD_W] * sizeof *d->inside);
    if (!d->in_at || !d->inside)
        return OPD_OUT_OF_MEMORY;
    for (int64_t row = 0; row < d->rows; row++)
        d->in_at[row] = row_offset(d, row);
    for (int64_t x = 0; x < p->kernel[OPD_W]; x++)
        d->inside[x] = range_inside(x * p->dilation[OPD_W] - p->pad_before[OPD_W], p->stride[OPD_W],
                                    p->out[OPD_W], p->in[OPD_W]);
    setup->worker_scratch_bytes = lists_bytes(d);
    setup->scratch_bytes = partials_bytes(sums);
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks, chunks of %" PRId64 " pixels", l->tiles->name,
             sums->split.blocks, sums->split.shares, d->chunk);
    return OPD_OK;
}

/* The part of one row of the output that lies in a chunk. */
struct line {
    int64_t image, at[OPD_AXES];
    struct range columns;
};

/* The input position along `axis` that tap `k` of the line reads, or -1 for padding. */
static int64_t source(const opd_conv_params *p, const struct line *line, int axis, int64_t k)
{
    const int64_t at =
        line->at[axis] * p->stride[axis] + k * p->dilation[axis] - p->pad_before[axis];
    return at >= 0 && at < p->in[axis] ? at : -1;
}

/* Adds some of the line's columns to a list. They read the input's row at `row`, with column `x` of
 * the filter. */
static void add_steps(const struct direct_filter *d, struct lists *lists, const struct line *line,
                      int64_t list, ptrdiff_t row, int64_t x, struct range columns)
{
    const struct layer *l = &d->sums.layer;
    const int64_t stride = l->p.stride[OPD_W],
                  reach = x * l->p.dilation[OPD_W] - l->p.pad_before[OPD_W];
    const int64_t first = lists->pixels - line->columns.begin;
    const ptrdiff_t step = l->in.axis[OPD_W], weight_step = d->weight_step;
    struct span *to = lists->steps + list * d->chunk + lists->counts[list];
    lists->counts[list] += range_size(columns);
    offset_pair next = {row + (columns.begin * stride + reach) * step,
                        (first + columns.begin) * weight_step};
    for (int64_t i = 0; i < range_size(columns);
         i++, next += (offset_pair){stride * step, weight_step})
        memcpy(to + i, &next, sizeof next);
}

static struct range overlap(struct range a, struct range b)
{
    const int64_t begin = clamp64(b.begin, a.begin, a.end);
    return (struct range){begin, clamp64(b.end, begin, a.end)};
}

static void list_line(const struct direct_filter *d, struct lists *lists, const struct line *line)
{
    const struct layer *l = &d->sums.layer;
    const opd_conv_params *p = &l->p;
    const int64_t *k = p->kernel;
    bool joins = d->joins_taps;
    for (int a = OPD_D; a <= OPD_H; a++)
        joins &= source(p, line, a, 0) >= 0 && source(p, line, a, k[a] - 1) >= 0;
    struct range joined = overlap(overlap(line->columns, d->inside[0]), d->inside[k[OPD_W] - 1]);
    joined.end = joins ? joined.end : joined.begin;

    /* Away from the padding, the joined taps have the whole line. */
    const bool is_joined = range_size(joined) == range_size(line->columns);

    for (int64_t z = 0, tap = 0; z < k[OPD_D]; z++)
        for (int64_t y = 0; y < k[OPD_H]; y++, tap += k[OPD_W]) {
            const int64_t in_z = source(p, line, OPD_D, z), in_y = source(p, line, OPD_H, y);
            const ptrdiff_t row =
                line->image * l->in.image + in_z * l->in.axis[OPD_D] + in_y * l->in.axis[OPD_H];
            if (joins && tap == 0)
                add_steps(d, lists, line, l->taps, row, 0, joined);
            for (int64_t x = 0; !is_joined && in_z >= 0 && in_y >= 0 && x < k[OPD_W]; x++) {
                const struct range all = overlap(line->columns, d->inside[x]);
                const struct range done = overlap(all, joined);
                if (all.begin < done.begin)
                    add_steps(d, lists, line, tap + x, row, x,
                              (struct range){all.begin, done.begin});
                if (done.end < all.end)
                    add_steps(d, lists, line, tap + x, row, x, (struct range){done.end, all.end});
            }
        }
}

static void list_chunk(const struct direct_filter *d, struct lists *lists, struct range pixels)
{
    const struct layer *l = &d->sums.layer;
    for (int64_t list = 0; list <= l->taps; list++)
        lists->counts[list] = 0;
    for (lists->pixels = 0; lists->pixels < range_size(pixels);) {
        struct line line = {.image = pixels.begin + lists->pixels};
        for (int a = OPD_W; a >= 0; a--)
            line.at[a] = take_digit(&line.image, l->p.out[a]);
        line.columns = (struct range){
            line.at[OPD_W],
            min64(l->p.out[OPD_W], line.at[OPD_W] + range_size(pixels) - lists->pixels)};
        list_line(d, lists, &line);
        const ptrdiff_t step = l->out.axis[OPD_W], row = line.image * l->out.image +
                                                         line.at[OPD_D] * l->out.axis[OPD_D] +
                                                         line.at[OPD_H] * l->out.axis[OPD_H];
        /* Gradients that are read in place need only the first. */
        list_evenly(lists->grad_at + lists->pixels, d->copies_grads ? range_size(line.columns) : 1,
                    row + line.columns.begin * step, step);
        lists->pixels += range_size(line.columns);
    }
}

static void stage_input(const struct direct_filter *d, struct lists *lists, const float *input)
{
    for (int64_t i = 0; i < lists->pixels; i++) {
        const float *pixel = input + lists->steps[i].in;
        lists->steps[i].in = i * BAND;
        for (int64_t c = 0; c < d->sums.layer.group_in; c += BAND)
            memcpy(lists->staged + c * d->chunk + i * BAND, pixel + c, BAND * sizeof(float));
    }
}

static void sum_panel(const opd_call *call, const struct lists *lists, struct filter_block sums,
                      bool adds)
{
    const struct direct_filter *d = call->data;
    const struct layer *l = &d->sums.layer;
    const struct panel *panel = sums.panel;
    const float *input = d->stages_input ? lists->staged : call->inputs[OPD_CONV_INPUT];
    const float *grads = call->inputs[OPD_CONV_OUTPUT_GRAD];
    grads += panel->first;
    if (d->copies_grads)
        l->tiles->gather(lists->grads, grads, lists->grad_at, lists->pixels, panel->columns);
    for (int64_t row = 0; row < d->rows; row++)
        lists->out_at[row] = row * panel->width * (l->group_in / rows_per_tap(d));
    struct product p = {
        .columns = panel->width,
        .in = input + (d->is_narrow ? panel->first : panel->group * l->group_in * l->in.channel),
        .in_at = d->in_at,
        .out_at = lists->out_at,
        .weights = d->copies_grads ? lists->grads : grads + lists->grad_at[0],
        .fusion.addend_weight = 1};
    if (lists->ahead) /* Between them, the panels prefetch the next chunk. */
        p.ahead = lists->ahead + panel->first * lists->pixels;
    for (int64_t list = l->taps; list >= 0; list--) {
        const bool joined = list == l->taps;
        p.rows = joined ? d->rows : rows_per_tap(d);
        p.steps = lists->steps + list * d->chunk;
        p.count = lists->counts[list];
        p.out = sums.memory + (joined ? 0 : list * sums.tap_stride);
        p.fusion.addend = adds ? p.out : NULL;
        if (p.count == 0 && (adds || joined))
            continue;
        if (d->is_narrow)
            ISA_PICK(lanewise_kernels, l->isa)->correlate_groups(&p, (int)l->group_in);
        else
            l->tiles->multiply(&p);
        adds |= joined;
        p.ahead = NULL;
    }
}

static void run_task(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct direct_filter *d = call->data;
    const struct partials *sums = &d->sums;
    const int64_t part = take_digit(&index, sums->split.blocks);
    const struct range share = split_evenly(sums->panels.count, sums->split.shares, index);
    const struct range chunks = split_evenly(sums->chunks, sums->split.blocks, part);
    const float *grads = call->inputs[OPD_CONV_OUTPUT_GRAD];
    struct lists lists = lists_in(d, scratch);
    for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        list_chunk(d, &lists, split_evenly(d->pixels, sums->chunks, chunk));
        if (d->stages_input)
            stage_input(d, &lists, call->inputs[OPD_CONV_INPUT]);
        lists.ahead = d->compact_grads && chunk + 1 < chunks.end
                          ? grads + lists.grad_at[0] + lists.pixels * sums->layer.p.out_channels
                          : NULL;
        for (int64_t i = share.begin; i < share.end; i++) {
            /* Panels that are finished one by one can all use the memory of the first. */
            struct filter_block block = partials_block(
                call, sums, part, &sums->panels.at[sums->chunks == 1 ? share.begin : i],
                (struct range){0, sums->layer.group_in});
            block.panel = &sums->panels.at[i];
            block.tap_stride = sums->layer.group_in * block.panel->width;
            sum_panel(call, &lists, block, chunk > chunks.begin);
            if (chunk == chunks.end - 1 && sums->split.blocks == 1)
                partials_emit(call, sums, block);
        }
    }
}

opd_status direct_filter_execute(const opd_call *call)
{
    partials_run(call, &((const struct direct_filter *)call->data)->sums, run_task);
    return OPD_OK;
}
