#include "micro.h"

#include "../common/vec.h"

/* What is constant in one kernel. */
struct shape {
    int taps;   /* Across; 0 for any number. */
    int stride; /* Across; 0 for any. */
    int width;
    bool padded;
};

enum { MAX_TAPS = 7 };

/* Bit j says whether column `first` + j is real. */
SPECIALIZED uint32_t column_mask(struct range real, int64_t first)
{
    return (uint32_t)((UINT64_C(1) << clamp64(real.end - first, 0, 32)) -
                      (UINT64_C(1) << clamp64(real.begin - first, 0, 32)));
}

SPECIALIZED void add_taps(vec *sums, const float *input, ptrdiff_t step, const float *filter,
                          uint32_t real, struct shape shape)
{
    vec weights[MAX_TAPS];
    UNROLL
    for (ptrdiff_t k = 0; k < shape.taps; k++)
        weights[k] = vec_load(filter + k * LANES);
    UNROLL
    for (int j = 0; j < (shape.width - 1) * shape.stride + shape.taps; j++) {
        if (j && j % 3 == 0) {
            input += 3 * step;
            FORGET_ORIGIN(input);
        }
        if (shape.padded && __builtin_expect(!(real >> j & 1), 0))
            continue;
        const vec x = vec_load(input + j % 3 * step);
        UNROLL
        for (int t = 0; t < shape.width; t++) {
            const int k = j - t * shape.stride;
            if (k >= 0 && k < shape.taps)
                sums[t] = vec_fma(x, weights[k], sums[t]);
        }
    }
}

SPECIALIZED void add_row_by_chunks(vec *sums, const struct strip *s, const float *input,
                                   const float *filter, struct shape shape)
{
    int64_t k = 0;
    UNROLL
    for (shape.taps = 5; shape.taps > 0; shape.taps -= 2)
        for (; k + shape.taps <= s->taps_across; k += shape.taps)
            add_taps(sums, input + k * s->in_column, s->in_column, filter + k * LANES,
                     column_mask(s->real_columns, k), shape);
}

SPECIALIZED void add_row_by_taps(vec *sums, const struct strip *s, const float *input,
                                 const float *filter, struct shape shape)
{
    for (int64_t k = 0; k < s->taps_across; k++) {
        const vec weight = vec_load(filter + k * LANES);
        UNROLL
        for (int t = 0; t < shape.width; t++) {
            const int64_t j = k + t * s->stride_across;
            if (!shape.padded || (j >= s->real_columns.begin && j < s->real_columns.end))
                sums[t] = vec_fma(vec_load(input + j * s->in_column), weight, sums[t]);
        }
    }
}

SPECIALIZED void store_sums(const struct strip *s, vec *sums, float *output, int width)
{
    if (s->clamps) {
        UNROLL
        for (int t = 0; t < width; t++)
            sums[t] = vec_clamp(sums[t], s->low, s->high);
    }
    UNROLL
    for (int t = 0; t < width; t++) {
        vec_store(output, sums[t]);
        output += s->out_column;
        FORGET_ORIGIN(output);
    }
}

SPECIALIZED void prefetch(const float *at, ptrdiff_t step, int count)
{
    UNROLL
    for (int j = 0; j < count; j++) {
        if (j && j % 3 == 0) {
            at += 3 * step;
            FORGET_ORIGIN(at);
        }
        __builtin_prefetch(at + j % 3 * step);
    }
}

SPECIALIZED void run_strip(const struct strip *strip, struct shape shape)
{
    const struct strip s = *strip;
    const uint32_t real = column_mask(s.real_columns, 0);
    const ptrdiff_t filter_row = (shape.taps ? shape.taps : s.taps_across) * LANES;
    for (int64_t y = 0; y < s.rows; y++) {
        const int64_t top = y * s.stride_down, first = max64(s.real_rows.begin - top, 0);
        const int64_t rows = min64(s.real_rows.end - top, s.taps_down) - first;
        const float *filter = s.filter + first * filter_row;
        const float *inrow = s.input + (top + first) * s.in_row;
        float *outrow = s.output + y * s.out_row;
        for (int64_t next = 0; next < s.channels; next += LANES, filter += s.taps_down * filter_row) {
            const int64_t c = min64(next, s.channels - LANES);
            vec sums[MAX_STRIP_WIDTH];
            const vec start = s.bias ? vec_load(s.bias + c) : vec_splat(0);
            UNROLL
            for (int t = 0; t < shape.width; t++)
                sums[t] = start;
            const float *input = inrow + c, *weights = filter;
            for (int64_t k = rows; k > 0; k--, input += s.in_row, weights += filter_row) {
                if (shape.taps)
                    add_taps(sums, input, s.in_column, weights, real, shape);
                else if (shape.stride)
                    add_row_by_chunks(sums, &s, input, weights, shape);
                else
                    add_row_by_taps(sums, &s, input, weights, shape);
            }
            if (next & 8) {
                if (s.pf_in) {
                    prefetch(input + s.pf_in - s.in_row, s.in_column, shape.width * shape.stride + 2);
                    if (shape.stride == 2)
                        prefetch(input + s.pf_in, s.in_column, shape.width * shape.stride + 2);
                }
            } else if (s.pf_out)
                prefetch(outrow + c + s.pf_out, s.out_column, shape.width);
            store_sums(&s, sums, outrow + c, shape.width);
        }
    }
}

#define FOR_EACH_WIDTH(X, taps, stride) \
    X(taps, stride, 1) X(taps, stride, 2) X(taps, stride, 3) X(taps, stride, 4) \
    X(taps, stride, 5) X(taps, stride, 6) X(taps, stride, 7) X(taps, stride, 8)
#define FOR_EACH_FAMILY(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1) X(0, 1) X(0, 2) X(0, 0)

#define DEFINE(taps, stride, width) \
    static void inner_##taps##_##stride##_##width(const struct strip *strip) \
    { \
        run_strip(strip, (struct shape){taps, stride, width, false}); \
    } \
    static void edge_##taps##_##stride##_##width(const struct strip *strip) \
    { \
        run_strip(strip, (struct shape){taps, stride, width, true}); \
    }
#define DEFINE_FAMILY(taps, stride) FOR_EACH_WIDTH(DEFINE, taps, stride)
FOR_EACH_FAMILY(DEFINE_FAMILY)

#define LIST(taps, stride, width) {inner_##taps##_##stride##_##width, edge_##taps##_##stride##_##width},
#define LIST_FAMILY(taps, stride) {taps, stride, {FOR_EACH_WIDTH(LIST, taps, stride)}},
static const struct family {
    int taps, stride;
    strip_kernel *kernels[MAX_STRIP_WIDTH][2];
} families[] = {FOR_EACH_FAMILY(LIST_FAMILY)};

static strip_kernel *pick(int64_t taps, int64_t stride, int width, bool has_padding)
{
    const struct family *family = families;
    while ((family->taps && family->taps != taps) || (family->stride && family->stride != stride))
        family++;
    return family->kernels[width - 1][has_padding];
}

SPECIALIZED void stage_vector(const struct staging *s, const float *from, float *to, ivec order, bool whole)
{
    const vec floor = vec_splat(s->relu ? 0 : -__builtin_inff());
    for (int64_t x = 0; x < s->columns; x++, from += s->from_column, to += s->to_column) {
        vec pixel = whole ? vec_load(from) : vec_load_first(from, (int)s->in_channels);
        if (s->multiplier > 1 || whole)
            pixel = vec_permute(pixel, order);
        vec_store(to, vec_at_least(pixel, floor));
    }
}

static void stage(const struct staging *staging)
{
    const struct staging s = *staging;
    for (int64_t c = s.channels.begin; c < s.channels.end; c += LANES) {
        const int64_t first = clamp64(c / s.multiplier, 0, s.in_channels - LANES);
        ivec order = {0};
        for (int64_t i = 0, source = c / s.multiplier, m = c % s.multiplier; i < LANES; i++) {
            order[i] = (int32_t)min64(source - first, LANES - 1);
            if (++m == s.multiplier) {
                m = 0;
                source++;
            }
        }
        for (int64_t y = 0; y < s.rows; y++) {
            const float *from = s.from + y * s.from_row + first;
            float *to = s.to + y * s.columns * s.to_column + (c - s.channels.begin);
            if (s.in_channels >= LANES)
                stage_vector(&s, from, to, order, true);
            else
                stage_vector(&s, from, to, order, false);
        }
    }
}

const struct depthwise_micro ISA_SYMBOL(depthwise_micro) = {VEC_NAME, LANES, pick, stage};
