/* Takes a block of rows through some panels, in the layer's format. Direct convolution and matmul
 * both end here. */
#pragma once

#include "packed.h"

/* Pieces that share a pass over the panels: the 27 regions of 3x3x3. */
enum { MOST_PIECES = 32 };

enum { MOST_COPIED_ROWS = 24 };

/* What a plan needs of each worker's scratch, for blocks of up to `rows` with up to `runs` runs in
 * all. The places are in floats, and the staged rows come first. */
struct room {
    ptrdiff_t pitch, copy_pitch;
    int64_t copied_rows; /* How many rows are copied to f32 at a time. */
    ptrdiff_t copies, offsets, runs, notes, evidence, end;
};

struct room room_for(const struct layer *layer, int64_t rows, int64_t runs);

/* The block is pieces: products with just their rows, their runs in terms, and their input, which
 * is that of the first group. All their `out_at` lie end to end. */
struct block {
    const struct layer *layer;
    const struct panels *panels;
    const struct room *room;
    const float *packed;
    float *out;
    struct fusion fusion;
    bool streams; /* As in a product. */
    /* Each piece prefetches its own `ahead`. Otherwise the largest prefetches the next panel. */
    bool fetches_input;
    struct product *pieces;
    int count;
    struct range share;
    float *scratch;
};

/* It changes the pieces. */
void multiply_block(const struct block *block);
/* The estimated cycles to stage that many rows, with that share of their taps inside the input. */
double block_staging_cycles(const struct layer *layer, double rows, double inside);

/* ---- Between multiply.c and guarded.c ---- */

void multiply_guarded(const struct block *block);
/* Points the product at a panel and its outputs, and sets what it is to prefetch. */
void aim_at_panel(const struct block *block, int64_t index, bool is_largest, struct product *p);
/* A piece of up to MOST_COPIED_ROWS, as f32 in the scratch. Each term is where its weight is, and
 * if it `clears`, padding is zeros. */
struct product copy_rows(const struct block *block, struct product piece, bool clears);
