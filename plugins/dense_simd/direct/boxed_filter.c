/* A chunk of staged_filter.h whose input is staged once for all the taps. It is two boxes of output
 * pixels, of one shape, and a unit has the same pixel of each. So the patches under them make units
 * too, and a tap is an offset among those:
 *
 *     grads[panel][pixel of the box][column]
 *     input[band][pixel of the patch][channel of a band]
 *
 * Padding and a box's overhang are multiplied as zeros, which is right only for finite operands. */
#include "../../common/loops/shorts.h"
#include "staged_filter.h"

enum { PIECE_ROWS = 12 }; /* Of a product, between two bursts of prefetches. */

/* ---- Planning ---- */

/* The floats from one pixel of a staged patch to the next. */
static int64_t pitch_of(const struct layer *l)
{
    return min64(BAND, l->group_in);
}

/* Whether a row of pixels is one run of values, both in the input and as it is staged. */
static bool has_flat_rows(const struct layer *l)
{
    return l->group_in <= BAND && l->in.axis[OPD_W] == l->group_in;
}

static struct boxes boxes_of(const struct layer *l, int64_t rows, int64_t columns)
{
    const opd_conv_params *p = &l->p;
    struct boxes b = {.sides = {1, rows, columns}};
    for (int a = 0; a < OPD_AXES; a++) {
        b.grid[a] = ceil_div(p->out[a], b.sides[a]);
        b.sides[a] = ceil_div(p->out[a], b.grid[a]);
        b.patch[a] = (b.sides[a] - 1) * p->stride[a] + (p->kernel[a] - 1) * p->dilation[a] + 1;
        if (b.patch[a] > LARGEST_PATCH)
            return (struct boxes){0};
    }
    b.channels = min64(l->group_in, LARGEST_PATCH / volume(b.patch) * BAND);
    b.chunks = b.channels ? ceil_div(p->batch * volume(b.grid), 2) : 0;
    return b;
}

static double cycles_of(const struct staged_filter *d, const struct boxes *b)
{
    const double LISTED_PIXEL = 2, ROW_START = 20;
    const struct layer *l = &d->sums.layer;
    const double units = (double)volume(b->sides), patch = (double)volume(b->patch);
    const double width = (double)d->sums.panels.width, ins = (double)l->group_in;
    const double input = STAGING_ACROSS * staging_cycles(l, patch, ins) + 2 * LISTED_PIXEL * patch +
                         2 * ROW_START * (double)b->patch[OPD_H];
    /* Each chunk reads and writes all the sums. */
    const double bytes = (double)partials_floats(&d->sums) * sizeof(float);
    const double trips = bytes > (double)l->blocking.l2 ? (double)(b->chunks - d->sums.chunks) : 0;
    return trips * 2 * bytes / l->costs[COST_L3_BYTES] +
           (double)b->chunks *
               (rounded_cycles(d, (double)l->taps * ins, units) +
                STAGING_ACROSS * staging_cycles(l, units, width) + input * input_stagings(d));
}

void choose_boxes(struct staged_filter *d)
{
    const struct layer *l = &d->sums.layer;
    if (is_guarded(l->format) || turns_input(l) || l->taps > MOST_BF16_TAPS)
        return;
    const double bytes = 2.0 * (double)(d->pixels * (l->p.in_channels + l->p.out_channels));
    double least = d->cycles + bytes / l->costs[COST_MEMORY_BYTES]; /* Boxes hide that wait. */
    for (int64_t columns = min64(l->p.out[OPD_W], MOST_UNITS); columns; columns--) {
        const struct boxes b = boxes_of(l, MOST_UNITS / columns, columns);
        /* Each part needs a chunk, and has been sized for at most two additions to a plain one. */
        if (b.chunks < d->sums.split.blocks || b.chunks > 2 * d->sums.chunks)
            continue;
        if (cycles_of(d, &b) < least) {
            d->boxes = b;
            d->cycles = least = cycles_of(d, &b);
        }
    }
}

opd_status prepare_boxes(struct staged_filter *d, opd_setup *setup)
{
    const struct layer *l = &d->sums.layer;
    const opd_conv_params *p = &l->p;
    struct boxes *b = &d->boxes;
    const int64_t rows = boxed_rows(d);
    b->in_at = setup->host->plan_allocate(setup, (size_t)rows * sizeof *b->in_at);
    if (!b->in_at)
        return OPD_OUT_OF_MEMORY;
    for (int64_t row = 0, at[OPD_AXES]; row < rows; row++) {
        unravel(row % l->taps, p->kernel, at);
        const int64_t channel = row / l->taps;
        int64_t pixel = channel / BAND;
        for (int a = 0; a < OPD_AXES; a++)
            pixel = pixel * b->patch[a] + at[a] * p->dilation[a];
        b->in_at[row] = pixel * pitch_of(l) + channel % BAND;
    }
    for (int64_t unit = 0; unit < volume(b->sides); unit++) {
        const int64_t y = unit / b->sides[OPD_W], x = unit % b->sides[OPD_W];
        const int64_t pixel = y * p->stride[OPD_H] * b->patch[OPD_W] + x * p->stride[OPD_W];
        b->steps[unit] = (struct span){pixel * pitch_of(l), unit};
    }
    return OPD_OK;
}

/* ---- Running ---- */

/* Writes every second entry of `at`: where a box's gradients are, or the pixels of its patch. */
static void list_box(const struct staged_filter *d, int64_t box, bool is_patch, ptrdiff_t *at)
{
    const struct layer *l = &d->sums.layer;
    const opd_conv_params *p = &l->p;
    const struct boxes *b = &d->boxes;
    const struct strides *strides = is_patch ? &l->in : &l->out;
    const int64_t *sides = is_patch ? b->patch : b->sides, *size = is_patch ? p->in : p->out;
    const int64_t image = box / volume(b->grid);
    int64_t corner[OPD_AXES];
    unravel(box, b->grid, corner);
    for (int a = 0; a < OPD_AXES; a++)
        corner[a] = is_patch ? corner[a] * b->sides[a] * p->stride[a] - p->pad_before[a]
                             : corner[a] * b->sides[a];
    for (int64_t z = corner[OPD_D]; z < corner[OPD_D] + sides[OPD_D]; z++)
        for (int64_t y = corner[OPD_H]; y < corner[OPD_H] + sides[OPD_H]; y++) {
            const bool exists =
                image < p->batch && z >= 0 && z < size[OPD_D] && y >= 0 && y < size[OPD_H];
            const ptrdiff_t row =
                image * strides->image + z * strides->axis[OPD_D] + y * strides->axis[OPD_H];
            const int64_t end = exists ? size[OPD_W] : 0;
            for (int64_t x = corner[OPD_W]; x < corner[OPD_W] + sides[OPD_W]; x++, at += 2)
                *at = x >= 0 && x < end ? row + x * strides->axis[OPD_W] : ZERO_ROW;
        }
}

/* Where both boxes of a chunk have their gradients and their patches. */
struct lists {
    ptrdiff_t grad_at[2 * MOST_UNITS], in_at[2 * LARGEST_PATCH];
};

/* The chunks' first boxes are the first half of all, so that each follows the last in memory. */
static void list_chunk(const struct staged_filter *d, int64_t number, struct lists *lists)
{
    for (int half = 0; half < 2; half++) {
        list_box(d, number + half * d->boxes.chunks, false, lists->grad_at + half);
        list_box(d, number + half * d->boxes.chunks, true, lists->in_at + half);
    }
}

/* The next chunk's pixels of one tensor, which are prefetched a few after each small product.
 * Otherwise staging them waits for memory about as long as a pointwise layer's products take. */
struct coming {
    const float *tensor;
    bool is_short;
    const ptrdiff_t *at, *end;
    int64_t channels, at_once;
};

static struct coming coming_in(const struct chunk *chunk, int slot, struct range channels,
                               const ptrdiff_t *at, int64_t pixels, int64_t products)
{
    const bool is_short = is_bf16(chunk->call->setup->inputs[slot]);
    const bool is_worth_it = range_size(channels) >= BAND;
    return (struct coming){element_at(chunk->call->inputs[slot], channels.begin, is_short),
                           is_short,
                           at,
                           at + is_worth_it * pixels,
                           range_size(channels),
                           ceil_div(pixels, products)};
}

static void prefetch_some(struct coming *c)
{
    const int64_t line = LINE_FLOATS << c->is_short;
    for (const ptrdiff_t *end = c->at + min64(c->at_once, c->end - c->at); c->at < end; c->at++)
        for (int64_t i = 0; *c->at != ZERO_ROW && i < c->channels; i += line)
            __builtin_prefetch(element_at(c->tensor, *c->at + i, c->is_short), 0, 2);
}

/* A product's rows are the staged channels, and within each the taps. */
static void add_channels(const struct chunk *chunk, struct range channels, struct coming coming[2])
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;
    const int64_t rows = range_size(channels) * l->taps, pieces = ceil_div(rows, PIECE_ROWS);
    struct product p = {.in = chunk->input,
                        .count = volume(d->boxes.sides),
                        .steps = d->boxes.steps,
                        .fusion.addend_weight = 1};
    for (int64_t i = chunk->share.begin; i < chunk->share.end; i++) {
        const struct panel *panel = &d->sums.panels.at[i];
        const struct filter_block sums =
            partials_block(chunk->call, &d->sums, chunk->part, panel, channels);
        for (int64_t c = 0; p.columns != panel->width && c < range_size(channels); c++)
            for (int64_t tap = 0; tap < l->taps; tap++)
                chunk->out_at[c * l->taps + tap] = tap * sums.tap_stride + c * panel->width;
        p.columns = panel->width;
        p.weights = chunk->grads + panel->before * p.count;
        p.out = sums.memory;
        p.fusion.addend = chunk->adds ? p.out : NULL;
        for (int64_t piece = 0, first = 0; piece < pieces; piece++, first += p.rows) {
            p.rows = piece + 2 < pieces ? PIECE_ROWS : (rows - first) / (pieces - piece);
            p.in_at = d->boxes.in_at + first;
            p.out_at = chunk->out_at + first;
            prefetch_some(&coming[0]);
            prefetch_some(&coming[1]);
            l->format->multiply(&p);
        }
    }
}

/* Each vector that is stored may reach into the next pixels, which are stored later. */
static void stage_band(const struct chunk *chunk, int64_t first, const ptrdiff_t *at, float *to)
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;
    const int64_t pitch = pitch_of(l), channels = min64(BAND, l->group_in - first);
    const int64_t all = volume(d->boxes.patch),
                  pixels = has_flat_rows(l) ? d->boxes.patch[OPD_W] : all;
    for (int64_t i = 0; i < all; i += pixels, at += 2 * pixels) {
        const ptrdiff_t *last = at + 2 * (pixels - 1);
        const bool is_flat =
            has_flat_rows(l) && min64(min64(at[0], at[1]), min64(last[0], last[1])) != ZERO_ROW;
        const struct rows rows = {is_flat ? 2 : 2 * pixels, is_flat ? pixels * pitch : channels,
                                  .at = at};
        make_units(chunk->call, OPD_CONV_INPUT, inputs_of(chunk).begin + first, rows,
                   to + i * pitch, pitch);
    }
}

static void add_chunk(const struct chunk *chunk, const struct lists *now, const struct lists *next)
{
    const struct staged_filter *d = chunk->call->data;
    const int64_t ins = d->sums.layer.group_in, patch = volume(d->boxes.patch);
    const int64_t units = volume(d->boxes.sides);
    const int64_t products =
        range_size(chunk->share) * ceil_div(ins * d->sums.layer.taps, PIECE_ROWS);
    struct coming coming[] = {
        coming_in(chunk, OPD_CONV_INPUT, inputs_of(chunk), next->in_at, 2 * patch, products),
        coming_in(chunk, OPD_CONV_OUTPUT_GRAD, panels_columns(&d->sums.panels, chunk->share),
                  next->grad_at, 2 * units, products)};
    round_grads(chunk, units, now->grad_at);
    EACH_GROUP (panels, &d->sums.panels, chunk->share) {
        const struct chunk group = chunk_for(chunk, panels);
        for (int64_t first = 0; first < ins; first += d->boxes.channels) {
            const struct range channels = {first, min64(first + d->boxes.channels, ins)};
            for (int64_t c = first; c < channels.end; c += BAND)
                stage_band(&group, c, now->in_at, chunk->input + (c - first) * patch);
            add_channels(&group, channels, coming);
        }
    }
}

void add_boxes(struct chunk *chunk)
{
    const struct staged_filter *d = chunk->call->data;
    const struct range chunks = split_evenly(d->boxes.chunks, d->sums.split.blocks, chunk->part);
    struct lists lists[2];
    list_chunk(d, chunks.begin, &lists[chunks.begin % 2]);
    for (int64_t i = chunks.begin; i < chunks.end; i++) {
        list_chunk(d, i + 1, &lists[(i + 1) % 2]);
        chunk->adds = i > chunks.begin;
        add_chunk(chunk, &lists[i % 2], &lists[(i + 1) % 2]);
    }
}
