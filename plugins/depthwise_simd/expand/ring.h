/* A pointwise expansion and the depthwise layer that reads it, for one panel of channels at a time.
 * Of the expanded image only the rows under the filter exist, in a ring that stays in cache:
 *
 *     ring[row % taps][padded column][vector][lane]
 */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

enum {
    PANEL_VECTORS = 2,
    EXPAND_SUMS = 12,
    SHORTEST_ROW = 16, /* Two of the expansion's smallest tiles, at one vector. */
    RING_TILE = 7,     /* Outputs at a time. It divides the widths that 224 is halved to. */
    SHORT_TILE = 4,    /* The same, in shorter rows. */
    DEPTH_TURN = 4,    /* Input channels at a time. */
    MOST_RING_TAPS = 5
};

/* One row of one panel. Weights have rows of `vectors`, by input channel or by tap. */
struct ring_row {
    int vectors;
    opd_activation activation; /* None, relu, relu6, swish or hard_swish. */
    const float *weights, *bias;
    int64_t pixels;
    ptrdiff_t pitch; /* Between the pixels that are not in the ring. */
    bool is_short; /* Those are in bf16, and so are an expansion's weights, in pairs of channels. */
};

struct ring_taps {
    int side;
    struct range rows, columns;
};

struct ring_kernels {
    /* The row has at least SHORTEST_ROW vectors, or just half as many. By `is_short`. */
    void (*expand[2])(const struct ring_row *row, const void *input, int64_t depth, float *ring);
    /* With 3 or 5 taps, at stride 1 or 2, for at least SHORT_TILE pixels. */
    void (*filter)(const struct ring_row *row, const float *const *ring, int taps, int stride,
                   void *output);
    /* One output, whose window starts at `column` of the ring, from some of the filter's taps. */
    void (*filter_part)(const struct ring_row *row, const float *const *ring, int64_t column,
                        const struct ring_taps *taps, void *output);
    void (*round)(void *shorts, const float *floats, int64_t count);
};

ISA_DECLARE(struct ring_kernels, ring_kernels);
