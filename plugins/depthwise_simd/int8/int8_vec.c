#include "../../common/quantization/finish_tile.h"
#include "../../common/simd/dot.h"
#include "int8.h"

enum { USUAL_TAPS = 9 };

/* Past the last tap the weights are 0, and any input will do. */
SPECIALIZED void add_unit(ivec sums[4], const uint8_t *in, const ptrdiff_t *taps, int64_t left,
                          const char *weights, bool words)
{
    const bvec zero = {0}, a = bytes_load(in + taps[0], BYTE_LANES);
    const bvec b = left > 1 ? bytes_load(in + taps[1], BYTE_LANES) : zero;
    ivec units[4];
    if (words) {
        UNROLL
        for (int j = 0; j < 4; j++)
            units[j] = (ivec)bytes_zip(bytes_zip(a, b, 1, j / 2), zero, 1, j % 2);
    } else {
        bytes_interleave(a, b, left > 2 ? bytes_load(in + taps[2], BYTE_LANES) : zero,
                         left > 3 ? bytes_load(in + taps[3], BYTE_LANES) : zero, units);
    }
    UNROLL
    for (int j = 0; j < 4; j++) {
        const ivec w = ints_load(weights + j * sizeof w);
        sums[j] = words ? dot_words(sums[j], units[j], w) : dot(sums[j], units[j], w);
    }
}

SPECIALIZED void add_window(ivec sums[4], const uint8_t *in, const ptrdiff_t *taps, int64_t count,
                            const char *weights, bool words)
{
    const int depth = words ? 2 : 4;
    if (count == USUAL_TAPS) {
        UNROLL
        for (int tap = 0; tap < USUAL_TAPS; tap += depth, weights += 4 * sizeof(ivec))
            add_unit(sums, in, taps + tap, USUAL_TAPS - tap, weights, words);
        return;
    }
    for (; count >= depth; count -= depth, taps += depth, weights += 4 * sizeof(ivec))
        add_unit(sums, in, taps, depth, weights, words);
    if (count)
        add_unit(sums, in, taps, count, weights, words);
}

struct chunk {
    struct terms terms;
    ivec start[4]; /* These three are zipped. */
    vec scale[4], shift[4];
    const uint8_t *in;
    const char *weights;
};

static void finish_in_order(const struct finish *f, const struct terms *t, const ivec zipped[4],
                            int64_t pixel)
{
    ivec sums[4];
    for (int quad = 0; quad < LANES; quad++)
        memcpy((int32_t *)sums + 4L * quad, (const int32_t *)&zipped[quad % 4] + quad / 4 * 4L,
               4 * sizeof(int32_t));
    finish_slowly(f, t, sums, &pixel, 1);
}

SPECIALIZED void run_chunk(const struct byte_band *band, const struct chunk *c, int64_t tap_count,
                           bool is_quick, bool words)
{
    const struct byte_band b = *band;
    const int channels = c->terms.channels;
    const ptrdiff_t pitch = c->terms.output.pitch;
    const char *const weights = c->weights;
    char *out = c->terms.output.memory + b.first_pixel * pitch;
    ptrdiff_t usual[USUAL_TAPS]; /* A copy that no store can change stays in registers. */
    if (tap_count == USUAL_TAPS)
        memcpy(usual, b.taps, sizeof usual);
    for (int64_t row = 0; row < b.rows; row++) {
        const uint8_t *in = c->in + row * b.row_step;
        for (int64_t x = 0; x < b.columns; x++, in += b.pixel_step, out += pitch) {
            ivec sums[4] = {c->start[0], c->start[1], c->start[2], c->start[3]};
            add_window(sums, in, tap_count == USUAL_TAPS ? usual : b.taps, tap_count, weights,
                       words);
            if (!is_quick) {
                finish_in_order(b.finish, &c->terms, (ivec[]){sums[0], sums[1], sums[2], sums[3]},
                                b.first_pixel + row * b.columns + x);
                continue;
            }
            vec reals[4];
            UNROLL
            for (int j = 0; j < 4; j++)
                reals[j] = vec_fma(reals_of(sums[j]), c->scale[j], c->shift[j]);
            bytes_store(out, bytes_round(reals, &c->terms.rounding), 0, channels);
        }
    }
}

SPECIALIZED void run_band(const struct byte_band *b, bool words)
{
    const int64_t units = ceil_div(b->tap_count, words ? 2 : 4);
    const bool is_quick = b->finish->is_quick && !b->finish->residual.memory;
    struct chunk c = {.in = b->in, .weights = b->weights};
    for (int64_t first = 0; first < b->channels; first += BYTE_LANES) {
        find_terms(&c.terms, b->finish, first, (int)min64(BYTE_LANES, b->channels - first));
        for (ptrdiff_t j = 0; j < 4; j++) {
            c.start[j] = (ivec)vec_load_quads((const float *)c.terms.start + 4 * j, 16);
            c.scale[j] = vec_load_quads((const float *)c.terms.scale + 4 * j, 16);
            c.shift[j] = vec_load_quads((const float *)c.terms.shift + 4 * j, 16);
        }
        if (is_quick && b->tap_count == USUAL_TAPS)
            run_chunk(b, &c, USUAL_TAPS, true, words);
        else
            run_chunk(b, &c, b->tap_count, is_quick, words);
        c.in += BYTE_LANES;
        c.weights += units * 4 * (int64_t)sizeof(ivec);
    }
}

static void in_words(const struct byte_band *band)
{
    run_band(band, true);
}

static void native(const struct byte_band *band)
{
    if (DOT_DEPTH == 2)
        in_words(band);
    else
        run_band(band, false);
}

static void copy(uint8_t *to, const uint8_t *from, int64_t pixels, int64_t channels,
                 ptrdiff_t pitch, int flip)
{
    const int64_t runs = pitch == channels ? 1 : pixels, bytes = pixels / runs * channels;
    const int rest = (int)(bytes % BYTE_LANES);
    const bvec flips = bytes_splat(flip);
    for (int64_t run = 0; run < runs; run++, to += bytes, from += pitch) {
        int64_t i = 0;
        for (; i < bytes - rest; i += BYTE_LANES)
            bytes_store(to + i, bytes_load(from + i, BYTE_LANES) ^ flips, 0, BYTE_LANES);
        if (rest)
            bytes_store(to + i, bytes_load(from + i, rest) ^ flips, 0, rest);
    }
}

const struct byte_band_kernels ISA_SYMBOL(byte_band_kernels) = {
    DOT_NAME, LANES, DOT_DEPTH, DOT_OFFSET, native, in_words, copy};
