/* Judges one group of channels along a strip. Its scratch has rows of one float for each position:
 *
 *     sums, squares          each pixel's norms, for every row of the patches
 *     a row of each          the same, added down one row of windows
 *     patches                the squares, added down the whole patch with their gains
 *     mixed                  the norm of the patch of the tile that a position belongs to
 */
#include "tiles.h"

#include "../../common/simd/vec.h"
#include "norms.h"

struct line {
    float *sums, *squares;
};

struct sheet {
    const struct guard_call *call;
    const struct strip *strip;
    const struct layer *layer;
    const struct tiling *tiling;
    ptrdiff_t pitch;
    int64_t length;
    /* The strip's positions that are not padding, and the pixel at the first of them. */
    struct range inside[OPD_AXES];
    const float *first, *sizes;
    ptrdiff_t step[OPD_AXES];
    struct line pixels, windows;
    float *patches, *mixed;
};

static struct sheet sheet_of(const struct guard_call *call, const struct strip *strip,
                             float *scratch)
{
    const struct tile_guard *g = call->guard;
    const struct layer *l = g->layer;
    const ptrdiff_t pitch = g->pitch, area = g->axis[OPD_H].span * pitch;
    float *rest = scratch + 2 * area;
    struct sheet s = {call,
                      strip,
                      l,
                      g->tiling,
                      pitch,
                      (strip->tiles - 1) * g->axis[OPD_W].step + g->axis[OPD_W].span,
                      .first =
                          call->in + strip->corner.image * l->in.image + strip->group * l->group_in,
                      .sizes = call->survey.sizes + strip->group * l->group_in,
                      .pixels = {scratch, scratch + area},
                      .windows = {rest, rest + pitch},
                      .patches = rest + 2 * pitch,
                      .mixed = rest + 3 * pitch};
    for (int a = OPD_H; a <= OPD_W; a++) {
        const struct tiled_axis *t = &s.tiling->axis[a];
        const int64_t start = (a == OPD_H ? strip->corner.y : strip->corner.x) * t->stride - t->pad;
        s.inside[a] = range_inside(start, l->p.dilation[a], a == OPD_H ? g->axis[a].span : s.length,
                                   l->p.in[a]);
        s.step[a] = range_size(s.inside[a]) > 1 ? l->p.dilation[a] * l->in.axis[a] : 0;
        if (range_size(s.inside[a]))
            s.first += (start + s.inside[a].begin * l->p.dilation[a]) * l->in.axis[a];
    }
    return s;
}

/* Returns NULL for a position in the padding. */
SPECIALIZED const float *pixel_at(const struct sheet *s, int64_t y, int64_t x)
{
    const struct range rows = s->inside[OPD_H], columns = s->inside[OPD_W];
    if (y < rows.begin || y >= rows.end || x < columns.begin || x >= columns.end)
        return NULL;
    return s->first + (y - rows.begin) * s->step[OPD_H] + (x - columns.begin) * s->step[OPD_W];
}

/* ---- Norms ---- */

/* Writes whole vectors, and so may pass `end`. */
SPECIALIZED void clear(struct line row, int64_t begin, int64_t end)
{
    for (int64_t x = begin; x < end; x += LANES) {
        vec_store(row.sums + x, (vec){0});
        vec_store(row.squares + x, (vec){0});
        FORGET_ORIGIN(x); /* Or it becomes two calls of memset, for a vector or two. */
    }
}

SPECIALIZED void measure_four(const float *pixel, ptrdiff_t step, int64_t count, const float *sizes,
                              int64_t channels, float *sums, float *squares)
{
    const float *four[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        four[i] = pixel + (i < count ? i * step : 0);
    const struct norms norms = norms_of_four(four, sizes, channels);
    memcpy(sums, &norms.sums, 4 * sizeof(float));
    memcpy(squares, &norms.squares, 4 * sizeof(float));
}

SPECIALIZED void measure_pixels(const struct sheet *s, const float *pixel, struct line row,
                                struct range inside, int64_t channels)
{
    const ptrdiff_t step = s->step[OPD_W];
    const float *const sizes = s->sizes;
    int64_t x = inside.begin, at = 0;
    const ptrdiff_t below =
        2 * s->step[OPD_H]; /* Rows are too short for the hardware's prefetch. */
    for (; x + 4 <= inside.end; x += 4, at += 4 * step) {
        for (int64_t c = 0; below && c < 4 * channels; c += LINE_FLOATS)
            __builtin_prefetch(pixel + (at + below + c), 0, 2);
        measure_four(pixel + at, step, 4, sizes, channels, row.sums + x, row.squares + x);
    }
    if (x < inside.end)
        measure_four(pixel + at, step, inside.end - x, sizes, channels, row.sums + x,
                     row.squares + x);
}

/* A stem's planes, with the pixels across the lanes. The floor is that of norms_of_four. */
static void measure_planes(const struct sheet *s, const float *pixel, struct line row,
                           struct range inside)
{
    const vec floor = vec_splat(0x1p-116F * LANES);
    for (int64_t x = inside.begin; x < inside.end; x += LANES, pixel += LANES) {
        vec sum = {0}, square = floor;
        for (int64_t c = 0; c < s->layer->group_in; c++) {
            const vec size =
                s->sizes[c] * vec_abs(vec_load_some(pixel + c * s->layer->in.channel,
                                                    (int)min64(LANES, inside.end - x)));
            sum += size;
            square = vec_fma(size, size, square);
        }
        vec_store(row.sums + x, sum);
        vec_store(row.squares + x, (vec)((ivec)square & ~((sum == 0) & (square == floor))));
    }
}

/* Small channel counts are made constants, since a loop over so few vectors would cost as much as
 * the work in it. */
static void measure_row(const struct sheet *s, int64_t y)
{
    const struct line row = {s->pixels.sums + y * s->pitch, s->pixels.squares + y * s->pitch};
    const float *pixel = pixel_at(s, y, s->inside[OPD_W].begin);
    const struct range inside = pixel ? s->inside[OPD_W] : (struct range){0};
    const int64_t channels = s->layer->group_in;
    clear(row, 0, inside.begin);
    if (s->layer->in.channel != 1)
        measure_planes(s, pixel, row, inside);
    else if (channels == 3)
        measure_pixels(s, pixel, row, inside, 3);
    else if (channels == 16)
        measure_pixels(s, pixel, row, inside, 16);
    else if (channels == 32)
        measure_pixels(s, pixel, row, inside, 32);
    else
        measure_pixels(s, pixel, row, inside, channels);
    clear(row, inside.end, s->length + 2L * LANES);
}

/* A patch that is not finite, or so large that a transform might overflow, gets NaN. */
static void measure_patches(const struct sheet *s)
{
    const struct guarded_axis *down = &s->call->guard->axis[OPD_H], *across = down + 1;
    for (int64_t x = 0; x < s->length; x += LANES) {
        vec sum = {0};
        for (int64_t y = 0; y < down->span; y++)
            sum = vec_fma(vec_splat(down->gains[y]), vec_load(s->pixels.squares + y * s->pitch + x),
                          sum);
        vec_store(s->patches + x, sum);
    }
    for (int64_t x = 0; x < s->strip->tiles * across->step; x += across->step) {
        float sum = 0;
        for (int i = 0; i < across->span; i++)
            sum += across->gains[i] * s->patches[x + i];
        const vec norm = vec_sqrt(vec_splat(sum <= MOST_INPUT_NORM * MOST_INPUT_NORM ? sum : NAN));
        for (int i = 0; i < across->step; i += LANES)
            vec_store(s->mixed + x + i, norm);
    }
}

static struct line add_down(const struct sheet *s, int64_t first, int64_t count)
{
    const struct line top = {s->pixels.sums + first * s->pitch,
                             s->pixels.squares + first * s->pitch};
    const struct line to = s->windows;
    const ptrdiff_t pitch = s->pitch, length = s->length + LANES;
    if (count == 1)
        return top;
    for (int64_t x = 0; x < length; x += LANES) {
        vec sum = vec_load(top.sums + x), square = vec_load(top.squares + x);
        for (ptrdiff_t at = x + pitch; at < count * pitch; at += pitch) {
            sum += vec_load(top.sums + at);
            square += vec_load(top.squares + at);
        }
        vec_store(to.sums + x, sum);
        vec_store(to.squares + x, square);
    }
    return to;
}

/* ---- An output that the bound does not cover ---- */

struct output {
    int phase;
    struct range taps[OPD_AXES]; /* Its window, counted from (y, x). */
    int64_t y, x;
    float sum, square; /* The window's norms. */
};

enum { SEARCHED = 64 }; /* The channels that are searched at a time, with a bit for each. */

/* The window's inputs that are above `least`, as far as they have been looked for. */
struct terms {
    int count;
    int64_t y, x, channel; /* Where in the window the search goes on. */
    float least;
    float sizes[MOST_TERMS + SEARCHED];
    int64_t rows[MOST_TERMS + SEARCHED]; /* The row of the weights that each meets. */
};

static void search_pixel(const struct sheet *s, const float *pixel, int64_t first_row,
                         struct terms *t)
{
    const int64_t first = t->channel, count = min64(SEARCHED, s->layer->group_in - first);
    uint64_t large = 0;
    for (int64_t c = 0; c < count; c += LANES) {
        const int lanes = (int)min64(LANES, count - c);
        const vec size = vec_abs(vec_load_some(pixel + first + c, lanes)) *
                         vec_load_some(s->sizes + first + c, lanes);
        large |= (uint64_t)vec_true_lanes(size > t->least) << c;
    }
    for (; large; large &= large - 1) {
        const int64_t channel = first + __builtin_ctzll(large);
        t->sizes[t->count] = fabsf(pixel[channel]);
        t->rows[t->count++] = first_row + channel;
    }
}

/* Lists at least `count` in all, unless the window runs out. */
static void find_terms(const struct sheet *s, const struct output *o, struct terms *t, int count)
{
    const int64_t channels = s->layer->group_in;
    for (; t->y < o->taps[OPD_H].end; t->y++, t->x = o->taps[OPD_W].begin)
        for (; t->x < o->taps[OPD_W].end; t->x++, t->channel = 0) {
            const float *pixel = pixel_at(s, o->y + t->y, o->x + t->x);
            const int64_t tap = tiling_tap_at(s->tiling, s->layer, o->phase, t->y, t->x);
            for (; pixel && t->channel < channels; t->channel += SEARCHED) {
                if (t->count >= count)
                    return;
                search_pixel(s, pixel, tap * channels, t);
            }
        }
}

/* Whether, in each column of a panel, the terms' magnitudes add up to `need` times its norm. A
 * panel of fewer than `vectors` repeats its last.
 *
 * The bias is a term too, and is nearly all of a channel that training has killed. It counts only
 * beside a product that is not 0, since a result with none must be exactly the bias. */
SPECIALIZED bool terms_reach(const struct sheet *s, const struct output *o, struct terms *t,
                             const struct panel *panel, float need, int vectors)
{
    enum { AT_ONCE = 12 }; /* Usually enough, so that the branch is predicted. */
    const struct survey *survey = &s->call->survey;
    const float *weights = survey->weights + panel->before * survey->pitch;
    const int64_t width = panel->width;
    vec sums[WIDEST_TILE] = {0};
    for (int done = 0;;) {
        ivec reaches = ~(ivec){0};
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const int64_t at = min64(v * VEC_STEP, width - LANES);
            const vec enough = need * vec_load(survey->norms + panel->before + at);
            const vec bias = s->call->bias
                                 ? vec_abs(vec_load_some(s->call->bias + panel->first + at,
                                                         (int)min64(LANES, panel->columns - at)))
                                 : (vec){0};
            reaches &= (sums[v] >= enough) | ((sums[v] > 0) & (sums[v] + bias >= enough));
        }
        if (!vec_true_lanes(~reaches))
            return true;
        const int wanted = (int)min64(done + AT_ONCE, s->call->guard->most_terms);
        if (t->count < wanted)
            find_terms(s, o, t, wanted);
        const int end = (int)min64(wanted, t->count);
        if (done >= end)
            return false;
        for (; done < end; done++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it is listed. */
            const float *row = weights + t->rows[done] * width;
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[v] =
                    vec_fma(vec_splat(t->sizes[done]),
                            vec_abs(vec_load(row + min64(v * VEC_STEP, width - LANES))), sums[v]);
        }
    }
}

static bool largest_terms_suffice(const struct sheet *s, const struct output *o)
{
    const struct survey *survey = &s->call->survey;
    const float need = s->call->guard->sure_ratio * s->mixed[o->x];
    /* S is at most the window's norm times the column's, and usually under half of that. */
    if (!s->call->guard->most_terms || !(o->square > 16 * need * need) || !(o->sum > 0))
        return false;
    struct terms terms;
    terms.count = 0;
    terms.y = o->taps[OPD_H].begin;
    terms.x = o->taps[OPD_W].begin;
    terms.channel = 0;
    terms.least = 0.5F * o->square / o->sum; /* Half of the sizes' mean, weighted by size. */
    const int64_t panels = survey->panels->count / s->layer->p.groups;
    const struct panel *panel = survey->panels->at + s->strip->group * panels;
    for (const struct panel *end = panel + panels; panel < end; panel++)
        if (!(panel->width <= 2L * LANES ? terms_reach(s, o, &terms, panel, need, 2)
                                         : terms_reach(s, o, &terms, panel, need, WIDEST_TILE)))
            return false;
    return true;
}

/* Looks at an output that failed the bound, and returns whether it is newly in doubt. A tile is
 * given up once a quarter of it is in doubt. */
static bool look_closer(const struct sheet *s, const struct output *o)
{
    const struct tiled_axis *down = &s->tiling->axis[OPD_H], *across = down + 1;
    const int phases = s->tiling->phases;
    const uint32_t column = (uint32_t)o->x / (uint32_t)across->stride;
    doubts *tile = s->strip->doubts + (int64_t)(column / (uint32_t)across->tile) *
                                          s->layer->p.dilation[OPD_W] * phases;
    if (*tile == ALL_DOUBTED)
        return false;
    const doubts bit = (doubts)1 << ((int64_t)(column % (uint32_t)across->tile) * down->tile +
                                     o->y / down->stride);
    if (tile[o->phase] & bit || largest_terms_suffice(s, o))
        return false;
    tile[o->phase] |= bit;
    int count = 0;
    for (int phase = 0; phase < phases; phase++)
        count += __builtin_popcountll(tile[phase]);
    if (4 * count > phases * tiling_pixels(s->tiling))
        memset(tile, 0xff, (size_t)phases * sizeof *tile);
    return true;
}

/* ---- The bound, on every output ---- */

/* How much of a strip has been judged, and how much of that is in doubt. */
struct tally {
    int64_t positions, doubts;
};

/* Takes the bound at every position of a row, though under a stride only some are outputs. Returns
 * false once so many are in doubt that the rest of the strip is not worth judging. */
static bool judge_row(const struct sheet *s, struct output *o, struct range positions,
                      struct tally *tally)
{
    const struct line row = add_down(s, o->y + o->taps[OPD_H].begin, range_size(o->taps[OPD_H]));
    const struct range taps = o->taps[OPD_W];
    const float deficit = s->call->survey.worst[o->phase], reach = s->call->reach;
    for (int64_t x = positions.begin; x < positions.end; x += LANES) {
        vec sum = {0}, square = {0};
        for (int64_t at = x + taps.begin; at < x + taps.end; at++) {
            sum += vec_load(row.sums + at);
            square += vec_load(row.squares + at);
        }
        const int lanes = (int)min64(LANES, positions.end - x);
        const vec spare = sum - reach * vec_load_some(s->mixed + x, lanes);
        const ivec passes = (spare >= 0) & (spare * spare >= deficit * deficit * square);
        unsigned failed = vec_true_lanes(~passes) & ((1U << lanes) - 1);
        if (failed)
            failed &= s->call->guard->every_stride >> x % s->tiling->axis[OPD_W].stride;
        for (; failed; failed &= failed - 1) {
            const int lane = __builtin_ctz(failed);
            o->x = x + lane;
            o->sum = sum[lane];
            o->square = square[lane];
            tally->doubts += look_closer(s, o);
        }
        tally->positions += lanes;
        if (tally->doubts >= 8 &&
            5 * tally->doubts * s->tiling->axis[OPD_W].stride > tally->positions)
            return false;
    }
    return true;
}

static void give_up(const struct sheet *s)
{
    const int phases = s->tiling->phases;
    for (int64_t i = 0; i < s->strip->tiles; i++)
        memset(s->strip->doubts + i * s->layer->p.dilation[OPD_W] * phases, 0xff,
               (size_t)phases * sizeof(doubts));
}

static void judge(const struct guard_call *call, const struct strip *strip, float *scratch)
{
    const struct sheet s = sheet_of(call, strip, scratch);
    const struct tiled_axis *down = &s.tiling->axis[OPD_H], *across = down + 1;
    for (int64_t y = 0; y < call->guard->axis[OPD_H].span; y++)
        measure_row(&s, y);
    measure_patches(&s);
    struct tally tally = {0};
    for (int phase = 0; phase < s.tiling->phases; phase++) {
        struct output o = {.phase = phase};
        struct range outputs[OPD_AXES];
        tiling_windows(s.tiling, s.layer, phase, o.taps);
        tiling_outputs(s.tiling, s.layer, strip->corner, strip->tiles, phase, outputs);
        const struct range positions = {outputs[OPD_W].begin * across->stride,
                                        (outputs[OPD_W].end - 1) * across->stride + 1};
        for (int64_t y = outputs[OPD_H].begin; y < outputs[OPD_H].end; y++) {
            o.y = y * down->stride;
            if (!judge_row(&s, &o, positions, &tally)) {
                give_up(&s);
                return;
            }
        }
    }
}

const struct strip_kernels ISA_SYMBOL(strip_kernels) = {judge};
