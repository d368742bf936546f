/* The portable vector layer: LANES floats, on the compiler's vector extensions. Arithmetic and
 * comparisons are C's operators. Intrinsics appear only here, where the compiler needs telling.
 *
 * Defining VEC_GENERIC_LANES turns the intrinsics off, so that any machine can test any width. */
#ifndef COMMON_VEC_H
#define COMMON_VEC_H

#include "../util.h"
#include "isa.h"

#include <string.h>

#if defined(VEC_GENERIC_LANES)
#define LANES VEC_GENERIC_LANES
#define VEC_NAME "generic"
#elif defined(__AVX512F__)
#define VEC_AVX512
#define LANES 16
#define VEC_NAME "avx512"
#define X86(operation) _mm512_##operation##_ps
#elif defined(__AVX2__) && defined(__FMA__)
#define VEC_AVX2
#define LANES 8
#define VEC_NAME "avx2"
#define X86(operation) _mm256_##operation##_ps
#elif defined(__SSE2__)
#define LANES 4
#define VEC_NAME "baseline"
#define X86(operation) _mm_##operation##_ps
#elif defined(__aarch64__)
#define VEC_NEON
#define LANES 4
#define VEC_NAME "neon"
#else
#define LANES 4
#define VEC_NAME "baseline"
#endif

#if defined(VEC_AVX2) || defined(VEC_AVX512)
#include <immintrin.h>
#elif defined(X86)
#include <xmmintrin.h>
#elif defined(VEC_NEON)
#include <arm_neon.h>
#endif

#if defined(VEC_NEON) || LANES == 16
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif
#define VEC_STEP ((ptrdiff_t)LANES) /* For offsets. */

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES))); /* Also a comparison's result. */
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef double dvec __attribute__((vector_size(8 * LANES))); /* For the totals of long sums. */
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4)));

SPECIALIZED vec vec_splat(float value)
{
    return value - (vec){0}; /* Adding would lose the sign of -0. */
}

SPECIALIZED vec vec_load(const float *from)
{
    return *(const unaligned_vec *)from;
}

SPECIALIZED void vec_store(float *to, vec value)
{
    *(unaligned_vec *)to = value;
}

/* The first `count` lanes, where 0 < count <= LANES. Memory beyond them is not touched. */
SPECIALIZED vec vec_load_first(const float *from, int count)
{
#if defined(VEC_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(VEC_AVX2)
    return _mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
    vec value = {0};
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < count)
            value[i] = from[i];
    return value;
#endif
}

/* AVX2 has a masked store too, but on AMD's processors it is slower than this. */
SPECIALIZED void vec_store_first(float *to, vec value, int count)
{
#if defined(VEC_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
#else
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < count)
            to[i] = value[i];
#endif
}

/* For a body that serves both whole vectors, with the constant LANES, and the last part of one. */
SPECIALIZED vec vec_load_some(const float *from, int count)
{
    return count == LANES ? vec_load(from) : vec_load_first(from, count);
}

SPECIALIZED void vec_store_some(float *to, vec value, int count)
{
    if (count == LANES)
        vec_store(to, value);
    else
        vec_store_first(to, value, count);
}

/* a * b + c */
SPECIALIZED vec vec_fma(vec a, vec b, vec c)
{
#if defined(VEC_AVX2) || defined(VEC_AVX512)
    return X86(fmadd)(a, b, c);
#elif defined(VEC_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

SPECIALIZED vec vec_select(ivec mask, vec yes, vec no)
{
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* Bit i is lane i of a comparison's result. */
SPECIALIZED unsigned vec_true_lanes(ivec mask)
{
#if defined(VEC_AVX512)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(X86)
    return (unsigned)X86(movemask)((vec)mask);
#elif defined(VEC_NEON)
    return vaddvq_u32((uint32x4_t)(mask & (ivec){1, 2, 4, 8}));
#else
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= (unsigned)mask[i] & 1U << i;
    return bits;
#endif
}

/* These two keep a NaN in `x`. On x86 that takes having it as the second operand. */
SPECIALIZED vec vec_at_least(vec x, vec low)
{
#if defined(X86)
    return X86(max)(low, x);
#elif defined(VEC_NEON)
    return vmaxq_f32(low, x);
#else
    return vec_select(x < low, low, x);
#endif
}

SPECIALIZED vec vec_at_most(vec x, vec high)
{
#if defined(X86)
    return X86(min)(high, x);
#elif defined(VEC_NEON)
    return vminq_f32(high, x);
#else
    return vec_select(x > high, high, x);
#endif
}

/* These two keep a NaN in either. */
SPECIALIZED vec vec_max(vec a, vec b)
{
    return (vec)((ivec)vec_at_least(a, b) | (b != b)); /* NOLINT(misc-redundant-expression) */
}

SPECIALIZED vec vec_min(vec a, vec b)
{
    return (vec)((ivec)vec_at_most(a, b) | (b != b)); /* NOLINT(misc-redundant-expression) */
}

SPECIALIZED vec vec_sqrt(vec x)
{
#if defined(X86)
    return X86(sqrt)(x);
#elif defined(VEC_NEON)
    return vsqrtq_f32(x);
#else
    for (int i = 0; i < LANES; i++)
        x[i] = __builtin_sqrtf(x[i]);
    return x;
#endif
}

SPECIALIZED vec vec_clamp(vec x, float low, float high)
{
    return vec_at_most(vec_at_least(x, vec_splat(low)), vec_splat(high));
}

/* Lane i of the result is lane order[i] of `x`. */
SPECIALIZED vec vec_permute(vec x, ivec order)
{
#if defined(VEC_AVX512)
    return _mm512_permutexvar_ps((__m512i)order, x);
#elif defined(VEC_AVX2)
    return _mm256_permutevar8x32_ps(x, (__m256i)order);
#elif defined(VEC_NEON)
    return (vec)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(order * 0x04040404 + 0x03020100));
#else
    vec result = x;
    for (int i = 0; i < LANES; i++)
        result[i] = x[order[i]];
    return result;
#endif
}

/* Four floats from each of LANES / 4 places, `stride` apart. */
SPECIALIZED vec vec_load_quads(const float *from, ptrdiff_t stride)
{
#if defined(VEC_AVX512)
    vec value = _mm512_castps128_ps512(_mm_loadu_ps(from));
    value = _mm512_insertf32x4(value, _mm_loadu_ps(from + stride), 1);
    value = _mm512_insertf32x4(value, _mm_loadu_ps(from + 2 * stride), 2);
    return _mm512_insertf32x4(value, _mm_loadu_ps(from + 3 * stride), 3);
#elif defined(VEC_AVX2)
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)),
                                _mm_loadu_ps(from + stride), 1);
#else
    vec value;
    for (ptrdiff_t i = 0; i < LANES / 4; i++)
        memcpy((float *)&value + 4 * i, from + i * stride, 4 * sizeof(float));
    return value;
#endif
}

/* Shuffles each group of four lanes alike. Indices from LANES up are into `y`. */
#define QUAD_AT(n, a, b, c, d) (n) + (a), (n) + (b), (n) + (c), (n) + (d)
#if LANES == 4
#define QUADS(...) __VA_ARGS__
#elif LANES == 8
#define QUADS(...) __VA_ARGS__, QUAD_AT(4, __VA_ARGS__)
#else
#define QUADS(...) \
    __VA_ARGS__, QUAD_AT(4, __VA_ARGS__), QUAD_AT(8, __VA_ARGS__), QUAD_AT(12, __VA_ARGS__)
#endif
#ifdef __clang__
#define SHUFFLE_QUADS(x, y, ...) __builtin_shufflevector(x, y, QUADS(__VA_ARGS__))
#else
#define SHUFFLE_QUADS(x, y, ...) __builtin_shuffle(x, y, (ivec){QUADS(__VA_ARGS__)})
#endif

/* Lane i of the result is lane i ^ distance of `x`. The distance is a constant power of two. */
SPECIALIZED vec vec_swap_lanes(vec x, int distance)
{
    if (distance < 4)
        return distance == 1 ? SHUFFLE_QUADS(x, x, 1, 0, 3, 2) : SHUFFLE_QUADS(x, x, 2, 3, 0, 1);
    return vec_permute(x, (ivec){QUADS(0, 1, 2, 3)} ^ distance);
}

/* Transposes the 4x4 block in each group of four lanes. */
SPECIALIZED void vec_transpose_quads(vec rows[4])
{
    const vec low01 = SHUFFLE_QUADS(rows[0], rows[1], 0, LANES, 1, LANES + 1);
    const vec low23 = SHUFFLE_QUADS(rows[2], rows[3], 0, LANES, 1, LANES + 1);
    const vec high01 = SHUFFLE_QUADS(rows[0], rows[1], 2, LANES + 2, 3, LANES + 3);
    const vec high23 = SHUFFLE_QUADS(rows[2], rows[3], 2, LANES + 2, 3, LANES + 3);
    rows[0] = SHUFFLE_QUADS(low01, low23, 0, 1, LANES, LANES + 1);
    rows[1] = SHUFFLE_QUADS(low01, low23, 2, 3, LANES + 2, LANES + 3);
    rows[2] = SHUFFLE_QUADS(high01, high23, 0, 1, LANES, LANES + 1);
    rows[3] = SHUFFLE_QUADS(high01, high23, 2, 3, LANES + 2, LANES + 3);
}

/* sum + a * b, in the sum's own register. Left to choose among x86's three forms of FMA, GCC
 * shuffles a tile's sums between registers and loads operands several times over. */
SPECIALIZED vec vec_accumulate(vec sum, vec a, vec b)
{
#if defined(VEC_AVX2) || defined(VEC_AVX512)
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

/* The same for one float in all the lanes, which AVX-512 broadcasts within the instruction. */
SPECIALIZED vec vec_accumulate_from(vec sum, const float *a, vec b)
{
#if defined(VEC_AVX512)
    __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
    return sum;
#else
    return vec_accumulate(sum, vec_splat(*a), b);
#endif
}

/* Steps that are marked so stay in the order that they are written in. */
#if defined(X86)
#define KEEP_ORDER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define KEEP_ORDER(vector) ((void)0)
#endif

/* Hides where a pointer came from. Without this, the compiler turns a walk along a row into a
 * table of offsets, runs out of registers, and loads each offset from the stack. */
#define FORGET_ORIGIN(pointer) __asm__("" : "+r"(pointer))

/* Addresses a fixed step apart, visited in order. x86 can add 1, 2 or 3 steps to a base within
 * the instruction that uses the address, so only every fourth takes an instruction of its own. */
struct walk {
    const char *base;
    ptrdiff_t step, three_steps; /* In bytes. */
};

SPECIALIZED struct walk walk_by(ptrdiff_t bytes)
{
    return (struct walk){.step = bytes, .three_steps = 3 * bytes};
}

SPECIALIZED void walk_start(struct walk *walk, const void *base)
{
    walk->base = base;
    __asm__("" : "+r"(walk->base), "+r"(walk->step), "+r"(walk->three_steps));
}

/* For i = 0, 1, 2... in turn, each a constant. */
SPECIALIZED const float *walk_at(struct walk *walk, int i)
{
    if (i % 4)
        __asm__("" : "+r"(walk->base), "+r"(walk->step));
    else if (i)
        walk_start(walk, walk->base + 4 * walk->step);
    return (const float *)(walk->base + (i % 4 == 3 ? walk->three_steps : i % 4 * walk->step));
}

#endif
