#include "../cost/cost.h"

/* In multiply-adds, for the thread that has the most tasks. */
static double slowest_thread(const struct workload *w, struct split split, int64_t block,
                             bool streams)
{
    /* Estimates: fetching a weight takes as long as so many rows' products with it do, and fetching
     * and staging an input as long as so many columns'. */
    const double ROWS = streams ? 12 : 4, COLUMNS = 8;
    const double weights =
        (double)w->weights / (double)w->panels * (double)ceil_div(w->panels, split.shares);
    return (double)ceil_div(split.blocks * split.shares, w->threads) *
           (((double)block + ROWS) * weights + COLUMNS * (double)(block * w->row_in));
}

/* Weights that stay in L2 leave the block free to be small, so that its output stays there too.
 * Otherwise the block fills L2, and the weights pass by as seldom as they can. Where that leaves
 * too few blocks for the threads, smaller ones would fetch the weights more often, and shares of
 * the panels would fetch the input more often. */
struct split split_rows(const struct blocking *b, const struct workload *w, int64_t *block)
{
    enum { SMALLEST_BLOCK = 8 }; /* In tiles: it pays for a panel's fetch. */
    /* From this many blocks on, one more or less costs a thread little. */
    enum { BLOCKS_PER_THREAD = 4 };
    const int64_t tile = b->tile_rows, threads = w->threads;
    const bool streams = w->weights > floats_in(b->weights);
    const int64_t floats = max64(1, w->row_in + (streams ? 0 : w->row_out));
    const int64_t most = clamp64(floats_in(streams ? b->input : b->block) / floats,
                                 min64(SMALLEST_BLOCK * tile, 64), MOST_BLOCK_ROWS / tile * tile);
    const int64_t fewest = ceil_div(w->rows, most);
    const bool are_few = fewest < BLOCKS_PER_THREAD * threads;
    struct split best = {0};
    double least = INFINITY;
    for (int64_t shares = 1; shares <= (are_few ? clamp64(w->panels, 1, threads) : 1); shares++) {
        const int64_t rows = round_up(
            ceil_div(w->rows, are_few ? round_up(fewest, threads / shares) : fewest), tile);
        const struct split split = {ceil_div(w->rows, rows), shares};
        const double time = slowest_thread(w, split, min64(rows, w->rows), streams);
        if (shares == 1 || time < least) {
            least = time;
            best = split;
            *block = rows;
        }
    }
    return best;
}
