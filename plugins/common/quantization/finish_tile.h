/* finish.h's arithmetic, on sums that are in registers. For *_vec.c files. */
#pragma once

#include "../simd/bytes.h"
#include "finish.h"

/* What up to four vectors of neighbouring channels need: real = sum * scale + shift. */
struct terms {
    ivec start[4];       /* Sums start from this, which makes up for the input's zero point. */
    ivec filter_zero[4]; /* As s8. */
    vec scale[4], shift[4];
    vec residual_scale;
    ivec residual_flip;
    struct rounding rounding;
    struct pixels residual, output; /* From the first of the channels. */
    int channels;
};

SPECIALIZED vec reals_of(ivec x)
{
    return __builtin_convertvector(x, vec);
}

SPECIALIZED ivec ints_load_some(const int32_t *from, int lanes)
{
    return (ivec)vec_load_some((const float *)from, lanes);
}

/* The steps are in ONNX Runtime's order. One different rounding spreads through a whole network. */
static inline void find_vector_terms(struct terms *t, const struct finish *f, int v, int64_t at,
                                     int lanes)
{
    const opd_desc *filter = f->filter;
    const bool varies = filter->quant_count > 1;
    const vec scale = varies && filter->scales ? vec_load_some(filter->scales + at, lanes)
                                               : vec_splat((float)opd_scale(filter, 0));
    const ivec bias = f->bias ? ints_load_some((const int32_t *)f->bias + at, lanes) : (ivec){0};
    const uvec start = (uvec)ints_load_some(f->filter_sums + at, lanes) *
                       (uint32_t)(f->input_offset - f->input.zero_point);
    const ivec fits = (bias <= f->largest_bias) & (bias >= -f->largest_bias);
    const ivec whole = f->real_bias ? (ivec){0} : f->output.dtype == OPD_S32 ? bias : bias & fits;
    t->start[v] = (ivec)(start + (uvec)whole);
    t->filter_zero[v] = varies && filter->zero_points
                            ? ints_load_some(filter->zero_points + at, lanes)
                            : (ivec){0} + opd_zero_point(filter, 0);
    t->filter_zero[v] += filter->dtype == OPD_U8 ? INT8_MIN : 0;
    t->scale[v] = scale * f->input.scale / f->before;
    t->shift[v] = (f->real_bias ? (vec)bias / f->before : reals_of(bias - whole) * t->scale[v]) -
                  f->residual.form.scale * (float)f->residual.form.zero_point;
}

static inline void find_terms(struct terms *t, const struct finish *f, int64_t first, int channels)
{
    for (int v = 0; v * LANES < channels; v++)
        find_vector_terms(t, f, v, first + v * VEC_STEP, (int)min64(LANES, channels - v * LANES));
    t->residual_scale = vec_splat(f->residual.form.scale);
    t->residual_flip = (ivec){0} + f->residual.form.flip;
    t->rounding = rounding_to(f->output.form);
    t->residual = f->residual;
    t->output = f->output;
    if (t->residual.memory)
        t->residual.memory += first * (int64_t)opd_element_bytes(t->residual.dtype);
    t->output.memory += first * (int64_t)opd_element_bytes(t->output.dtype);
    t->channels = channels;
}

SPECIALIZED vec add_byte_residual(const struct terms *t, vec x, int64_t pixel, int v, int lanes)
{
    const char *at = t->residual.memory + pixel * t->residual.pitch + v * VEC_STEP;
    const ivec stored = bytes_to_ints((const uint8_t *)at, lanes) ^ t->residual_flip;
    return vec_fma(reals_of(stored), t->residual_scale, x);
}

/* Whether finish_quickly will do. Only AVX-512 stores part of a vector at no cost. */
static inline bool can_finish_quickly(const struct finish *f, int channels)
{
    return f->is_quick && (channels % LANES == 0 || (LANES == 16 && !f->residual.memory));
}

/* `sums` has `vectors` for each of `rows` pixels. The rows that fill a bvec are rounded at once. */
SPECIALIZED void finish_quickly(const struct terms *t, const ivec *sums, const int64_t *pixels,
                                int rows, int vectors, bool has_residual)
{
    const int together = 4 / vectors, width = vectors * LANES;
    char *const output = t->output.memory;
    const ptrdiff_t pitch = t->output.pitch;
    UNROLL
    for (int first = 0; first < rows; first += together) {
        vec x[4];
        UNROLL
        for (int j = 0; j < 4; j++) {
            const int row = first + j / vectors, v = j % vectors;
            if (row >= rows || j >= together * vectors) {
                x[j] = x[0];
                continue;
            }
            x[j] = vec_fma(reals_of(sums[row * vectors + v]), t->scale[v], t->shift[v]);
            if (has_residual)
                x[j] = add_byte_residual(t, x[j], pixels[row], v, LANES);
        }
        const bvec bytes = bytes_round_in_order(x, &t->rounding);
        UNROLL
        for (int i = 0; i < together; i++)
            if (first + i < rows)
                bytes_store(output + pixels[first + i] * pitch, bytes, i * width,
                            LANES == 16 ? t->channels : width);
    }
}

/* For a finish that `is_real`, on whole vectors. */
SPECIALIZED void finish_as_reals(const struct terms *t, const ivec *sums, const int64_t *pixels,
                                 int rows, int vectors)
{
    const struct pixels residual = t->residual, output = t->output;
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const ptrdiff_t at = v * (ptrdiff_t)sizeof(vec);
            vec x = reals_of(sums[r * vectors + v]) * t->scale[v] + t->shift[v];
            if (residual.memory)
                x = vec_fma(vec_load((float *)(residual.memory + pixels[r] * residual.pitch + at)),
                            t->residual_scale, x);
            vec_store((float *)(output.memory + pixels[r] * output.pitch + at), x);
        }
    }
}

SPECIALIZED vec real_at(const struct terms *t, ivec sum, int64_t pixel, int v, int lanes)
{
    const vec x = reals_of(sum) * t->scale[v] + t->shift[v];
    if (t->residual.dtype != OPD_F32)
        return t->residual.memory ? add_byte_residual(t, x, pixel, v, lanes) : x;
    const float *residual = (const float *)(t->residual.memory + pixel * t->residual.pitch);
    return vec_fma(vec_load_some(residual + v * VEC_STEP, lanes), t->residual_scale, x);
}

SPECIALIZED void store_real(const struct terms *t, vec x, int64_t pixel, int v, int lanes)
{
    char *out = t->output.memory + pixel * t->output.pitch;
    if (opd_element_bytes(t->output.dtype) == sizeof(float))
        vec_store_some((float *)out + v * VEC_STEP, x, lanes);
    else
        bytes_store(out + v * VEC_STEP, bytes_round_in_order((vec[]){x, x, x, x}, &t->rounding), 0,
                    lanes);
}

/* Any case, from sums in memory, which it overwrites. An activation takes them all at once. */
static __attribute__((noinline, unused)) void finish_slowly(const struct finish *f,
                                                            const struct terms *t, ivec *sums,
                                                            const int64_t *pixels, int64_t rows)
{
    const int whole = t->channels / LANES, rest = t->channels % LANES, vectors = whole + (rest > 0);
    for (int64_t row = 0, i = 0; t->output.dtype != OPD_S32 && row<rows; row++, i += rest> 0) {
        for (int v = 0; v < whole; v++, i++)
            sums[i] = (ivec)real_at(t, sums[i], pixels[row], v, LANES);
        if (rest)
            sums[i] = (ivec)real_at(t, sums[i], pixels[row], whole, rest);
    }
    if (f->activation)
        f->activate(&(struct epilogue_block){1, rows * vectors * LANES, sums, sums,
                                             .activation = f->activation});
    for (int64_t i = 0; f->after != 1 && i < rows * vectors; i++)
        sums[i] = (ivec)((vec)sums[i] * f->after);
    for (int64_t row = 0; row < rows; row++, sums += vectors) {
        for (int v = 0; v < whole; v++)
            store_real(t, (vec)sums[v], pixels[row], v, LANES);
        if (rest)
            store_real(t, (vec)sums[whole], pixels[row], whole, rest);
    }
}
