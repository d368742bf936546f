/* The guard of Winograd's forward pass, which names the outputs that need a plain sum.
 *
 * An output errs in proportion to its tile's whole patch, and its terms come from its own window
 * alone. It passes if survey.h's bound on that window is large enough beside the patch's norm. That
 * fails where the input is very sparse, as deep in a ResNet. Then the window's largest terms are
 * added up for each column, which usually settles it after a few.
 *
 * Norms are taken along a strip: tiles that lie side by side on one of a dilation's grids, and so
 * share the pixels where their patches overlap. */
#pragma once

#include "../winograd/tiling.h"
#include "survey.h"

enum { MOST_SPAN = MOST_PARTS * MOST_SIDE };

/* Positions count pixels of a strip's grid. */
struct guarded_axis {
    int span;               /* Of a tile's patches, in all its parts. */
    float gains[MOST_SPAN]; /* How much of a pixel's square reaches the square of an error. */
    int step;               /* From one tile to the next. */
};

struct tile_guard {
    const struct layer *layer;
    const struct tiling *tiling;
    struct guarded_axis axis[OPD_AXES];
    struct margin margin;
    float sure_ratio; /* What some terms must add up to, over the column's and the patch's norms. */
    /* The most terms that are worth adding up. Past that, a plain sum is quicker. */
    int most_terms;
    uint32_t every_stride; /* A bit for each position along a row at which an output lies. */
    ptrdiff_t pitch;       /* From one row of the scratch to the next. */
    uint8_t phase_of_tap[MOST_FILTER_TAPS];
};

enum { MOST_TERMS = 128 };

/* Plans for blocks of up to `tiles` tiles. The guard keeps `layer` and `tiling`. */
void tile_guard_plan(struct tile_guard *guard, const struct layer *layer,
                     const struct tiling *tiling, int64_t tiles);
int64_t tile_guard_scratch_floats(const struct tile_guard *guard);
/* The estimated cycles to guard one tile of ordinary data. */
double tile_guard_cycles(const struct layer *layer, const struct tiling *tiling);

/* The outputs of one phase of a tile that need a plain sum: a bit for each, column by column. A
 * tile that has too many to be worth transforming has ALL_DOUBTED in every phase. */
typedef uint64_t doubts;
#define ALL_DOUBTED UINT64_MAX

/* What the guard needs during one execution. */
struct guard_call {
    const struct tile_guard *guard;
    struct survey survey;
    float reach;
    const float *in, *bias; /* The bias may be NULL. */
    doubts *doubts;         /* By tile and phase. */
    /* By output pixel. It starts as zeros, and gets a 1 for each doubt. */
    uint8_t *is_doubted;
};

void tile_guard_run(const struct guard_call *call, struct range tiles, float *scratch);

/* A strip's tiles are neighbours on their grid, so their numbers are a dilation apart. */
struct strip {
    struct corner corner;
    int64_t tiles, group;
    doubts *doubts;
};

struct strip_kernels {
    void (*judge)(const struct guard_call *call, const struct strip *strip, float *scratch);
};

ISA_DECLARE(struct strip_kernels, strip_kernels);
