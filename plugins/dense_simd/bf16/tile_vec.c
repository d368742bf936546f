#include "tile.h"

#include "../../common/simd/dot.h"

#if defined(VEC_AVX512)
#define BF16_NAME "avx512_bf16"
#else
#define BF16_NAME "bf16 emulated"
#endif

SPECIALIZED vec spread(const float *from)
{
    return (vec)unit_splat((const char *)from);
}

SPECIALIZED vec term(vec sum, vec x, vec w, bool is_half)
{
#if defined(VEC_AVX512)
    if (is_half)
        __asm__("vdpbf16ps %t2, %t1, %t0" : "+v"(sum) : "v"(x), "v"(w));
    else
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
#else
    (void)is_half;
    sum += (vec)((uvec)x & 0xffff0000) * (vec)((uvec)w & 0xffff0000);
    return sum + (vec)((uvec)x << 16) * (vec)((uvec)w << 16);
#endif
}

SPECIALIZED vec term_from(vec sum, const float *from, vec w)
{
#if defined(VEC_AVX512)
    __asm__("vdpbf16ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(w), "m"(*(const char(*)[4])from));
    return sum;
#else
    return term(sum, spread(from), w, false);
#endif
}

#include "../product/tile_loops.h"

typedef uint16_t halves __attribute__((vector_size(4 * LANES)));

/* All of `low`, and then all of `high`. */
SPECIALIZED halves rounded(vec low, vec high)
{
    halves both;
#if defined(VEC_AVX512)
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(low), "v"(high));
#else
    enum { MAGNITUDE = INT32_MAX, INFINITE = 0x7f800000, SMALLEST = 0x00800000, QUIET = 1 << 22 };
    for (int i = 0; i < 2 * LANES; i++) {
        const uint32_t bits = ((uvec)(i < LANES ? low : high))[i % LANES], size = bits & MAGNITUDE;
        both[i] = (uint16_t)((size > INFINITE   ? bits | QUIET
                              : size < SMALLEST ? bits - size
                                                : bits + 0x7fff + (bits >> 16 & 1)) >>
                             16);
    }
#endif
    return both;
}

SPECIALIZED vec interleaved(halves x)
{
#if defined(VEC_AVX512)
    const uvec lane = {QUADS(0, 1, 2, 3)};
    return (vec)_mm512_permutexvar_epi16((__m512i)(lane | (lane + LANES) << 16), (__m512i)x);
#else
    halves pairs;
    for (int i = 0; i < 2 * LANES; i++)
        pairs[i] = x[i / 2 + i % 2 * LANES];
    return (vec)pairs;
#endif
}

/* What a row has left, up to a vector. */
SPECIALIZED vec load_rest(const float *from, int64_t left)
{
    return left > 0 ? vec_load_first(from, (int)min64(left, LANES)) : (vec){0};
}

static void round_along(struct rows rows, float *to, ptrdiff_t pitch)
{
    const int64_t whole = rows.length / (2 * VEC_STEP) * 2 * VEC_STEP, rest = rows.length - whole;
    for (int64_t r = 0; r < rows.count; r++, to += pitch) {
        const float *row = rows.from + rows.at[r];
        for (int64_t c = 0; c < whole; c += 2 * VEC_STEP)
            vec_store(to + c / 2, (vec)rounded(vec_load(row + c), vec_load(row + c + LANES)));
        if (rest)
            vec_store(to + whole / 2, (vec)rounded(load_rest(row + whole, rest),
                                                   load_rest(row + whole + LANES, rest - LANES)));
    }
}

SPECIALIZED vec load_column(const struct rows *rows, int64_t r, int64_t c)
{
    if (r == rows->count || rows->at[r] == ZERO_ROW)
        return (vec){0};
    return vec_load_some(rows->from + rows->at[r] + c, (int)min64(LANES, rows->length - c));
}

static void round_across(struct rows rows, float *to, ptrdiff_t pitch)
{
    for (int64_t r = 0; r < rows.count; r += 2, to += pitch)
        for (int64_t c = 0; c < rows.length; c += LANES)
            vec_store(to + c,
                      interleaved(rounded(load_column(&rows, r, c), load_column(&rows, r + 1, c))));
}

const struct bf16_kernels ISA_SYMBOL(bf16_kernels) = {BF16_NAME, multiply, round_along,
                                                      round_across};
