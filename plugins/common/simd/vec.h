/* The portable vector layer: LANES floats, on the compiler's vector extensions. Arithmetic and
 * comparisons are C's operators. One header for each instruction set has its intrinsics and its
 * sizes, and generic/primitives.h says what those operations do. Where this file or dot.h has a
 * definition under #ifndef, a set's header may have given its own. */
#pragma once

#include "isa.h"

#if defined(VEC_GENERIC_LANES) || !(defined(__SSE2__) || defined(__aarch64__))
#include "generic/generic.h"
#elif defined(__AVX512F__)
#include "x86/avx512.h"
#elif defined(__AVX2__) && defined(__FMA__)
#include "x86/avx2.h"
#elif defined(__SSE2__)
#include "x86/sse2.h"
#else
#include "arm/neon.h"
#endif

#define VEC_STEP ((ptrdiff_t)LANES) /* For offsets. */
enum { TILE_SUMS = TILE_ROWS * TILE_VECTORS };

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

/* These two keep a NaN in either. */
SPECIALIZED vec vec_max(vec a, vec b)
{
    return (vec)((ivec)vec_at_least(a, b) | (b != b)); /* NOLINT(misc-redundant-expression) */
}

SPECIALIZED vec vec_min(vec a, vec b)
{
    return (vec)((ivec)vec_at_most(a, b) | (b != b)); /* NOLINT(misc-redundant-expression) */
}

SPECIALIZED vec vec_clamp(vec x, float low, float high)
{
    return vec_at_most(vec_at_least(x, vec_splat(low)), vec_splat(high));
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

#ifndef vec_repeat
/* The 2 or 4 floats at `from`, over and over. */
SPECIALIZED vec vec_repeat(const float *from, int count)
{
    vec x;
    for (int i = 0; i < LANES; i++)
        x[i] = from[i % count];
    return x;
}
#endif

#ifndef vec_accumulate
/* sum + a * b, in the sum's own register. */
#define vec_accumulate(sum, a, b) vec_fma(a, b, sum)
#endif

#ifndef vec_accumulate_from
/* The same with the one float at `a` in all the lanes. */
#define vec_accumulate_from(sum, a, b) vec_accumulate(sum, vec_splat(*(a)), b)
#endif

#ifndef KEEP_ORDER
/* Steps that are marked so stay in the order that they are written in. */
#define KEEP_ORDER(vector) ((void)0)
#endif

#ifndef VEC_PASSES
#define VEC_PASSES 1 /* How many turns this processor's units take over a vector. */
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
