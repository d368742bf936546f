/* int8 on Arm's i8mm. */
#include "../int8/sums.h"
#include "matrix_units.h"
#include "mmla.h"

/* Each run overwrites what the last piece of the one before wrote too much. */
static void stage(const struct staging *staging)
{
    typedef uint8_t piece __attribute__((vector_size(MMLA_BYTES)));
    const struct staging s = *staging;
    for (int64_t row = 0; row < s.rows; row++) {
        char *to = s.to + (s.first + row) * s.pitch;
        for (int64_t run = 0; run < s.run_count; run++, to += s.run_bytes)
            for (int64_t i = 0; i < s.run_bytes; i += MMLA_BYTES) {
                piece bytes;
                memcpy(&bytes, s.in + row * s.step + s.runs[run] + i, sizeof bytes);
                bytes ^= (uint8_t)s.flip;
                memcpy(to + i, &bytes, sizeof bytes);
            }
        memset(to, 0, UNIT_BYTES);
    }
}

static void sum_rows(const struct dots *d, int32_t *row_sums)
{
    for (int64_t row = 0; row < d->rows; row++) {
        const uint8_t *bytes = (const uint8_t *)d->in + row * d->pitch;
        int32_t sum = 0;
        for (int64_t i = 0; i < d->units * UNIT_BYTES; i++)
            sum += bytes[i];
        row_sums[row] = sum;
    }
}

SPECIALIZED void tiles(const struct dots *d, const struct sink *sink, int vectors)
{
    const int64_t steps = ceil_div(d->units, 2);
    const int64_t share = ceil_div(d->ahead_bytes, ceil_div(d->rows, MMLA_ROWS) * steps);
    struct mmla_tile t = {.ahead = d->ahead, .ahead_step = share};
    for (int64_t first = 0; first < d->rows; first += t.count) {
        t.count = (int)min64(MMLA_ROWS, d->rows - first);
        for (int r = 0; r < MMLA_ROWS; r++)
            t.rows[r] = d->in + (first + min64(r, t.count - 1)) * d->pitch;
        ivec sums[MMLA_ROWS * MMLA_VECTORS];
        mmla_multiply(&t, (struct mmla_run){0, d->panel, steps}, sums, vectors, false);
        sink_rows(sink, sums, first, t.count, MMLA_ROWS, vectors);
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table has the type. */
static void multiply(const struct dots *d, const struct destination *to, char *scratch)
{
    (void)scratch;
    struct sink sink;
    sink_open(&sink, d, to);
    WITH_VECTORS(d->channels, tiles, d, &sink);
}

/* At its peak it has twice the dot product's rate. Joining two rows takes a share of that. */
const struct dot_kernels int8_matrices_neon_i8mm = {{.name = MMLA_NAME("i8mm"),
                                                     .packing = "int8, two units joined",
                                                     .terms = 4,
                                                     .step = 2,
                                                     .tile_rows = MMLA_ROWS,
                                                     .tile_vectors = MMLA_VECTORS,
                                                     .widest_tile = MMLA_VECTORS,
                                                     .fills_panels = true,
                                                     .cycles = {0.33, 3, 1, 0}},
                                                    .lanes = LANES,
                                                    .least_depth = 2 * MMLA_BYTES,
                                                    .stage = stage,
                                                    .sum_rows = sum_rows,
                                                    .multiply = multiply};
