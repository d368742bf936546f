/* A stem is a layer of a few input channels. Its sums are so short that finding each pixel's taps
 * would take as long as multiplying them. So a segment of each input row is first sorted into
 * lines, one for each channel and each phase of the stride, with zeros for the padding:
 *
 *     r0 g0 b0 r1 g1 b1 r2 g2 b2 ...   ->   0  r1 r3 ...      0  g1 g3 ...      0  b1 b3 ...
 *                                           r0 r2 r4 ...      g0 g2 g4 ...      b0 b2 b4 ...
 *
 * The inputs that one tap has for neighbouring outputs are then neighbours too. Padding is no term,
 * so weights that are not finite go to direct convolution. */
#pragma once

#include "../product/folded.h"
#include "../product/panels.h"

enum { MOST_STEM_CHANNELS = 4, MOST_STEM_STRIDE = 4, MOST_SEGMENT = 384 };
enum { MOST_LINES = 8 }; /* Those that one row of the input is dealt out to. */

struct lines {
    struct layer layer;
    struct panels panels; /* The plain weights'. */
    int64_t inner;        /* The channels that lie side by side in the input: all, or 1. */
    int64_t segments, segment;
    ptrdiff_t pitch, row; /* From line to line, and from one input row's lines to the next's. */
};

/* For `query`: declines what is no stem, and settles the layouts. */
opd_status lines_settle(opd_setup *setup);
/* For segments of up to `most` outputs. */
struct lines lines_plan(const opd_setup *setup, int64_t most);
/* The estimated cycles to stage one input row of a segment. */
double lines_staging_cycles(const struct lines *lines);

/* Some rows of one image, and the outputs along them. */
struct window {
    int64_t image;
    struct range rows, outputs;
};

/* Stages rows of the input, which may be padding.  */
void lines_stage(const struct lines *lines, const float *in, struct window window, float *to);
/* Lists the taps and channels of one row of the filter, as steps from `first` on. Returns the end
 * of the list. */
struct span *lines_list_row(const struct lines *lines, struct span first, struct span *steps);

/* A product of steps whose row i starts at in + i, and so has no `in_at`. It reads up to LINE_SLACK
 * floats past its last row.
 *
 * Where columns are few, a vector holds `fold` neighbouring rows, as folded.h's holds terms, and
 * each weight stands that many times. Otherwise the fold is 1, and the weights are a panel. */
struct line_product {
    struct product product;
    struct folding folding;
    /* Each tile prefetches its share of these rows of the input. */
    const float *ahead[MOST_STEM_CHANNELS * MOST_STEM_STRIDE];
    int ahead_count;
    ptrdiff_t ahead_step; /* For each row of the product. */
};

enum { LINE_SLACK = 32 };

struct line_kernels {
    void (*multiply)(const struct line_product *product);
};

ISA_DECLARE(struct line_kernels, line_kernels);

/* Deals a row out to `count` lines, one float to each in turn. */
struct sorting {
    const float *from;   /* The first float that is no padding. */
    struct range inside; /* Where those lie in the row. */
    int count;
    ptrdiff_t pitch;
};

struct line_sorter {
    void (*run)(const struct sorting *sorting, float *to);
};

ISA_DECLARE(struct line_sorter, line_sorter);
