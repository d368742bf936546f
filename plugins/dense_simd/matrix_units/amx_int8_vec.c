/* int8 on AMX. The panel is as for VNNI, so a step's two tiles of it are 2 KB together. The rows
 * are staged so that each tile of theirs is a kilobyte:
 *
 *     rows[16 of them][step][row][64 bytes]
 *
 * Zeros fill a row's last step, so it does not matter what follows the panel. */
#include "amx.h"

#include "../int8/sums.h"
#include "matrix_units.h"

static ptrdiff_t row_at(int64_t row, ptrdiff_t pitch)
{
    return (row & -AMX_ROWS) * pitch + (row & (AMX_ROWS - 1)) * AMX_ROW_BYTES;
}

/* Some rows of one tile. Each piece of a run ends where the run or the tile does. */
static void stage_rows(const struct staging *s, const uint8_t *in, int64_t rows, char *to)
{
    const bvec flip = bytes_splat(s->flip);
    const ptrdiff_t step = s->step;
    int filled = 0;
    for (int64_t run = 0; run < s->run_count; run++)
        for (int64_t done = 0, count = 0; done < s->run_bytes; done += count) {
            const uint8_t *from = in + s->runs[run] + done;
            count = min64(s->run_bytes - done, AMX_ROW_BYTES - filled);
            if (count == AMX_ROW_BYTES)
                for (int64_t r = 0; r < rows; r++)
                    ints_store(to + r * AMX_ROW_BYTES, ints_load(from + r * step) ^ (ivec)flip);
            else
                for (int64_t r = 0; r < rows; r++)
                    bytes_store(to + r * AMX_ROW_BYTES + filled,
                                bytes_load_first(from + r * step, (int)count) ^ flip, 0,
                                (int)count);
            filled = (filled + (int)count) % AMX_ROW_BYTES;
            to += filled ? 0 : AMX_BYTES;
        }
    for (int64_t r = 0; filled && r < rows; r++)
        bytes_store(to + r * AMX_ROW_BYTES + filled, (bvec){0}, filled, AMX_ROW_BYTES - filled);
}

static void stage(const struct staging *s)
{
    for (int64_t done = 0, count = 0; done < s->rows; done += count) {
        const int64_t row = s->first + done;
        count = min64(s->rows - done, AMX_ROWS - row % AMX_ROWS);
        stage_rows(s, s->in + done * s->step, count, s->to + row_at(row, s->pitch));
    }
}

static void sum_rows(const struct dots *d, int32_t *row_sums)
{
    const uint32_t EVEN_BYTES = 0x00ff00ff;
    for (int64_t row = 0; row < d->rows; row++) {
        const char *from = d->in + row_at(row, d->pitch);
        ivec sum = {0};
        for (int64_t unit = 0; unit < d->units; unit += LANES, from += AMX_BYTES) {
            const uvec x = (uvec)ints_load(from);
            sum += word_products((ivec)((x & EVEN_BYTES) + (x >> 8 & EVEN_BYTES)),
                                 (ivec){0} + 0x00010001);
        }
        row_sums[row] = sum_of_lanes(sum);
    }
}

/* A worker's scratch: the last block's sums, and what they need to be finished. */
struct waiting {
    ivec sums[BLOCK_ROWS * BLOCK_VECTORS];
    struct sink sinks[2]; /* This panel's, and the one before. */
    const struct sink *sink;
    int64_t first, rows, done;
};

static void finish_some(struct waiting *w, int64_t most)
{
    const int64_t done = w->done, rows = min64(most, w->rows - done);
    w->done += rows;
    if (w->sink->terms.channels > LANES)
        sink_rows(w->sink, w->sums + 2 * done, w->first + done, rows, FINISHED_TOGETHER, 2);
    else
        sink_rows(w->sink, w->sums + done, w->first + done, rows, FINISHED_TOGETHER, 1);
}

SPECIALIZED void multiply_block(const struct dots *d, int64_t first, struct waiting *w,
                                struct fetch *fetch, int vectors)
{
    struct amx_block b = {d->in + first * d->pitch, d->panel, AMX_ROW_BYTES,
                          (ptrdiff_t)vectors * AMX_ROW_BYTES,
                          d->rows - first > AMX_ROWS ? AMX_ROWS * d->pitch : 0};
    const int64_t steps = ceil_div(d->units, AMX_ROWS);
    amx_clear();
    for (int64_t step = 0; step < steps; step++, b.x += AMX_BYTES, b.w += AMX_ROWS * b.w_pitch) {
        amx_step(b, vectors, LOADS_X | LOADS_W | OF_BYTES);
        fetch_more(fetch);
        if (w->done < w->rows)
            finish_some(w, rows_to_finish(step, steps));
    }
    AMX_MOVE_SUMS(tile_store, w->sums, b.w_pitch, b.lower ? AMX_ROWS : 0, vectors);
}

static void multiply(const struct dots *d, const struct destination *to, char *scratch)
{
    struct waiting *w = (struct waiting *)scratch;
    if (d->is_first) {
        w->sink = NULL;
        w->rows = w->done = 0;
    }
    struct sink *sink = w->sinks + (w->sink == w->sinks);
    sink_open(sink, d, to);
    const int64_t steps = ceil_div(d->rows, BLOCK_ROWS) * ceil_div(d->units, AMX_ROWS);
    struct fetch fetch = fetch_over(d->ahead, d->ahead_bytes, steps);
    for (int64_t first = 0; first < d->rows; first += BLOCK_ROWS) {
        if (d->channels > LANES)
            multiply_block(d, first, w, &fetch, 2);
        else
            multiply_block(d, first, w, &fetch, 1);
        w->sink = sink;
        w->first = first;
        w->rows = min64(BLOCK_ROWS, d->rows - first);
        w->done = 0;
    }
    if (d->is_last || to->row_sums) /* The next group's row sums would replace these. */
        finish_some(w, BLOCK_ROWS);
}

/* At its peak it has eight times VNNI's rate. The estimate is half of that, as tiles wait for L2.
 */
const struct dot_kernels int8_matrices_amx = {{ON_TILES, .name = AMX_NAME,
                                               .packing = "int8 for tiles", .terms = 4,
                                               .cycles = {0.125, 3, 2, 2}},
                                              .lanes = LANES,
                                              .least_rows = AMX_ROWS / 2,
                                              .least_depth = 3 * AMX_ROW_BYTES / 4,
                                              .scratch_bytes = sizeof(struct waiting),
                                              .stage = stage,
                                              .sum_rows = sum_rows,
                                              .multiply = multiply};
