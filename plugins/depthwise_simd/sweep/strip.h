/* The microkernels. One computes a tile, a few neighbouring outputs of one row over a range of
 * channels, and then steps on, down or across, to the next tile of its strip. They know only
 * channels-last pixels with no dilation. Strides in the two images count bytes. */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

enum { MAX_TILE_WIDTH = 14 }; /* It divides the widths of the maps of a 224x224 picture. */

/* For each cache line of a tile's channels, from channel c, prefetches one line for each column:
 * `offset` + c * `spread` + column * `step` bytes from the tile's start. */
struct lookahead {
    ptrdiff_t offset, spread, step; /* A step of 0 turns it off. */
};

struct strip {
    /* The first tile's first tap that is in a real row. Its column may lie in the padding. */
    const char *input;
    ptrdiff_t in_row, in_column;
    int64_t rows;              /* Of the filter, leaving out those that meet only padding. */
    struct range real_columns; /* Counted from `input`. The others are not read. */

    char *output;
    bool short_out; /* It is in bf16. Only the kernels that read bf16 can write it. */
    ptrdiff_t out_column;
    int64_t tiles;
    ptrdiff_t in_advance, out_advance; /* From one tile to the next. */

    int64_t channels;        /* Whole groups of vectors. */
    const float *filter;     /* [vector][row][tap][lane], at the first of `rows`. */
    ptrdiff_t filter_vector; /* From one vector to the next. */
    const float *bias;

    int64_t taps, stride; /* Along a row. */
    enum ending { CLAMP_NOTHING, CLAMP_BELOW, CLAMP_BOTH, SWISH /* Needs `short_out`. */ } ending;
    float low, high;
    struct lookahead in_ahead, out_ahead; /* `out_ahead` works only while `in_ahead` is on. */
};

typedef void strip_kernel(const struct strip *strip);

/* Which of a tile's columns are padding. LEFT, RIGHT and BOTH mean exactly taps / 2 of them, as
 * the usual "same" padding gives, and have that compiled in. */
enum edge { INNER, LEFT, RIGHT, BOTH, MASKED, EDGE_KINDS };

struct tile_shape {
    int vectors;          /* In a group: 1 or 2. */
    int64_t taps, stride; /* In a kernel's own shape, 0 means any. */
    enum edge edge;
    int width;
    bool is_short; /* The input is in bf16. */
};

struct strip_kernels {
    const char *name;
    int lanes;
    /* Fills a zeroed table, by width - 1 and by edge, with the most specialized kernels for the
     * rest of the shape. Returns the greatest width, or 0 if none has that shape. */
    int (*list)(struct tile_shape shape, strip_kernel *(*table)[EDGE_KINDS]);
};

ISA_DECLARE(struct strip_kernels, strip_kernels);
