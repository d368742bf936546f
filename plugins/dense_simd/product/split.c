#include "cost.h"

/* Weights that stay in L2 leave the block free to be small, so that its output stays there too.
 * Otherwise the block fills L2, and the weights pass by as seldom as they can. */
struct split split_rows(const struct blocking *b, const struct workload *w, int64_t *block)
{
    /* In tiles: a block that pays for a panel's fetch, and the least that is worth a thread. */
    enum { SMALLEST_BLOCK = 8, TILES_PER_THREAD = 4 };
    /* From this many blocks on, one more or less costs a thread little. */
    enum { BLOCKS_PER_THREAD = 4 };
    const int64_t tile = b->tile_rows, threads = w->threads;
    const bool streams = w->weights > floats_in(b->weights);
    const int64_t floats = max64(1, w->row_in + (streams ? 0 : w->row_out));
    const int64_t most = clamp64(floats_in(streams ? b->input : b->block) / floats,
                                 min64(SMALLEST_BLOCK * tile, 64), MOST_BLOCK_ROWS / tile * tile);
    struct split split = {ceil_div(w->rows, most), 1};
    if (split.blocks < BLOCKS_PER_THREAD * threads && threads > 1) {
        if (streams || w->rows < TILES_PER_THREAD * tile * threads)
            split.shares = min64(w->panels, threads);
        split.blocks = round_up(split.blocks, threads / split.shares);
    }
    *block = round_up(ceil_div(w->rows, split.blocks), tile);
    split.blocks = ceil_div(w->rows, *block);
    return split;
}
