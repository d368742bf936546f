/* Decides the shape of the tiles, the order in which they are visited, and the threads' tasks. */
#pragma once

#include "grid.h"
#include "strip.h"

/* The output is cut into blocks of rows, columns and channels. Within a block:
 *
 *     down: 1 4 7    keeps the rows that tiles share in the first-level cache.
 *           2 5 8
 *           3 6 9
 *
 *   across: 1 2 3    reads and writes memory in order, which is all that matters when a small
 *           4 5 6    filter meets tensors that are too large for the caches.
 *           7 8 9
 */
struct schedule {
    struct axis down, across;
    bool goes_across;
    bool prefetches_input, prefetches_output;
    int vectors, width; /* Of the widest tile. */
    /* The parts of the rows and columns are counted within one phase. */
    int64_t row_parts, column_parts, channel_parts;
    int64_t blocks, tasks;
    strip_kernel *kernels[MAX_TILE_WIDTH][EDGE_KINDS]; /* By width - 1. */
};

struct demands {
    const opd_conv_params *whole; /* The convolution that the sweep is all or a part of. */
    int threads;
    bool stages_input, keeps_channels_whole;
    struct blocking blocking;
    bool is_short; /* The input is in bf16. */
};

/* Whether a tile's lines would push each other out of the first-level cache, and a copy pays. */
bool schedule_gains_by_staging(const opd_conv_params *p, const struct demands *demands);
/* Whether there are kernels that read bf16 with this geometry. */
bool schedule_can_read_shorts(const opd_conv_params *p, const struct strip_kernels *kernels);
void schedule_make(struct schedule *schedule, const opd_conv_params *p,
                   const struct strip_kernels *kernels, const struct demands *demands);

struct block {
    int64_t image;
    struct segment rows, columns; /* Either may be empty. */
    struct range channels; /* Starts on a cache line, and has at least one or all there are. */
};

struct block schedule_block(const struct schedule *schedule, const opd_conv_params *p,
                            int64_t index);
/* No block has more rows, columns or channels than this one. */
struct block schedule_bounds(const struct schedule *schedule, const opd_conv_params *p);
