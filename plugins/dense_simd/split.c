#include "cost.h"

/* Weights that stay in L2 leave the block free to be small, so that its output stays there too.
 * Otherwise the block fills L2, and the weights pass by as seldom as they can. */
struct split split_rows(const struct workload *w, int64_t *block)
{
    const bool streams = w->weights * (int64_t)sizeof(float) > 192 << 10;
    const int64_t floats = max64(1, w->row_in + (streams ? 0 : w->row_out));
    const int64_t bytes = streams ? 256 << 10 : 128 << 10;
    const int64_t most = clamp64(bytes / (floats * (int64_t)sizeof(float)), 48, MOST_BLOCK_ROWS);
    struct split split = {ceil_div(w->rows, most), 1};
    if (split.blocks < (int64_t)4 * w->threads && w->threads > 1) {
        if (streams || w->rows < (int64_t)24 * w->threads)
            split.shares = min64(w->panels, w->threads);
        split.blocks = round_up(split.blocks, w->threads / split.shares);
    }
    *block = round_up(ceil_div(w->rows, split.blocks), 6);
    split.blocks = ceil_div(w->rows, *block);
    return split;
}
