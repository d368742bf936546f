#include "bytes.h"

#include "../../common/simd/bytes.h"

/* Calls body(arguments..., at, count) on whole bvecs, with a constant count, and then on the rest.
 */
#define EACH_BVEC(length, body, ...)                               \
    do {                                                           \
        int64_t done = 0;                                          \
        for (; done + BYTE_LANES <= (length); done += BYTE_LANES)  \
            body(__VA_ARGS__, done, BYTE_LANES);                   \
        if (done < (length))                                       \
            body(__VA_ARGS__, done, (int)((length) % BYTE_LANES)); \
    } while (0)

/* Turns bytes into reals from 0 to 255, in the zipped order. */
SPECIALIZED void spread_reals(bvec bytes, int flip, vec reals[4])
{
    ivec lanes[4];
    bytes_spread(bytes ^ (uint8_t)flip, lanes);
    UNROLL
    for (int j = 0; j < 4; j++)
        reals[j] = __builtin_convertvector(lanes[j], vec);
}

/* ---- binary ---- */

/* In the output's units, a sum is a * a_factor + b * b_factor + shift. */
struct combination {
    struct byte_rows a, b, out;
    float a_factor, b_factor, shift;
    struct rounding rounding;
};

SPECIALIZED void operand(const struct byte_rows *rows, int64_t at, int count, vec reals[4])
{
    spread_reals(rows->is_constant ? bytes_splat(*rows->memory)
                                   : bytes_load(rows->memory + at, count),
                 rows->form.flip, reals);
}

SPECIALIZED void combine(const struct combination *c, bool multiplies, int64_t at, int count)
{
    vec a[4], b[4];
    operand(&c->a, at, count, a);
    operand(&c->b, at, count, b);
    UNROLL
    for (int j = 0; j < 4; j++)
        a[j] = multiplies ? (a[j] - (float)c->a.form.zero_point) *
                                (b[j] - (float)c->b.form.zero_point) * c->a_factor
                          : vec_fma(a[j], vec_splat(c->a_factor),
                                    vec_fma(b[j], vec_splat(c->b_factor), vec_splat(c->shift)));
    bytes_store(c->out.memory + at, bytes_round(a, &c->rounding), 0, count);
}

static bool may_tie(float factor)
{
    return factor * 256 == floorf(factor * 256);
}

/* ONNX Runtime's QLinearAdd adds the zero point before it rounds, and so does this, to give the
 * same bytes. But ONNX has it the other way, which shows where sums can lie exactly halfway. */
static void binary(const struct byte_block *block, opd_binary function)
{
    const struct byte_form a = block->a.form, b = block->b.form, out = block->out.form;
    const int64_t columns = block->columns;
    struct combination c = {block->a,
                            block->b,
                            block->out,
                            (function == OPD_MUL ? a.scale * b.scale : a.scale) / out.scale,
                            (function == OPD_SUB ? -b.scale : b.scale) / out.scale,
                            .rounding = rounding_to(out)};
    c.shift = -(c.a_factor * (float)a.zero_point + c.b_factor * (float)b.zero_point);
    if (function != OPD_MUL && !may_tie(c.a_factor) && !may_tie(c.b_factor)) {
        c.shift += (float)out.zero_point;
        c.rounding.high += (float)out.zero_point;
        c.rounding.zero_point = (wvec){0};
    }
    for (int64_t row = 0; row < block->rows; row++) {
        c.a.memory = block->a.memory + row * c.a.stride;
        c.b.memory = block->b.memory + row * c.b.stride;
        c.out.memory = block->out.memory + row * c.out.stride;
        if (function == OPD_MUL)
            EACH_BVEC(columns, combine, &c, true);
        else
            EACH_BVEC(columns, combine, &c, false);
    }
}

/* ---- lookup ---- */

#if defined(VEC_AVX2) || defined(VEC_AVX512)
/* A shuffle looks up 16 entries by an index's low bits, or gives 0 if the index is negative. So for
 * each half of the table, the index steps down by 16 until it is, and the shuffles on the way add
 * up the differences between one 16 entries and the next. */
struct table {
    bvec differences[16];
};

SPECIALIZED void table_load(struct table *table, const uint8_t *entries)
{
    for (ptrdiff_t i = 15; i >= 0; i--)
        table->differences[i] = (bvec)vec_load_quads((const float *)(entries + 16 * i), 0);
    for (int i = 15; i > 0; i--)
        table->differences[i] ^= i % 8 ? table->differences[i - 1] : (bvec){0};
}

SPECIALIZED bvec table_find(const struct table *table, bvec bytes)
{
    bvec found[2] = {{0}, {0}};
    xvec index[] = {(xvec)bytes, (xvec)(bytes ^ 0x80)};
    UNROLL
    for (int i = 0; i < 16; i++) {
        const int half = i % 2;
        found[half] ^=
            (bvec)X86_INT(shuffle_epi8)((xvec)table->differences[8 * half + i / 2], index[half]);
        index[half] = X86_INT(subs_epi8)(index[half], (xvec)bytes_splat(16));
        KEEP_ORDER(found[half]);
    }
    return found[0] ^ found[1];
}
#else
struct table {
    uint8_t entries[256];
};

SPECIALIZED void table_load(struct table *table, const uint8_t *entries)
{
    memcpy(table->entries, entries, sizeof table->entries);
}

SPECIALIZED bvec table_find(const struct table *table, bvec bytes)
{
    bvec found = {0};
#if defined(VEC_NEON)
    UNROLL
    for (int first = 0; first < 256; first += 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4(table->entries + first), bytes - (uint8_t)first);
#else
    for (int i = 0; i < BYTE_LANES; i++)
        found[i] = table->entries[bytes[i]];
#endif
    return found;
}
#endif

SPECIALIZED void look_up(const struct table *table, uint8_t *to, const uint8_t *from, int64_t at,
                         int count)
{
    bytes_store(to + at, table_find(table, bytes_load(from + at, count)), 0, count);
}

static void lookup(const struct byte_block *block)
{
    const struct byte_block b = *block;
    struct table table;
    table_load(&table, b.b.memory);
    for (int64_t row = 0; row < b.rows; row++)
        EACH_BVEC(b.columns, look_up, &table, b.out.memory + row * b.out.stride,
                  b.a.memory + row * b.a.stride);
}

/* ---- Pooling and resizing ---- */

SPECIALIZED void pool(const struct windows *w, const struct byte_ends *e, int64_t pixel,
                      const struct rounding *rounding, int64_t at, int count)
{
    const bvec flip = bytes_splat(e->from.flip);
    bvec largest = {0};
    ivec sums[4] = {{0}, {0}, {0}, {0}}, lanes[4];
    for (int64_t z = 0; z < w->taps[OPD_D]; z++)
        for (int64_t y = 0; y < w->taps[OPD_H]; y++) {
            const uint8_t *row =
                e->in + pixel * w->in_step + z * w->tap_step[OPD_D] + y * w->tap_step[OPD_H] + at;
            for (int64_t x = 0; x < w->taps[OPD_W]; x++) {
                const bvec tap = bytes_load(row + x * w->tap_step[OPD_W], count) ^ flip;
                largest = bytes_max(largest, tap);
                bytes_spread(tap, lanes);
                UNROLL
                for (int j = 0; j < 4; j++)
                    sums[j] += lanes[j];
            }
        }
    const float factor = w->scale > 0 ? e->from.scale / (e->to.scale * (float)(1 / w->scale)) : 0;
    vec averages[4];
    UNROLL
    for (int j = 0; j < 4; j++)
        averages[j] = factor * __builtin_convertvector(
                                   sums[j] - (int)volume(w->taps) * e->from.zero_point, vec);
    bytes_store(e->out + pixel * w->out_step + at,
                rounding ? bytes_round(averages, rounding) : largest ^ flip, 0, count);
}

static void maximum(const struct windows *windows, const struct byte_ends *ends)
{
    const struct windows w = *windows;
    const struct byte_ends e = *ends;
    for (int64_t pixel = 0; pixel < w.pixels; pixel++)
        EACH_BVEC(w.channels, pool, &w, &e, pixel, NULL);
}

static void average(const struct windows *windows, const struct byte_ends *ends)
{
    const struct windows w = *windows;
    const struct byte_ends e = *ends;
    const struct rounding rounding = rounding_to(e.to);
    for (int64_t pixel = 0; pixel < w.pixels; pixel++)
        EACH_BVEC(w.channels, pool, &w, &e, pixel, &rounding);
}

SPECIALIZED void blend_vector(const struct blend *b, const struct byte_ends *e, int64_t pixel,
                              const struct rounding *rounding, int64_t at, int count)
{
    const struct share *columns = b->columns[pixel];
    uint8_t *out = e->out + pixel * b->channels + at;
    if (b->row_count == 1 && columns[1].weight == 0) {
        bytes_store(out, bytes_load(e->in + b->rows->at + columns->at + at, count), 0, count);
        return;
    }
    vec sums[4] = {{0}, {0}, {0}, {0}}, reals[4];
    for (const struct share *row = b->rows; row < b->rows + b->row_count; row++)
        for (int i = 0; i < 2 && (!i || columns[i].weight != 0); i++) {
            spread_reals(bytes_load(e->in + row->at + columns[i].at + at, count), e->from.flip,
                         reals);
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[j] = vec_fma(reals[j] - (float)e->from.zero_point,
                                  vec_splat(row->weight * columns[i].weight), sums[j]);
        }
    bytes_store(out, bytes_round(sums, rounding), 0, count);
}

static void blend(const struct blend *blend, const struct byte_ends *ends)
{
    const struct blend b = *blend;
    const struct byte_ends e = *ends;
    const struct rounding rounding = rounding_to(e.to);
    for (int64_t pixel = 0; pixel < b.pixels; pixel++)
        EACH_BVEC(b.channels, blend_vector, &b, &e, pixel, &rounding);
}

/* ---- Transposition ---- */

/* Runs of a bvec each, as many as 16 bytes have elements. Perfect shuffles transpose each square.
 */
SPECIALIZED void transpose_strip(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from,
                                 ptrdiff_t from_stride, int width)
{
    const int side = 16 / width, rounds = width == 1 ? 4 : 3;
    bvec runs[2][16];
    UNROLL
    for (int i = 0; i < side; i++)
        runs[0][i] = bytes_load(from + i * from_stride, BYTE_LANES);
    UNROLL
    for (int round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < side; i++)
            runs[~round & 1][i] =
                bytes_zip(runs[round & 1][i / 2], runs[round & 1][side / 2 + i / 2], width, i % 2);
    }
    UNROLL
    for (int i = 0; i < side; i++) {
        UNROLL
        for (int first = 0; first < BYTE_LANES; first += 16)
            bytes_store(to + (first / width + i) * to_stride, runs[rounds & 1][i], first, 16);
    }
}

SPECIALIZED void transpose_block(struct byte_block b, int width)
{
    const int64_t tall = BYTE_LANES / width, wide = 16 / width;
    const ptrdiff_t to_stride = b.out.stride * width, from_stride = b.a.stride * width;
    if (b.rows < tall || b.columns < wide) {
        for (int64_t column = 0; column < b.columns; column++)
            for (int64_t row = 0; row < b.rows; row++)
                memcpy(b.out.memory + row * to_stride + column * width,
                       b.a.memory + column * from_stride + row * width, (size_t)width);
        return;
    }
    for (int64_t i = 0; i < b.rows; i += tall) /* The last strips overlap those before. */
        for (int64_t j = 0; j < b.columns; j += wide) {
            const int64_t row = min64(i, b.rows - tall), column = min64(j, b.columns - wide);
            transpose_strip(b.out.memory + row * to_stride + column * width, to_stride,
                            b.a.memory + column * from_stride + row * width, from_stride, width);
        }
}

/* Between a picture's planes and its pixels. With a constant count the compiler finds shuffles. */
SPECIALIZED void interleave(uint8_t *restrict to, const uint8_t *restrict from, ptrdiff_t plane,
                            int64_t pixels, int channels)
{
    for (int64_t i = 0; i < pixels; i++) {
        UNROLL
        for (int c = 0; c < channels; c++)
            to[i * channels + c] = from[c * plane + i];
    }
}

static void transpose(const struct byte_block *block, int width)
{
    const struct byte_block b = *block;
    if (width == 2) {
        transpose_block(b, 2);
        return;
    }
    UNROLL
    for (int channels = 3; channels <= 4; channels++)
        if (b.columns == channels && b.out.stride == channels) {
            interleave(b.out.memory, b.a.memory, b.a.stride, b.rows, channels);
            return;
        }
    transpose_block(b, 1);
}

/* ---- To and from floats ---- */

/* Four vectors in order. The lanes past `count` are 0. */
SPECIALIZED void load_reals(const float *from, int count, vec reals[4])
{
    UNROLL
    for (int j = 0; j < 4; j++)
        reals[j] = count > j * LANES
                       ? vec_load_some(from + j * VEC_STEP, (int)min64(LANES, count - j * LANES))
                       : (vec){0};
}

SPECIALIZED void take_in(vec low[4], vec high[4], const float *values, int64_t at, int count)
{
    vec x[4];
    load_reals(values + at, count, x);
    UNROLL
    for (int j = 0; j < 4; j++) {
        low[j] = vec_select(x[j] < low[j], x[j], low[j]);
        high[j] = vec_select(x[j] > high[j], x[j], high[j]);
    }
}

/* The range holds 0 from the start, so the lanes past the end do no harm. */
static void widen_range(float range[2], const float *values, int64_t count)
{
    vec low[4] = {{0}, {0}, {0}, {0}}, high[4] = {{0}, {0}, {0}, {0}};
    EACH_BVEC(count, take_in, low, high, values);
    const vec lows = vec_min(vec_min(low[0], low[1]), vec_min(low[2], low[3]));
    const vec highs = vec_max(vec_max(high[0], high[1]), vec_max(high[2], high[3]));
    for (int i = 0; i < LANES; i++) {
        range[0] = lows[i] < range[0] ? lows[i] : range[0];
        range[1] = highs[i] > range[1] ? highs[i] : range[1];
    }
}

/* It divides, as ONNX does: multiplying by the inverse would move the ties. */
SPECIALIZED void quantize_vector(uint8_t *to, const float *from, float scale,
                                 const struct rounding *rounding, int64_t at, int count)
{
    vec x[4];
    load_reals(from + at, count, x);
    UNROLL
    for (int j = 0; j < 4; j++)
        x[j] /= scale;
    bytes_store(to + at, bytes_round_in_order(x, rounding), 0, count);
}

static void quantize(uint8_t *to, const float *from, int64_t count, struct byte_form form)
{
    const struct rounding rounding = rounding_to(form);
    EACH_BVEC(count, quantize_vector, to, from, form.scale, &rounding);
}

static void dequantize(float *restrict to, const uint8_t *restrict from, int64_t count,
                       struct byte_form form)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = (float)((from[i] ^ form.flip) - form.zero_point) * form.scale;
}

const struct byte_kernels ISA_SYMBOL(byte_kernels) = {
    binary, lookup, maximum, average, blend, transpose, widen_range, quantize, dequantize};
