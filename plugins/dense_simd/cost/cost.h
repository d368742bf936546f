/* The cost model, in cycles of a core that starts two FMAs in each, however long that takes. It has
 * to rank the kernels inside a network, where a layer's weights come from memory and not from a
 * cache. */
#pragma once

#include "../../common/simd/blocking.h"
#include "../../common/util.h"
#include "constants.h"

#include <math.h>

/* The manual promises under 16 MB of scratch a thread, and lists and alignment need some of
 * that. */
enum { MOST_SCRATCH_BYTES = 12 << 20 };
/* A filter pass's share of that for partial sums. The rest is for its transforms and copies. */
enum { PARTIAL_SUMS_BYTES = MOST_SCRATCH_BYTES / 3 };

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* Multiplying `rows` by `vectors` of columns over `depth`, in register tiles. */
static inline double product_cycles(const double *costs, const struct blocking *b, double rows,
                                    double vectors, double depth)
{
    const double FMAS_PER_CYCLE = 2;
    const double FMA_LATENCY = 4; /* A tile of fewer rows waits for its sums. */

    const double tiles = ceil(rows / b->tile_rows), stores = costs[COST_STORE] * rows;
    return vectors * (fmax(rows, FMA_LATENCY * tiles) * depth / FMAS_PER_CYCLE + stores +
                      costs[COST_TILE_START] * tiles);
}

/* Work that reads `bytes` of weights `passes` times. They stay in L2 if they take under half. */
static inline double with_weight_traffic(const double *costs, const struct blocking *b,
                                         double cycles, double bytes, double passes)
{
    const double memory_rate = costs[COST_MEMORY_BYTES] * b->passes,
                 l3_rate = costs[COST_L3_BYTES] * b->passes;
    const double again = bytes < (double)b->l2 / 2 ? 0
                         : bytes < (double)b->l3   ? bytes / l3_rate
                                                   : bytes / memory_rate;
    const double traffic = bytes / memory_rate + (passes - 1) * again;
    return fmax(cycles, traffic) + costs[COST_UNHIDDEN] * fmin(cycles, traffic);
}

/* Reading or writing a filter in the caller's layout, and `floats` in ours. */
static inline double packing_cycles(const struct blocking *b, double filter_floats, double floats)
{
    /* Estimates for a float. A transposition runs at about the speed of memory, 4 bytes in 0.6
     * cycles. Ours, once it leaves L3, is fetched and written back, which takes twice that. */
    const double TRANSPOSED = 0.6, CACHED = 0.5, UNCACHED = 1.2;
    const bool leaves_l3 = floats > 0.75 * (double)floats_in(b->l3);
    return TRANSPOSED * filter_floats + (leaves_l3 ? UNCACHED : CACHED) * floats;
}

/* The cycles for a survey, which makes four passes over that many weights. */
static inline double survey_cycles(const struct blocking *b, double floats)
{
    return 5 * floats / b->lanes;
}

/* The clock matters only against the core's estimate for conversions. */
static inline double nanoseconds(double cycles)
{
    const double GHZ = 3;
    return cycles / GHZ;
}

/* Work as a grid of tasks: blocks of pixels or tiles, by shares of the panels. */
struct split {
    int64_t blocks, shares;
};

/* The time for a grid of equal tasks, as a fraction of their total. */
static inline double makespan(struct split split, int threads)
{
    const int64_t tasks = split.blocks * split.shares;
    return (double)ceil_div(tasks, threads) / (double)tasks;
}

/* A product to be split. Sizes count floats. */
struct workload {
    int64_t rows, row_in, row_out;
    int64_t weights, panels;
    int threads;
};

/* With 64 tiles to each panel, fetching it is paid off, and the rows' offsets take only 6 KB. */
enum { MOST_BLOCK_ROWS = 384 };

/* Splits a product into tasks. Each block but the last gets `*block` rows. */
struct split split_rows(const struct blocking *b, const struct workload *workload, int64_t *block);
