/* The filter pass of a plain pointwise layer: output_grad, transposed, times the input. A tile's
 * rows are output channels and its columns input channels, so the sums are already in the caller's
 * order. Tasks split the pixels into parts and the output channels into shares. The first part sums
 * into filter_grad itself, and the others into scratch. */
#include "../kernels.h"
#include "../product/partial.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_CHUNK = 128, /* Pixels. A panel of them is at most 32 KB, and fits L1. */
    BAND_TILES = 4,   /* Register tiles that share a panel while it is there. */
    MOST_BAND = 64    /* The columns of the widest tile. */
};

struct pointwise_filter {
    struct layer layer; /* With the input channels as its outputs, so that they make the panels. */
    struct panels panels;
    int64_t pixels, ins, outs;
    int64_t chunks, chunk; /* How many chunks there are, and the most pixels in one. */
    int64_t batches;       /* A batch of panels stays in L2 while the output channels pass by. */
    int64_t band;          /* The output channels that pass together. */
    bool copies_input, copies_grads;
    struct split split; /* Its blocks are the parts. */
    ptrdiff_t pixel_in[MOST_CHUNK], pixel_out[MOST_CHUNK], band_in[MOST_BAND], band_out[MOST_BAND];
    struct span steps[MOST_CHUNK];
};

/* The share of its speed that a tile reaches on that many columns. */
static double tile_use(int64_t columns, int64_t lanes)
{
    return (double)columns /
           fmax((double)round_up(columns, lanes), estimated_costs[COST_ONE_VECTOR] * (double)lanes);
}

/* direct_filter.c has the output channels across the lanes, and takes those that fill them better.
 */
bool pointwise_filter_suits(const opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const opd_desc *filter = setup->outputs[OPD_FILTER_GRAD];
    const int64_t lanes = blocking_of(setup->backend).lanes;
    return volume(p->kernel) == 1 && p->groups == 1 && p->in_channels >= 8 &&
           1.15 * tile_use(p->in_channels, lanes) > tile_use(p->out_channels, lanes) &&
           !(setup->features & (OPD_FEATURE_PADDING | OPD_FEATURE_STRIDES)) &&
           setup->inputs[OPD_CONV_INPUT]->layout == OPD_NHWC &&
           setup->inputs[OPD_CONV_OUTPUT_GRAD]->layout == OPD_NHWC && filter->strides[1] == 1 &&
           filter->strides[0] == p->in_channels;
}

/* Shares repeat the work on the input, and parts cost a filter each. */
static struct split split_work(const struct pointwise_filter *d)
{
    const int64_t threads = d->layer.threads, bytes = d->ins * d->outs * (int64_t)sizeof(float);
    const int64_t room = 1 + PARTIAL_SUMS_BYTES * threads / bytes;
    int64_t parts = clamp64(d->pixels / (2 * d->outs), 1, min64(threads, room));
    while (threads % parts)
        parts--;
    return (struct split){partials_for_length(parts, d->chunks, room),
                          min64(threads / parts, ceil_div(d->outs, d->band))};
}

static int64_t batch_floats(const struct pointwise_filter *d)
{
    return ceil_div(d->panels.count, d->batches) * d->panels.widest * d->chunk;
}

opd_status pointwise_filter_prepare(opd_setup *setup)
{
    struct pointwise_filter *d = setup->data = setup->host->plan_allocate(setup, sizeof *d);
    if (!d)
        return OPD_OUT_OF_MEMORY;
    struct layer *l = &d->layer;
    *l = layer_of(setup);
    d->pixels = l->p.batch * volume(l->p.out);
    d->outs = l->group_out;
    d->ins = l->group_out = l->group_in;
    d->panels = panels_of(l);
    TRY(panels_list(&d->panels, l, setup));
    /* A panel has to stay in the cache for a whole band, so it minds crowding sooner. */
    d->copies_input =
        is_crowded(d->ins) || d->ins % 64 == 0 || d->panels.count * d->panels.widest != d->ins;
    d->copies_grads = is_crowded(d->outs);
    d->band = d->copies_grads ? l->blocking.widest_tile * l->blocking.lanes
                              : BAND_TILES * l->blocking.tile_rows;
    d->chunks = ceil_div(d->pixels, MOST_CHUNK);
    d->split = split_work(d);
    d->chunks = min64(round_up(d->chunks, d->split.blocks), d->pixels);
    d->chunk = ceil_div(d->pixels, d->chunks);
    d->batches = ceil_div(d->panels.width * d->chunk, floats_in(l->blocking.block));
    for (int64_t i = 0; i < d->chunk; i++) {
        d->pixel_in[i] = i * d->ins;
        d->pixel_out[i] = i * d->outs;
        d->steps[i] = (struct span){i * (d->copies_grads ? d->band : d->outs),
                                    d->copies_input ? i : i * d->panels.count};
    }
    for (int64_t i = 0; i < d->band; i++) {
        d->band_in[i] = i;
        d->band_out[i] = i * d->ins;
    }
    setup->worker_scratch_bytes = (size_t)(batch_floats(d) + d->chunk * d->band) * sizeof(float);
    setup->scratch_bytes = (size_t)((d->split.blocks - 1) * d->ins * d->outs) * sizeof(float);
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks, chunks of %" PRId64 " pixels", l->tiles->name,
             d->split.blocks, d->split.shares, d->chunk);
    return OPD_OK;
}

/* One chunk of a task. */
struct piece {
    const float *input, *grads;
    float *sums, *scratch;
    int64_t pixels;
    struct range outs;
    bool adds;
    const float *ahead; /* What is left to prefetch of the wider tensor's next chunk. */
    int64_t ahead_floats;
};

/* The band of output_grad that starts at channel `out`. */
static const float *fetch_band(const struct pointwise_filter *d, const struct piece *piece,
                               int64_t out)
{
    if (!d->copies_grads)
        return piece->grads + out;
    float *copy = piece->scratch + batch_floats(d);
    const int64_t first = min64(out, d->outs - d->band);
    d->layer.tiles->gather(copy, piece->grads + first, d->pixel_out, piece->pixels, d->band);
    return copy + (out - first);
}

static const float *take_ahead(struct piece *piece, int64_t floats)
{
    if (piece->ahead_floats < floats)
        return NULL;
    piece->ahead_floats -= floats;
    piece->ahead += floats;
    return piece->ahead - floats;
}

static void sum_batch(const struct pointwise_filter *d, struct piece *piece, struct range batch)
{
    const struct tile_kernels *tiles = d->layer.tiles;
    const struct panel *first = &d->panels.at[batch.begin], *end = &d->panels.at[batch.end];
    for (const struct panel *panel = first; d->copies_input && panel < end; panel++)
        tiles->gather(piece->scratch + (panel->before - first->before) * d->chunk,
                      piece->input + panel->first, d->pixel_in, piece->pixels, panel->columns);

    struct product p = {.in_at = d->band_in,
                        .out_at = d->band_out,
                        .steps = d->steps,
                        .count = piece->pixels,
                        .fusion.addend_weight = 1};
    for (int64_t out = piece->outs.begin; out < piece->outs.end; out += d->band) {
        p.rows = min64(d->band, piece->outs.end - out);
        p.in = fetch_band(d, piece, out);
        for (const struct panel *panel = first; panel < end; panel++) {
            p.columns = panel->columns;
            p.weights = d->copies_input
                            ? piece->scratch + (panel->before - first->before) * d->chunk
                            : piece->input + panel->first;
            p.out = piece->sums + out * d->ins + panel->first;
            p.fusion.addend = piece->adds ? p.out : NULL;
            p.ahead = take_ahead(piece, piece->pixels * panel->width);
            tiles->multiply(&p);
        }
    }
}

static void run_task(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct pointwise_filter *d = call->data;
    const int64_t part = take_digit(&index, d->split.blocks);
    const struct range chunks = split_evenly(d->chunks, d->split.blocks, part);
    struct piece piece = {.sums = part ? (float *)call->scratch + (part - 1) * d->ins * d->outs
                                       : call->outputs[OPD_FILTER_GRAD],
                          .scratch = scratch,
                          .outs = split_evenly(d->outs, d->split.shares, index)};
    for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        const struct range pixels = split_evenly(d->pixels, d->chunks, chunk);
        piece.input = (const float *)call->inputs[OPD_CONV_INPUT] + pixels.begin * d->ins;
        piece.grads = (const float *)call->inputs[OPD_CONV_OUTPUT_GRAD] + pixels.begin * d->outs;
        piece.pixels = range_size(pixels);
        piece.adds = chunk > chunks.begin;
        const int64_t wider = max64(d->ins, d->outs);
        piece.ahead = (d->ins > d->outs ? piece.input : piece.grads) + piece.pixels * wider;
        piece.ahead_floats = min64(d->chunk, d->pixels - pixels.end) * wider;
        for (int64_t batch = 0; batch < d->batches; batch++)
            sum_batch(d, &piece, split_evenly(d->panels.count, d->batches, batch));
    }
}

static void add_parts(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct pointwise_filter *d = call->data;
    const struct range some = split_evenly(d->ins * d->outs, d->layer.threads, index);
    float *restrict sums = call->outputs[OPD_FILTER_GRAD];
    for (int64_t part = 1; part < d->split.blocks; part++) {
        const float *restrict more = (float *)call->scratch + (part - 1) * d->ins * d->outs;
        for (int64_t i = some.begin; i < some.end; i++)
            sums[i] += more[i];
    }
}

opd_status pointwise_filter_execute(const opd_call *call)
{
    const struct pointwise_filter *d = call->data;
    call->host->parallel_for(call, d->split.blocks * d->split.shares, run_task, call);
    if (d->split.blocks > 1)
        call->host->parallel_for(call, d->layer.threads, add_parts, call);
    return OPD_OK;
}
