/* The cost model's constants, in the cycles of cost.h unless they are said to be factors. */
#pragma once

#include <opdock/plugin.h>

enum cost_constant {
    COST_TILE_START, /* To load a tile's addresses and its first sums, for each vector of its width.
                      */
    COST_STORE,      /* To finish and store a vector of sums. */
    COST_MEMORY_BYTES,  /* What a core draws from memory in a cycle. */
    COST_L3_BYTES,      /* The same from L3. */
    COST_UNHIDDEN,      /* The share of the shorter of work and traffic that prefetching leaves. */
    COST_ONE_VECTOR,    /* A factor: a tile of one vector waits for its loads. */
    COST_NARROW_LINES,  /* A factor for narrow groups, if each vector is a line of its own. */
    COST_FOLDED,        /* A factor for the folded tile. */
    COST_PIXEL,         /* To list a pixel of direct convolution, for each panel. */
    COST_PLANAR_PIXEL,  /* What a pixel takes more if its input lies in planes. */
    COST_REGION,        /* To start on a region, for each panel of each block. */
    COST_PRODUCT_START, /* To start one of Winograd's products, for each vector of its width. */
    COST_FILTER_LINE,   /* To transform a line of one plane of the weights. */
    COST_PIXEL_ADDRESSES, /* To find one pixel of a patch and one of a tile. */
    COST_TILE_ADDRESSES,  /* To find a flat tile and its patch. */
    COST_SKIPPING_PIXELS, /* A factor for a transform that reads every second pixel. */
    COST_PLANE,           /* To load and store a vector of one plane in a transform. */
    COST_SQUARE_SIDE,     /* That plane's additions, for each pixel of the patch's side. */
    COST_FLAT_SIDE,       /* The same in a flat tile. */
    COST_SPILL,           /* For a float of a plane that has left L2. */
    COST_GUARD_VECTOR,    /* To add a vector to a pixel's norms. */
    COST_GUARD_PIXEL,     /* To total those. */
    COST_GUARD_RAGGED,    /* More for a last vector that is not whole. */
    COST_GUARD_STRIP,     /* To start a strip. */
    COST_PAIRED,          /* A factor on the paired product's loop. */
    COST_PAIRED_VECTOR,   /* To stage a vector for that. */
    COST_PAIRED_ROW,      /* To stage a row. */
    COST_PAIRED_FINISH,   /* To finish a vector of its sums. */
    COST_STEM_ROW,        /* To start a stem's product. */
    COST_STEM_SORT,       /* A factor on sorting its input into lines. */
    COST_STEM_TILE,       /* To store one tile of a stem's Winograd. */
    COST_COUNT
};

/* For processors and precisions that nothing has been fitted to. They were chosen by hand on a Zen
 * 3 and a Zen 4. */
static const double estimated_costs[COST_COUNT] = {
    [COST_TILE_START] = 8,      [COST_STORE] = 1,
    [COST_MEMORY_BYTES] = 6,    [COST_L3_BYTES] = 20,
    [COST_UNHIDDEN] = 0.25,     [COST_ONE_VECTOR] = 1.6,
    [COST_NARROW_LINES] = 2.4,  [COST_FOLDED] = 1.05,
    [COST_PIXEL] = 0,           [COST_PLANAR_PIXEL] = 6,
    [COST_REGION] = 0,          [COST_PRODUCT_START] = 20,
    [COST_FILTER_LINE] = 3,     [COST_PIXEL_ADDRESSES] = 4,
    [COST_TILE_ADDRESSES] = 80, [COST_SKIPPING_PIXELS] = 1.6,
    [COST_PLANE] = 1.2,         [COST_SQUARE_SIDE] = 0.35,
    [COST_FLAT_SIDE] = 0.15,    [COST_SPILL] = 0.25,
    [COST_GUARD_VECTOR] = 1.2,  [COST_GUARD_PIXEL] = 3,
    [COST_GUARD_RAGGED] = 7,    [COST_GUARD_STRIP] = 300,
    [COST_PAIRED] = 1,          [COST_PAIRED_VECTOR] = 4,
    [COST_PAIRED_ROW] = 12,     [COST_PAIRED_FINISH] = 4,
    [COST_STEM_ROW] = 60,       [COST_STEM_SORT] = 1,
    [COST_STEM_TILE] = 45};

/* Those for a problem: the ini file's, or what bench/costs.py has fitted, or else the estimates. */
const double *costs_for(const opd_setup *setup);
