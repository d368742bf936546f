#include "gradient.h"

#include "../../common/simd/vec_math.h"

#include <math.h>

enum { MOST_TAPS = 25 };

/* Along an axis, by a pixel's place: the sum over the planes of (A G B)^2, at its largest. A tile's
 * are relative to its worst place. */
static const float SMALL_PATCH[] = {1, 1.5F, 1.5F, 1}, LARGE_PATCH[] = {1, 2, 14, 11, 2.5F, 1};
static const float SMALL_TILE[] = {1, 1}, LARGE_TILE[] = {1, 0.3F, 0.3F, 1};

/* The squares start from a floor, which stands for those that underflow. */
SPECIALIZED vec norm_of(const float *const *pixels, const float *gains, int side, int64_t channel,
                        int lanes)
{
    vec total = {0};
    ivec bits = {0};
    UNROLL
    for (int y = 0; y < side; y++) {
        vec row = vec_splat(0x1p-116F);
        UNROLL
        for (int x = 0; x < side; x++) {
            const vec value = vec_load_some(pixels[y * side + x] + channel, lanes);
            row = vec_fma(value, gains[x] * value, row);
            bits |= (ivec)value;
        }
        total = vec_fma(vec_splat(gains[y]), row, total);
    }
    return (vec)((ivec)vec_sqrt(total) & ((bits & INT32_MAX) != 0));
}

SPECIALIZED bool measure_as(const float *const *pixels, const float *gains, int side,
                            struct range channels, float *norms)
{
    vec total = {0};
    for (int64_t c = channels.begin; c < channels.end; c += LANES, norms += LANES) {
        FORGET_ORIGIN(pixels);
        const vec norm = c + LANES <= channels.end
                             ? norm_of(pixels, gains, side, c, LANES)
                             : norm_of(pixels, gains, side, c, (int)(channels.end - c));
        vec_store(norms, norm);
        total += norm;
    }
    return !vec_true_lanes(~(total < INFINITY));
}

static bool measure(const struct transforms *kind, bool is_patch, const float *const *pixels,
                    struct range channels, float *norms)
{
    if (is_patch)
        return kind->side == 4 ? measure_as(pixels, SMALL_PATCH, 4, channels, norms)
                               : measure_as(pixels, LARGE_PATCH, 6, channels, norms);
    return kind->tile == 2 ? measure_as(pixels, SMALL_TILE, 2, channels, norms)
                           : measure_as(pixels, LARGE_TILE, 4, channels, norms);
}

/* The results between one input channel and a vector of columns. */
struct inquiry {
    int64_t row, column;                      /* In the block. */
    vec products, need;                       /* `need` is the S that a result must have. */
    unsigned doubted[MOST_TAPS], any_doubted; /* A bit for each lane. */
    vec sums[MOST_TAPS], sizes[MOST_TAPS];    /* Of the terms so far. */
    double cycles;
};

/* The sides of a tile and of the filter, as constants. */
struct form {
    int tile, kernel;
};

SPECIALIZED void add_terms(const struct gradient_block *b, struct inquiry *q, int64_t tile, int tap,
                           struct form form, int lanes)
{
    const int side = form.tile, pitch = side + form.kernel - 1;
    const float *const *patch =
        b->pixels[tile].patch + (tap / form.kernel * pitch + tap % form.kernel);
    const int64_t channel = b->sums.channels.begin + q->row;
    const int64_t column = b->sums.panel->first + q->column;
    UNROLL
    for (int y = 0; y < side; y++) {
        vec sum = {0}, size = {0};
        UNROLL
        for (int x = 0; x < side; x++) {
            const vec term = patch[y * pitch + x][channel] *
                             vec_load_some(b->pixels[tile].grads[y * side + x] + column, lanes);
            sum += term;
            size += vec_abs(term);
        }
        q->sums[tap] += sum;
        q->sizes[tap] += size;
    }
}

/* Adds a tile's terms to each tap that is in doubt in one of the lanes `with_terms`. */
SPECIALIZED void add_tile(const struct gradient_block *b, struct inquiry *q, int64_t tile,
                          unsigned with_terms, struct form form)
{
    const int TERM_CYCLES = 3;
    const int lanes = (int)min64(LANES, b->sums.panel->columns - q->column);
    unsigned taps = 0;
    UNROLL
    for (int tap = 0; tap < form.kernel * form.kernel; tap++)
        taps |= (unsigned)((q->doubted[tap] & with_terms) != 0) << tap;
    q->cycles += TERM_CYCLES * form.tile * form.tile * __builtin_popcount(taps);
    for (; taps; taps &= taps - 1) {
        const int tap = __builtin_ctz(taps);
        if (lanes == LANES)
            add_terms(b, q, tile, tap, form, LANES);
        else
            add_terms(b, q, tile, tap, form, lanes);
        q->doubted[tap] &= vec_true_lanes(q->sizes[tap] < q->need);
    }
    q->any_doubted = 0;
    UNROLL
    for (int tap = 0; tap < form.kernel * form.kernel; tap++)
        q->any_doubted |= q->doubted[tap];
}

/* The tiles that weigh more than the average come first. A lane that stays in doubt has had all its
 * terms. */
SPECIALIZED void inquire(const struct gradient_block *b, struct inquiry *q, struct form form)
{
    const double TILE_CYCLES = 3;
    const ptrdiff_t width = b->sums.panel->width;
    const vec average = q->products / (float)b->tiles;
    uint8_t later[MOST_CHUNK];
    int count = 0;
    int64_t tile = 0;
    for (; tile < b->tiles && q->any_doubted; tile++) {
        const float patch = b->patch_norms[tile * b->band + q->row];
        const vec norms = vec_load(b->tile_norms + tile * width + q->column);
        const unsigned with_terms = patch > 0 ? vec_true_lanes(norms > 0) : 0;
        later[count] = (uint8_t)tile;
        if (vec_true_lanes(patch * norms >= average) & q->any_doubted)
            add_tile(b, q, tile, with_terms, form);
        else
            count += (with_terms & q->any_doubted) != 0;
    }
    q->cycles += TILE_CYCLES * (double)tile;
    for (int i = 0; i < count && q->any_doubted; i++)
        add_tile(b, q, later[i],
                 vec_true_lanes(vec_load(b->tile_norms + later[i] * width + q->column) > 0), form);
}

SPECIALIZED ivec lanes_in(unsigned bits)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    return (((ivec){0} + (int32_t)bits) >> lane & 1) != 0;
}

/* The S from which the error is within 1e-3 S. Part of the error follows the summed products of
 * the norms. It is larger where the tiles' products do not cancel, most of all if they are equal,
 * and that shows in the planes' sums. Each of those counts by its largest factor in G. */
SPECIALIZED vec need_at(const struct gradient_block *b, ptrdiff_t at, vec products, int side)
{
    static const float SMALL[] = {1, 0.5F, 0.5F, 1}, LARGE[] = {1.2F, 0.7F, 0.7F, 0.3F, 0.3F, 1};
    static const float LARGE_5X5[] = {1.2F, 0.7F, 0.7F, 0.6F, 0.6F, 1};
    const float *factors = side == 4 ? SMALL : b->kind->kernel == 3 ? LARGE : LARGE_5X5;
    vec sums = {0};
    UNROLL
    for (int y = 0; y < side; y++) {
        vec row = {0};
        UNROLL
        for (int x = 0; x < side; x++)
            row += factors[x] *
                   vec_abs(vec_load(b->planes.first + (y * side + x) * b->planes.stride + at));
        sums += factors[y] * row;
    }
    return side == 4 ? 3e-4F * products + 3e-4F * sums : 1.3e-4F * products + 2.4e-4F * sums;
}

/* The earlier chunks' sum is no larger than the whole S either. Their errors are independent, so
 * each chunk may draw on it, over the root of their number. */
SPECIALIZED void find_doubts(const struct gradient_block *b, struct inquiry *q, ptrdiff_t at,
                             int taps, float borrowed)
{
    q->any_doubted = 0;
    UNROLL
    for (int tap = 0; tap < taps; tap++) {
        vec known = vec_abs(vec_load(b->results.first + tap * b->results.stride + at));
        if (b->adds)
            known = vec_at_least(
                known,
                borrowed * vec_abs(vec_load(b->sums.memory + tap * b->sums.tap_stride + at)));
        q->doubted[tap] = vec_true_lanes(known < q->need);
        q->any_doubted |= q->doubted[tap];
    }
}

SPECIALIZED bool mend_results(const struct gradient_block *b, struct form form)
{
    const int side = form.tile + form.kernel - 1, taps = form.kernel * form.kernel;
    const double SHARE = 0.4; /* Of a plain sum's time. With the transforms, that is as fast. */
    const ptrdiff_t width = b->sums.panel->width, rows = range_size(b->sums.channels);
    const int64_t terms = max64(b->tiles * form.tile * form.tile, 256);
    const double allowance = SHARE * 0.5 * (double)(terms * taps * rows * width) / LANES;
    const float borrowed = 1 / sqrtf((float)b->chunks);
    struct inquiry q;
    q.cycles = 0;
    for (q.row = 0; q.row < rows; q.row++)
        for (q.column = 0; q.column < width; q.column += LANES) {
            const ptrdiff_t at = q.row * width + q.column;
            q.products = vec_load(b->planes.first + b->planes.stride * side * side + at);
            q.need = need_at(b, at, q.products, side);
            if (vec_true_lanes(~(q.products < 0x1p100F)) || q.cycles > allowance)
                return false;
            find_doubts(b, &q, at, taps, borrowed);
            if (!q.any_doubted)
                continue;
            UNROLL
            for (int tap = 0; tap < taps; tap++)
                q.sums[tap] = q.sizes[tap] = (vec){0};
            inquire(b, &q, form);
            for (int tap = 0; tap < taps && q.any_doubted; tap++) {
                float *result = b->results.first + tap * b->results.stride + at;
                vec_store(result,
                          vec_select(lanes_in(q.doubted[tap]), q.sums[tap], vec_load(result)));
            }
        }
    return true;
}

static bool mend(const struct gradient_block *b)
{
    if (b->kind->kernel == 5)
        return mend_results(b, (struct form){2, 5});
    return b->kind->tile == 4 ? mend_results(b, (struct form){4, 3})
                              : mend_results(b, (struct form){2, 3});
}

const struct gradient_kernels ISA_SYMBOL(gradient_kernels) = {measure, mend};
