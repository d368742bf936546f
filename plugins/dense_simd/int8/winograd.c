/* Winograd's convolution in integers, for 3x3 filters. It is exact.
 *
 * The usual filter transform has fractions. Here its rows are scaled to whole numbers, so that the
 * results come out as 4 times the sums for tiles of 2, and 576 times for tiles of 4. Both operands
 * then fit in s16. The products wrap at 32 bits, but every step is a sum or a product, so the
 * results are right modulo 2^32. Dividing by 9 is multiplying by its inverse, and dividing by 4 or
 * 64 leaves 30 or 26 bits. If a sum could need more, the input's channels go in slices.
 *
 * A task transforms a block of tiles, and takes it through a share of the panels:
 *
 *     filter[panel][slice][plane][unit][channel][2], and then each channel's sum
 */
#include "../cost/cost.h"
#include "../kernels.h"
#include "kernels.h"
#include "micro.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { TAPS = 9, MOST_SIDE = 6, MOST_PLANES = MOST_SIDE * MOST_SIDE };
enum { INPUT_OFFSET = 128 }; /* The transforms take the input as s8. */

struct form {
    int size;
    int result_bits; /* The bits that a sum may take, with its sign. */
    int gain;        /* The most that the filter transform magnifies a weight. */
    int16_t g[MOST_SIDE][3];
    double input_cycles, output_cycles; /* For one vector of one tile, on a Zen 3. */
};

static const struct form forms[] = {
    {2, 30, 3 * 3, {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}, 30, 28},
    {4,
     26,
     12 * 12,
     {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}},
     90,
     105}};

struct winograd {
    const struct form *form;
    const struct dot_kernels *kernels;
    const struct int8_transforms *transforms;
    int64_t planes, along[OPD_AXES], tiles;
    int64_t units, slices, width, panels;
    int64_t block;
    struct split split;
    ptrdiff_t pitch, in_plane, sum_plane; /* In bytes. */
    /* In a worker's scratch, after the input's planes: */
    size_t products_at, sums_at, targets_at, pixels_at, padding_at;
};

static int64_t panels_bytes(const struct winograd *w, int64_t channels)
{
    return round_up(channels, w->kernels->lanes) * w->planes * w->units * UNIT_BYTES;
}

static void split_tiles(struct winograd *w, const struct blocking *b, int64_t weights, int threads)
{
    enum { SMALLEST_BLOCK = 2, LARGEST_BLOCK = 16 }; /* In register tiles. */
    const int64_t rows = w->kernels->word_rows;
    const bool streams = weights > b->weights;
    const int64_t most = clamp64((streams ? b->input : b->block) / (w->planes * w->pitch) / rows,
                                 streams ? 2 * SMALLEST_BLOCK : SMALLEST_BLOCK,
                                 streams ? LARGEST_BLOCK : 2 * SMALLEST_BLOCK) *
                         rows;
    w->split = (struct split){ceil_div(w->tiles, most), 1};
    if (w->split.blocks < threads && (streams || w->tiles < threads * rows))
        w->split.shares = min64(w->panels, threads / w->split.blocks);
    if (w->split.blocks < 4L * threads)
        w->split.blocks = round_up(w->split.blocks, ceil_div(threads, w->split.shares));
    w->block = min64(w->tiles, round_up(ceil_div(w->tiles, w->split.blocks), 2));
    w->split.blocks = ceil_div(w->tiles, w->block);
}

/* Returns the estimated cycles. */
static double plan(struct winograd *w, const opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const opd_backend *backend = setup->backend;
    const struct form *form = setup->kernel->user;
    const struct blocking blocking = blocking_of(backend);
    *w = (struct winograd){form, DOT_PICK(dot_kernels, backend),
                           &ISA_PICK(int8_winograd, backend->isa)->of_size[form - forms],
                           .planes = (form->size + 2L) * (form->size + 2)};
    const int64_t lanes = w->kernels->lanes;
    for (int a = 0; a < OPD_AXES; a++)
        w->along[a] = ceil_div(p->out[a], form->size);
    w->tiles = p->batch * volume(w->along);
    w->units = ceil_div(p->in_channels, 2);
    const int64_t largest_unit =
        2L * TAPS * INPUT_OFFSET * largest_weight(setup->inputs[OPD_CONV_FILTER]);
    w->slices = ceil_div(w->units, ((INT64_C(1) << (form->result_bits - 1)) - 1) / largest_unit);
    w->width = w->kernels->format.tile_vectors * lanes;
    w->panels = ceil_div(p->out_channels, w->width);
    w->pitch = round_up(w->units, lanes) * UNIT_BYTES;
    const int64_t weights = panels_bytes(w, p->out_channels);
    const int threads =
        (int)useful_threads((double)w->tiles * (double)weights / 4, backend->threads);
    split_tiles(w, &blocking, weights, threads);

    const double tiles = (double)w->tiles;
    const double cycles =
        (double)w->planes * product_cycles(estimated_costs, &blocking, tiles,
                                           (double)ceil_div(p->out_channels, lanes),
                                           (double)w->units) +
        tiles * form->input_cycles * (double)(ceil_div(w->units, lanes) * w->split.shares) +
        tiles * form->output_cycles * (double)(ceil_div(p->out_channels, lanes) * w->slices);
    return with_weight_traffic(estimated_costs, &blocking, cycles, (double)weights,
                               (double)w->split.blocks) *
           makespan(w->split, threads);
}

static opd_status query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const struct form *form = setup->kernel->user;
    if (!setup->backend->options[OPTION_WINOGRAD]->ints[0])
        return setup->host->fail(OPD_DECLINED, "winograd = false");
    if (p->kernel[OPD_H] != 3 || p->kernel[OPD_W] != 3)
        return setup->host->fail(OPD_DECLINED, "takes only 3x3 filters");
    if (form->gain * largest_weight(setup->inputs[OPD_CONV_FILTER]) > INT16_MAX)
        return setup->host->fail(OPD_DECLINED, "the transformed filter could overflow 16 bits");
    TRY(int8_conv_settle(setup));
    struct winograd w;
    const double PACKING_CYCLES = 3; /* For each transformed weight. */
    const double cycles = plan(&w, setup);
    if (w.planes * w.block * w.pitch > MOST_SCRATCH_BYTES)
        return setup->host->fail(OPD_DECLINED, "has no room for that many input channels");
    const double packing = PACKING_CYCLES * (double)panels_bytes(&w, p->out_channels) / 2;
    const double price = setup->key->memory_price * (double)panels_bytes(&w, p->out_channels) /
                         setup->backend->threads;
    setup->cost = setup->constant[OPD_CONV_FILTER] ? nanoseconds(cycles) + price
                                                   : nanoseconds(cycles + packing);
    return OPD_OK;
}

/* ---- Packing ---- */

struct packing {
    const opd_call *call;
    const opd_desc *filter;
    const uint8_t *source;
    char *packed;
};

/* Four output channels by the two input channels of a unit. */
typedef int16_t words __attribute__((vector_size(16)));
enum { WORDS = sizeof(words) / sizeof(int16_t), WIDEST_UNIT = 2 * 64 };

/* One unit's weights less their zero points, as taps[tap][output channel][input channel]. */
struct unit {
    _Alignas(words) int16_t taps[TAPS][WIDEST_UNIT];
};

/* Reads the weights of one of the unit's input channels, and adds them to the outputs' sums. */
static void read_input(const struct packing *a, struct range outputs, int64_t input,
                       struct unit *unit, int32_t *sums)
{
    const opd_desc *filter = a->filter;
    const ptrdiff_t down = filter->strides[2], across = filter->strides[3];
    const int flip = byte_form_of(filter).flip;
    for (int64_t c = 0; c < range_size(outputs); c++) {
        const uint8_t *from =
            a->source + (outputs.begin + c) * filter->strides[0] + input * filter->strides[1];
        const int zero = flip + opd_zero_point(filter, outputs.begin + c);
        int sum = 0;
        UNROLL
        for (int tap = 0; tap < TAPS; tap++)
            sum += unit->taps[tap][2 * c + input % 2] =
                (int16_t)((from[tap / 3 * down + tap % 3 * across] ^ flip) - zero);
        sums[c] += sum;
    }
}

SPECIALIZED words weigh(const int16_t *g, words x0, words x1, words x2)
{
    return g[0] * x0 + g[1] * x1 + g[2] * x2;
}

/* G f G^T, for the first `count` of each tap's weights. */
SPECIALIZED void transform_unit(const struct form *form, const struct unit *unit, int64_t count,
                                int16_t *to, ptrdiff_t plane_step)
{
    const int side = form->size + 2;
    for (int64_t at = 0; at < count; at += WORDS) {
        words f[TAPS], rows[3];
        UNROLL
        for (int tap = 0; tap < TAPS; tap++)
            memcpy(&f[tap], unit->taps[tap] + at, sizeof(words));
        UNROLL
        for (int x = 0; x < side; x++) {
            UNROLL
            for (ptrdiff_t y = 0; y < 3; y++)
                rows[y] = weigh(form->g[x], f[3 * y], f[3 * y + 1], f[3 * y + 2]);
            UNROLL
            for (int y = 0; y < side; y++) {
                const words plane = weigh(form->g[y], rows[0], rows[1], rows[2]);
                memcpy(to + (y * side + x) * plane_step + at, &plane, sizeof plane);
            }
        }
    }
}

static void pack_panel(const void *arg, int64_t panel, void *scratch)
{
    (void)scratch;
    const struct packing *a = arg;
    const struct winograd *w = a->call->data;
    const opd_desc *filter = a->filter;
    const int64_t first = panel * w->width, channels = min64(w->width, filter->dims[0] - first);
    const ptrdiff_t unit_step = 2 * round_up(channels, w->kernels->lanes);
    int16_t *packed = (int16_t *)(a->packed + panels_bytes(w, first));
    int32_t *sums = (int32_t *)(a->packed + panels_bytes(w, filter->dims[0])) + first;
    memset(sums, 0, (size_t)channels * sizeof *sums);
    for (int64_t slice = 0; slice < w->slices; slice++) {
        const struct range units = split_evenly(w->units, w->slices, slice);
        const ptrdiff_t plane_step = range_size(units) * unit_step;
        for (int64_t u = units.begin; u < units.end; u++) {
            struct unit unit = {0};
            int16_t *to = packed + (u - units.begin) * unit_step;
            for (int64_t i = 2 * u; i < min64(2 * u + 2, filter->dims[1]); i++)
                read_input(a, (struct range){first, first + channels}, i, &unit, sums);
            if (w->form == forms)
                transform_unit(&forms[0], &unit, unit_step, to, plane_step);
            else
                transform_unit(&forms[1], &unit, unit_step, to, plane_step);
        }
        packed += w->planes * plane_step;
    }
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct winograd *w = call->data;
    call->host->parallel_for(call, w->panels, pack_panel,
                             &(struct packing){call, desc, source, packed});
    return OPD_OK;
}

static opd_status new_plan(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    struct winograd *w = setup->data = setup->host->plan_allocate(setup, sizeof *w);
    if (!w)
        return OPD_OUT_OF_MEMORY;
    plan(w, setup);
    const int size = w->form->size;
    const size_t outputs = (size_t)w->block * size * size, row = (size_t)w->width * sizeof(int32_t);
    w->in_plane = odd_lines(w->block * w->pitch / UNIT_BYTES) * UNIT_BYTES;
    w->sum_plane = odd_lines(w->block * w->width) * UNIT_BYTES;
    w->products_at = (size_t)(w->planes * w->in_plane);
    w->sums_at = w->products_at + (size_t)(w->planes * w->sum_plane);
    w->targets_at = w->sums_at + (outputs + 1) * row;
    w->pixels_at = w->targets_at + outputs * sizeof(int64_t);
    w->padding_at = w->pixels_at + outputs * sizeof(int64_t);
    setup->worker_scratch_bytes = w->padding_at + (size_t)p->in_channels;
    return OPD_OK;
}

static opd_status reshape(opd_setup *setup, const opd_setup *prepared)
{
    (void)prepared;
    return setup->constant[OPD_CONV_FILTER] ? new_plan(setup) : OPD_DECLINED;
}

static opd_status prepare(opd_setup *setup)
{
    TRY(new_plan(setup));
    const opd_conv_params *p = setup->params;
    const struct winograd *w = setup->data;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " tiles", w->kernels->format.name,
             w->split.blocks, w->split.shares, w->block);
    char format[96];
    snprintf(format, sizeof format, "int8 winograd %d, panels of %d x %d, %" PRId64 " slices",
             w->form->size, w->kernels->format.tile_vectors, w->kernels->lanes, w->slices);
    return setup->host->pack(
        setup, OPD_CONV_FILTER, format,
        (size_t)panels_bytes(w, p->out_channels) + (size_t)p->out_channels * sizeof(int32_t), pack);
}

/* ---- Running ---- */

struct execution {
    const opd_call *call;
    struct finish finish;
    ptrdiff_t pixel_step; /* Of the input. */
};

struct block {
    const struct winograd *w;
    char *scratch;
    int64_t tiles, outputs; /* `outputs` counts only those that lie inside the image. */
};

/* Transforms a tile's patch, and gives each of its outputs a row of the sums. Those outside the
 * image share a spare one. */
static void add_tile(const struct execution *e, struct block *b, int64_t image)
{
    const struct winograd *w = b->w;
    const opd_conv_params *p = e->call->params;
    const int size = w->form->size, side = size + 2;
    const int64_t left = take_digit(&image, w->along[OPD_W]) * size;
    const int64_t top = take_digit(&image, w->along[OPD_H]) * size;
    const uint8_t *patch[MOST_PLANES], *in = e->call->inputs[OPD_CONV_INPUT];
    for (int64_t y = top - p->pad_before[OPD_H], i = 0; i < w->planes; y++)
        for (int64_t x = left - p->pad_before[OPD_W], end = i + side; i < end; x++, i++)
            patch[i] = (uint64_t)y < (uint64_t)p->in[OPD_H] && (uint64_t)x < (uint64_t)p->in[OPD_W]
                           ? in + ((image * p->in[OPD_H] + y) * p->in[OPD_W] + x) * e->pixel_step
                           : (const uint8_t *)b->scratch + w->padding_at;
    w->transforms->input(patch, p->in_channels, e->finish.input.flip,
                         b->scratch + b->tiles * w->pitch, w->in_plane);

    int64_t *target = (int64_t *)(b->scratch + w->targets_at) + b->tiles++ * size * size;
    int64_t *pixels = (int64_t *)(b->scratch + w->pixels_at);
    for (int64_t y = top; y < top + size; y++)
        for (int64_t x = left; x < left + size; x++) {
            const bool inside = y < p->out[OPD_H] && x < p->out[OPD_W];
            *target++ = inside ? b->outputs : w->block * size * size;
            if (inside)
                pixels[b->outputs++] = (image * p->out[OPD_H] + y) * p->out[OPD_W] + x;
        }
}

/* Multiplies one slice, whose weights `d` points at, and moves that on to the next. */
static void run_slice(const struct block *b, struct dots *d, int64_t slice)
{
    const struct winograd *w = b->w;
    const struct range units = split_evenly(w->units, w->slices, slice);
    const int vectors = (int)ceil_div(d->channels, w->kernels->lanes);
    const int64_t width = (int64_t)vectors * w->kernels->lanes,
                  outputs = (int64_t)w->form->size * w->form->size;
    int32_t *products = (int32_t *)(b->scratch + w->products_at);
    const ptrdiff_t plane_ints = w->sum_plane / (ptrdiff_t)sizeof *products;
    d->units = range_size(units);
    d->ahead_bytes = d->units * width * UNIT_BYTES;
    for (int64_t plane = 0; plane < w->planes; plane++, d->panel = d->ahead) {
        d->in = b->scratch + plane * w->in_plane + units.begin * UNIT_BYTES;
        d->ahead = d->panel + d->ahead_bytes;
        w->kernels->multiply_words(d, products + plane * plane_ints);
    }
    const int64_t *target = (const int64_t *)(b->scratch + w->targets_at);
    for (int64_t tile = 0; tile < b->tiles; tile++) {
        int32_t *sums[MOST_PLANES];
        for (int64_t i = 0; i < outputs; i++)
            sums[i] = (int32_t *)(b->scratch + w->sums_at) + *target++ * width;
        w->transforms->output(products + tile * width, plane_ints, vectors, sums, slice > 0);
    }
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const struct execution *e = arg;
    const opd_conv_params *p = e->call->params;
    const struct winograd *w = e->call->data;
    const int64_t first = take_digit(&task, w->split.blocks) * w->block;
    const struct range share = split_evenly(w->panels, w->split.shares, task);
    struct block b = {w, scratch, 0, 0};
    memset(b.scratch + w->padding_at, e->finish.input.zero_point ^ e->finish.input.flip,
           (size_t)p->in_channels);
    for (int64_t tile = first; tile < min64(first + w->block, w->tiles); tile++)
        add_tile(e, &b, tile);

    struct dots d = {.pitch = w->pitch,
                     .rows = b.tiles,
                     .panel = (const char *)e->call->inputs[OPD_CONV_FILTER] +
                              panels_bytes(w, share.begin * w->width)};
    for (int64_t panel = share.begin; panel < share.end; panel++) {
        const struct destination to = {&e->finish, .channel = panel * w->width};
        d.channels = (int)min64(w->width, p->out_channels - to.channel);
        for (int64_t slice = 0; slice < w->slices; slice++)
            run_slice(&b, &d, slice);
        w->kernels->finish(&to, d.channels, (const int32_t *)(b.scratch + w->sums_at),
                           (const int64_t *)(b.scratch + w->pixels_at), b.outputs);
    }
}

static opd_status execute(const opd_call *call)
{
    const opd_conv_params *p = call->params;
    const struct winograd *w = call->data;
    struct execution e = {call, finish_of_conv(call),
                          pixel_pitch(call->setup->inputs[OPD_CONV_INPUT], 1)};
    e.finish.filter_sums = (const int32_t *)((const char *)call->inputs[OPD_CONV_FILTER] +
                                             panels_bytes(w, p->out_channels));
    e.finish.input_offset = INPUT_OFFSET;
    call->host->parallel_for(call, w->split.blocks * w->split.shares, run_task, &e);
    return OPD_OK;
}

#define WINOGRAD                                                                                \
    INT8_KERNEL, .op = "conv2d",                                                                \
                 .features = OPD_FEATURE_PADDING | OPD_FEATURE_ASYMMETRIC_PADDING | INT8_FUSED, \
                 .query = query, .prepare = prepare, .reshape = reshape, .execute = execute

const opd_kernel int8_winograd_2x2_kernel = {WINOGRAD, .name = "int8_winograd_2x2",
                                             .user = &forms[0]};
const opd_kernel int8_winograd_4x4_kernel = {WINOGRAD, .name = "int8_winograd_4x4",
                                             .user = &forms[1]};
