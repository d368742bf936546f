#include "tiles.h"

#include <math.h>
#include <string.h>

/* By the transform's side and the pixel's place in it: the sum over the planes of (A G B)^2, for
 * the worst of the outputs and on average over the taps. */
static const float gains[MOST_SIDE + 1][MOST_SIDE] = {[1] = {1},
                                                      [4] = {0.5F, 1, 1, 0.5F},
                                                      [6] = {0.5F, 1.3F, 7, 6, 1.3F, 0.5F},
                                                      [8] = {0.5F, 2, 17, 22, 22, 17, 2, 0.5F}};

/* Returns the gains' total. */
static double plan_axis(struct guarded_axis *axis, const struct tiled_axis *t)
{
    double total = 0;
    *axis = (struct guarded_axis){tiling_span(t), .step = t->tile * t->stride};
    for (int part = 0; part < t->parts; part++)
        for (int i = 0; i < t->side; i++) {
            axis->gains[tiling_first_tap(t, part) + i * t->stride] += gains[t->side][i];
            total += gains[t->side][i];
        }
    return total;
}

/* A plane's sum of n products rounds n times. If they all have one sign, the error's deviation is
 * 1e-8 sqrt(n) |w| |patch|, and if their signs are random, 1e-8 |w| |patch|. For an error within
 * 1e-3 S, these are the S that cover, at n = 64:
 *
 * - SURE: nearly four deviations of the first kind. It is for terms that were really added up.
 * - BOUND: seven of the second kind. It is for survey.h's bound, which is some 25 times too low
 *   unless the inputs lie just on the column's smallest weights.
 *
 * Both grow with sqrt(n). */
static const double SURE = 3e-4, BOUND = 7e-5;

/* To add up a window's largest terms. */
static int64_t look_cycles(const struct layer *l, int64_t taps)
{
    /* Estimates, in cycles: to start, to search a tap and a vector of it, and for each vector of
     * columns. */
    const int64_t START = 150, TAP = 15, VECTOR = 2, COLUMNS = 30;
    const int64_t lanes = l->blocking.lanes, columns = ceil_div(l->group_out, lanes);
    return START + taps * (TAP + VECTOR * ceil_div(l->group_in, lanes)) + COLUMNS * columns;
}

/* Whether that takes under half of its plain sum's time. */
static bool terms_pay(const struct layer *l, int64_t taps)
{
    return 2 * look_cycles(l, taps) <
           taps * l->group_in * ceil_div(l->group_out, l->blocking.lanes) / 2;
}

void tile_guard_plan(struct tile_guard *g, const struct layer *l, const struct tiling *tiling,
                     int64_t tiles)
{
    *g = (struct tile_guard){.layer = l, .tiling = tiling};
    const double gain = plan_axis(&g->axis[OPD_H], &tiling->axis[OPD_H]) *
                        plan_axis(&g->axis[OPD_W], &tiling->axis[OPD_W]);
    const int64_t terms = l->taps * l->group_in;
    const double growth = sqrt((double)clamp64(tiling->parts * l->group_in, 64, LONGEST_SUM) / 64);
    /* In a short sum, one input may lie on the smallest weight by chance. */
    const double shortness = 1 + pow(50.0 * tiling->phases / (double)terms, 2);
    /* In a format that has a deviation, operands round once, and far more than the sums do. */
    const double scaled = ratio_for(l->format->deviation);
    g->margin = margin_for((scaled > 0 ? scaled : BOUND * growth) * shortness,
                           sqrt(gain * tiling->phases / (double)l->taps), terms);
    g->sure_ratio = (float)(scaled > 0 ? 1.25 * scaled : SURE * growth);
    if (l->in.channel == 1 && terms_pay(l, ceil_div(l->taps, tiling->phases)))
        g->most_terms = (int)clamp64(ceil_div(terms, tiling->phases) / 12, 16, MOST_TERMS);
    for (int i = 0; i < 32; i += tiling->axis[OPD_W].stride)
        g->every_stride |= 1U << i;
    const struct guarded_axis *x = &g->axis[OPD_W];
    g->pitch =
        odd_lines(min64(tiles, tiling->axis[OPD_W].tiles) * x->step + x->span + 3L * LINE_FLOATS);
    const int down = tiling->axis[OPD_H].phases, across = tiling->axis[OPD_W].phases;
    for (int64_t tap = 0, width = l->p.kernel[OPD_W]; tap < l->taps; tap++)
        g->phase_of_tap[tap] = (uint8_t)(tap / width % down * across + tap % width % across);
}

/* Two norms for each row of the patches and for a row of windows, and two rows for the tiles. */
int64_t tile_guard_scratch_floats(const struct tile_guard *g)
{
    return (2L * g->axis[OPD_H].span + 4) * g->pitch;
}

double tile_guard_cycles(const struct layer *l, const struct tiling *tiling)
{
    const double *costs = l->costs, vector = costs[COST_GUARD_VECTOR];
    const struct tiled_axis *y = &tiling->axis[OPD_H], *x = &tiling->axis[OPD_W];
    const double pixel = l->in.channel != 1
                             ? vector * (double)l->group_in / l->blocking.lanes
                             : vector * (double)ceil_div(l->group_in, l->blocking.lanes) +
                                   costs[COST_GUARD_PIXEL] +
                                   (l->group_in % l->blocking.lanes ? costs[COST_GUARD_RAGGED] : 0);
    /* In reduced precision, about one output in eight of a trained network gets a closer look. */
    const double looks = l->format->deviation > 0 ? tiling_pixels(tiling) * tiling->phases *
                                                        (double)look_cycles(l, l->taps) / 8
                                                  : 0;
    return looks + (double)l->p.groups *
                       (tiling_span(y) * x->tile * x->stride * pixel +
                        costs[COST_GUARD_STRIP] / (double)ceil_div(x->tiles, l->p.dilation[OPD_W]));
}

static void judge_strips(const struct guard_call *call, struct range tiles, float *scratch)
{
    const struct layer *l = call->guard->layer;
    const struct tiling *tiling = call->guard->tiling;
    const int64_t across = tiling->axis[OPD_W].tiles, grids = l->p.dilation[OPD_W];
    for (int64_t first = tiles.begin, end = 0; first < tiles.end; first = end) {
        end = min64(tiles.end, (first / across + 1) * across);
        for (int64_t tile = first; tile < min64(end, first + grids); tile++) {
            struct strip strip = {tiling_corner(tiling, l, tile), ceil_div(end - tile, grids),
                                  .doubts = call->doubts + tile * tiling->phases};
            for (; strip.group < l->p.groups; strip.group++)
                ISA_PICK(strip_kernels, l->isa)->judge(call, &strip, scratch);
        }
    }
}

static void mark_pixels(const struct guard_call *call, int64_t tile)
{
    const struct tiling *tiling = call->guard->tiling;
    const struct layer *l = call->guard->layer;
    const struct corner corner = tiling_corner(tiling, l, tile);
    const int64_t down = tiling->axis[OPD_H].phases * l->p.dilation[OPD_H] * l->p.out[OPD_W];
    const int64_t across = tiling->axis[OPD_W].phases * l->p.dilation[OPD_W];
    for (int phase = 0; phase < tiling->phases; phase++) {
        const doubts bits = call->doubts[tile * tiling->phases + phase];
        struct range outputs[OPD_AXES];
        const int64_t first = tiling_outputs(tiling, l, corner, 1, phase, outputs);
        for (int64_t y = outputs[OPD_H].begin; y < outputs[OPD_H].end; y++)
            for (int64_t x = outputs[OPD_W].begin; x < outputs[OPD_W].end; x++)
                call->is_doubted[first + y * down + x * across] =
                    bits >> (x * tiling->axis[OPD_H].tile + y) & 1;
    }
}

void tile_guard_run(const struct guard_call *call, struct range tiles, float *scratch)
{
    const int phases = call->guard->tiling->phases;
    doubts *const first = call->doubts + tiles.begin * phases;
    const size_t bytes = (size_t)(range_size(tiles) * phases) * sizeof *first;
    memset(first, 0, bytes);
    judge_strips(call, tiles, scratch);

    /* A few tiles are not worth reading all the transformed weights for. */
    int64_t kept = 0;
    for (int64_t i = 0; i < range_size(tiles); i++)
        kept += first[i * phases] != ALL_DOUBTED;
    if (2 * kept < range_size(tiles))
        memset(first, 0xff, bytes);
    for (int64_t i = 0; i < range_size(tiles); i++) {
        doubts any = 0;
        for (int phase = 0; phase < phases; phase++)
            any |= first[i * phases + phase];
        if (any)
            mark_pixels(call, tiles.begin + i);
    }
}
