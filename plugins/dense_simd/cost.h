/* The cost model, in cycles of a core that starts two FMAs in each. It has to rank the kernels
 * inside a network, where a layer's weights come from memory and not from a cache. */
#ifndef DENSE_SIMD_COST_H
#define DENSE_SIMD_COST_H

#include "../common/util.h"

#include <math.h>

enum { L2_BYTES = 512 << 10, MOST_SCRATCH_BYTES = 12 << 20 };

/* Multiplying `rows` by `vectors` of columns over `depth`, in tiles of up to six rows. Low tiles
 * wait for their sums, and each tile has to start and to store. */
static inline double product_cycles(double rows, double vectors, double depth)
{
    const double tiles = ceil(rows / 6);
    return vectors * (fmax(rows, 4 * tiles) * depth / 2 + rows + 8 * tiles);
}

/* Work that reads `bytes` of weights `passes` times. Prefetching hides most of the shorter of the
 * two times. */
static inline double with_weight_traffic(double cycles, double bytes, double passes)
{
    const double MEMORY_BYTES_PER_CYCLE = 6, L3_BYTES_PER_CYCLE = 20, L3_BYTES = 16 << 20;
    const double again = bytes < L2_BYTES / 2.0 ? 0
                         : bytes < L3_BYTES     ? bytes / L3_BYTES_PER_CYCLE
                                                : bytes / MEMORY_BYTES_PER_CYCLE;
    const double traffic = bytes / MEMORY_BYTES_PER_CYCLE + (passes - 1) * again;
    return fmax(cycles, traffic) + 0.25 * fmin(cycles, traffic);
}

/* Reading or writing a filter in the caller's layout, and `floats` in ours. */
static inline double packing_cycles(double filter_floats, double floats)
{
    return 0.6 * filter_floats + (floats > 3e6 ? 1.2 : 0.5) * floats;
}

static inline double nanoseconds(double cycles)
{
    return cycles / 3;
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

enum { MOST_BLOCK_ROWS = 384 };

/* Each block but the last has `*block` rows. */
struct split split_rows(const struct workload *workload, int64_t *block);

#endif
